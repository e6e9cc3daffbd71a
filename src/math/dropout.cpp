#include "math/dropout.h"

#include "math/host.h"

namespace rewarp::math {

void Dropout::seed(Stream stream, uint64_t seed) const {
  // The state counts up, so neighbouring seeds must start far apart.
  const uint64_t start = seed * 0xd1342543de82ef95;
  runOnHost(stream, {written({state, Type::I64, 1})}, [start](const Regions& r) { *r[0].at<uint64_t>() = start; });
}

void Dropout::forward(Stream stream, const Tensor& from, const Tensor& to, void* mask) const {
  const Mask draw{.bytes = static_cast<uint8_t*>(mask),
                  .state = static_cast<uint64_t*>(state),
                  .count = from.count(),
                  .probability = probability};
  const Mask advance{.state = draw.state, .count = 0};
  launch(stream, neuralPtx, "mask", draw.count, draw);
  launchBlocks(stream, neuralPtx, "mask", 1, 1, &advance);
  applyMask(stream, from, to, mask);
}

void Dropout::applyMask(Stream stream, const Tensor& from, const Tensor& to, const void* mask) const {
  const Tensor kept = Tensor::packed(Type::U8, from.sizes, from.sizes.size() - 1).at(mask);
  const double scale = probability < 1 ? 1 / (1. - probability) : 0;
  apply(stream, {.kind = Pointwise::Kind::Mask, .alpha = scale}, {to, from, kept});
}

}  // namespace rewarp::math
