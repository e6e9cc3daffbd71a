#include "math/portable/fourier.h"
#include "math/portable/kernel.h"

namespace rewarp::math {
namespace {

/// exp(-2 pi i k / n) for k < n. The angle is reduced in integers, so the result is as good for any n.
template <class R>
REWARP_INLINE Complex<R> root(uint32_t k, uint32_t n) {
  const uint64_t eighths = uint64_t{k} * 8, whole = n;
  const uint32_t quarter = (eighths > whole) + (eighths > 3 * whole) + (eighths > 5 * whole) + (eighths > 7 * whole);
  const R x = R(static_cast<int32_t>(k * 4 - quarter * n)) / R(n) * R(1.5707963267948966), square = x * x;
  R sine = 1, cosine = 1;
#pragma unroll
  for (int term = sizeof(R) == 4 ? 10 : 18; term > 0; term -= 2) {
    sine = multiplyAdd(-square * (R(1) / (term * (term + 1))), sine, R(1));
    cosine = multiplyAdd(-square * (R(1) / (term * (term - 1))), cosine, R(1));
  }
  sine *= x;
  const Complex<R> turned = quarter & 1 ? Complex<R>{-sine, -cosine} : Complex<R>{cosine, -sine};
  return quarter & 2 ? -turned : turned;
}

template <class R, int kRadix>
REWARP_INLINE Complex<R> smallTransform(const Complex<R>* x, int k) {
  if constexpr (kRadix == 2) return k == 0 ? x[0] + x[1] : x[0] - x[1];
  if constexpr (kRadix == 4) {
    const Complex<R> even = k % 2 ? x[0] - x[2] : x[0] + x[2], odd = k % 2 ? x[1] - x[3] : x[1] + x[3];
    const Complex<R> turned = k % 2 ? Complex<R>{odd.im, -odd.re} : odd;
    return k < 2 ? even + turned : even - turned;
  }
  Complex<R> sum = x[0];
#pragma unroll
  for (int r = 1; r < kRadix; ++r) sum = k == 0 ? sum + x[r] : multiplyAdd(x[r], root<R>(r * k % kRadix, kRadix), sum);
  return sum;
}

/// One butterfly of Stockham's algorithm, which needs no reordering. `line` is the offset of the first element.
template <class R, int kRadix>
REWARP_INLINE void butterfly(const Sweep& work, uint32_t line, uint32_t j, uint32_t k, Complex<R> twiddle) {
  const auto* from = static_cast<const Complex<R>*>(work.from);
  Complex<R> x[kRadix], power = twiddle;
#pragma unroll
  for (int r = 0; r < kRadix; ++r) {
    x[r] = from[line + (j + r * work.along.divisor) * work.inner.divisor];
    if (r == 0) continue;
    x[r] = x[r] * power;
    power = power * twiddle;
  }
#pragma unroll
  for (int r = 0; r < kRadix; ++r) {
    const uint32_t place = (j - k) * kRadix + k + r * work.done.divisor;
    static_cast<Complex<R>*>(work.to)[line + place * work.inner.divisor] = smallTransform<R, kRadix>(x, r);
  }
}

template <class R>
REWARP_INLINE void butterflies(const Sweep& work) {
  if (item() >= work.count) return;
  uint32_t outer = item();
  const uint32_t inner = work.inner.take(outer), j = work.along.take(outer);
  uint32_t rest = j;
  const uint32_t k = work.done.take(rest), line = outer * work.length * work.inner.divisor + inner;
  const Complex<R> twiddle = root<R>(k, work.done.divisor * work.radix);
  if (work.radix == 4) return butterfly<R, 4>(work, line, j, k, twiddle);
  if (work.radix == 2) return butterfly<R, 2>(work, line, j, k, twiddle);
  if (work.radix == 3) return butterfly<R, 3>(work, line, j, k, twiddle);
  if (work.radix == 5) return butterfly<R, 5>(work, line, j, k, twiddle);
  butterfly<R, 7>(work, line, j, k, twiddle);
}

template <class R>
REWARP_INLINE void bluestein(const Sweep& work) {
  using enum Sweep::Kind;
  if (item() >= work.count) return;
  const auto* from = static_cast<const Complex<R>*>(work.from);
  Complex<R>& out = static_cast<Complex<R>*>(work.to)[item()];
  uint32_t outer = item();
  const uint32_t inner = work.inner.take(outer), m = work.along.take(outer);
  if (work.kind == ApplyFilter) return static_cast<void>(out = conjugate(out * from[m]));
  const uint64_t distance = work.kind == MakeFilter && m > work.paddedLength / 2 ? work.paddedLength - m : m;
  if (distance >= work.length) return static_cast<void>(out = {});
  const Complex<R> chirp = root<R>(distance * distance % (2 * work.length), 2 * work.length);
  if (work.kind == MakeFilter)
    return static_cast<void>(out = conjugate(chirp) * make<Complex<R>>(R(1) / work.paddedLength));
  const uint32_t length = work.kind == Spread ? work.length : work.paddedLength;
  out = conjugate(from[(outer * length + m) * work.inner.divisor + inner], work.kind == Collect) * chirp;
}

template <class R>
REWARP_INLINE void exchange(const Exchange& work) {
  if (item() >= work.count) return;
  const Signal& signal = work.signal;
  uint32_t batch = item(), at[3];
#pragma unroll
  for (int d = 2; d >= 0; --d) at[d] = work.sizes[d].take(batch);
  const bool mirrored = signal.halved && at[2] > work.sizes[2].divisor / 2;
  int64_t index = batch * signal.batchStride;
#pragma unroll
  for (int d = 0; d < 3; ++d)
    index += (mirrored && at[d] != 0 ? work.sizes[d].divisor - at[d] : at[d]) * signal.strides[d];
  Complex<R>& packed = static_cast<Complex<R>*>(work.packed)[item()];
  if (!work.outward) {
    packed = conjugate(load<Complex<R>>(signal.data, signal.type, index), work.conjugated != mirrored);
  } else if (!mirrored) {
    store(signal.data, signal.type, index, conjugate(packed, work.conjugated));
  }
}

}  // namespace

REAL_KERNELS(butterflies, Sweep)
REAL_KERNELS(bluestein, Sweep)
REAL_KERNELS(exchange, Exchange)

}  // namespace rewarp::math
