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

  /// One of the four pixels that a point of the grid blends. Those outside the image count as zero.
  template <class T>
  struct Neighbour {
    int32_t row, column;
    bool inside;
    T weight, slopeAcross, slopeDown;  ///< The slopes are those of the weight, by the point's coordinates.
  };

  /// The pixel at or before a position, and the fraction of the way to the next. Unless the position is finite, that is
  /// NaN, and so are the weights.
  template <class T>
  static REWARP_INLINE int32_t pixelAt(T position, int32_t size, T& fraction) {
    const T whole = sizeof(T) == 4 ? __builtin_floorf(position) : __builtin_floor(position);
    fraction = position - whole;
    return saturate<int32_t, T>(whole, -2, size);
  }

  template <class T, class Visit>
  REWARP_INLINE void forEachNeighbour(int32_t point, const Visit& visit) const {
    const int32_t height = x.sizes[3], width = x.sizes[4];
    const T halfWidth = T(width - 1) / 2, halfHeight = T(height - 1) / 2;
    T across, down;
    const int32_t left = pixelAt((grid.get<T>(2 * point) + 1) * halfWidth, width, across);
    const int32_t top = pixelAt((grid.get<T>(2 * point + 1) + 1) * halfHeight, height, down);
    for (int32_t corner = 0; corner < 4; ++corner) {
      const bool right = corner % 2 != 0, below = corner / 2 != 0;
      const int32_t column = left + right, row = top + below;
      const T u = right ? across : 1 - across, v = below ? down : 1 - down;
      visit(Neighbour<T>{.row = row,
                         .column = column,
                         .inside = column >= 0 && column < width && row >= 0 && row < height,
                         .weight = u * v,
                         .slopeAcross = (right ? v : -v) * halfWidth,
                         .slopeDown = (below ? u : -u) * halfHeight});
    }
  }

  template <class T>
  REWARP_INLINE T valueOf(const Neighbour<T>& pixel, int32_t image, int32_t channel) const {
    return pixel.inside ? x.get<T>(indexIn(x, image, channel, pixel.row, pixel.column)) : 0;
  }
};

}  // namespace rewarp::math
