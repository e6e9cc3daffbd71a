// The steps of an epilogue that a product's own kernel does not take.

#include "math/portable/epilogue.h"
#include "math/portable/kernel.h"

namespace rewarp::math {
namespace {

template <class T>
REWARP_INLINE void epilogue(const EpilogueStep& step) {
  using Kind = EpilogueStep::Kind;
  const int64_t i = item() % step.down(), j = item() / step.down() % step.across();
  const int64_t batch = item() / step.down() / step.across();
  if (batch >= step.batches) return;
  if (step.kind == Kind::WriteMask) {
    uint8_t bits = 0;
#pragma nounroll
    for (int bit = 0; bit < 8 && 8 * i + bit < step.m; ++bit)
      bits |= !(step.values.get<T>(batch, 8 * i + bit, j) < 0) << bit;
    step.mask.byteOf(batch, 8 * i, j) = bits;
  } else if (step.kind == Kind::SumRows) {
    T sum = 0;
#pragma nounroll
    for (int64_t column = 0; column < step.n; ++column) sum += step.values.get<T>(batch, i, column);
    step.result.set(batch, i, 0, sum);
  } else {
    T value = step.values.get<T>(batch, i, j);
    if (step.kind == Kind::GeluGradient) {
      value *= geluSlope(step.input.get<T>(batch, i, j));
    } else if ((step.mask.byteOf(batch, i, j) >> i % 8 & 1) == 0) {
      value = 0;
    }
    step.values.set(batch, i, j, value);
    step.result.set(batch, i, j, value);
  }
}

}  // namespace

REAL_KERNELS(epilogue, EpilogueStep)

}  // namespace rewarp::math
