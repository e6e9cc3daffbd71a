#pragma once

#include "math/portable/tensor.h"

namespace rewarp::math {

/// Bilinear sampling of x at the points of a grid, in which -1 and 1 are the centres of the outermost pixels.
struct Sampling {
  Volume x, y;
  Elements grid;  ///< A column and a row for each pixel of y.
  double alpha = 1, beta = 0;

  static REWARP_INLINE int32_t indexIn(const Volume& volume, int32_t image, int32_t channel, int32_t row,
                                       int32_t column) {
    return image * volume.strides[0] + channel * volume.strides[1] + row * volume.strides[3] +
           column * volume.strides[4];
  }

  /// Calls visit(row, column, weight, slope across, slope down) for each pixel of x that `point` of the grid blends.
  template <class T, class Visit>
  REWARP_INLINE void forEachNeighbour(int32_t point, const Visit& visit) const {
    const int32_t height = x.sizes[3], width = x.sizes[4];
    const T halfWidth = T(width - 1) / 2, halfHeight = T(height - 1) / 2;
    const T across = (grid.get<T>(2 * point) + 1) * halfWidth, down = (grid.get<T>(2 * point + 1) + 1) * halfHeight;
    if (!(across >= -1 && across < width && down >= -1 && down < height)) return;
    const int32_t left = across < 0 ? -1 : int32_t(across), top = down < 0 ? -1 : int32_t(down);
    for (int32_t corner = 0; corner < 4; ++corner) {
      const bool right = corner % 2 != 0, below = corner / 2 != 0;
      const int32_t column = left + right, row = top + below;
      if (column < 0 || column >= width || row < 0 || row >= height) continue;
      const T u = right ? across - left : 1 - (across - left), v = below ? down - top : 1 - (down - top);
      visit(row, column, u * v, (right ? v : -v) * halfWidth, (below ? u : -u) * halfHeight);
    }
  }
};

}  // namespace rewarp::math
