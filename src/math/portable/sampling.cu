// Sampling images at the points of a grid.

#include "math/portable/sampling.h"

#include "math/portable/kernel.h"

namespace rewarp::math {
namespace {

template <class T>
REWARP_INLINE void sample(const Sampling& work) {
  const uint32_t channels = work.y.sizes[1], width = work.y.sizes[4], pixels = work.y.sizes[3] * width;
  const uint32_t index = item(), pixel = index % pixels, channel = index / pixels % channels,
                 image = index / pixels / channels;
  if (image >= uint32_t(work.y.sizes[0])) return;
  T sum = 0;
  work.forEachNeighbour<T>(image * pixels + pixel, [&](const Sampling::Neighbour<T>& neighbour) {
    sum += neighbour.weight * work.valueOf(neighbour, image, channel);
  });
  work.y.blend(Sampling::indexIn(work.y, image, channel, pixel / width, pixel % width), sum, work.alpha, work.beta);
}

}  // namespace

REAL_KERNELS(sample, Sampling)

}  // namespace rewarp::math
