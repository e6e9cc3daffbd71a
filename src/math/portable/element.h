#pragma once

#include <stdint.h>

#include "support/half.h"

// The headers of this folder are compiled for the host and for the device, so they use no C++ library.
#ifdef __NVPTX__
#define REWARP_INLINE __attribute__((always_inline)) inline
#else
#define REWARP_INLINE inline
#endif

namespace rewarp::math {

/// A complex type is named for the bits of each part.
enum class Type : uint8_t { F32, F64, C32, C64, F16, BF16, C16, CBF16, I8, U8, I32, I64 };

constexpr bool isComplex(Type type) {
  return type == Type::C32 || type == Type::C64 || type == Type::C16 || type == Type::CBF16;
}

constexpr bool isInteger(Type type) { return type >= Type::I8; }

constexpr Type realOf(Type type) {
  switch (type) {
    case Type::C32: return Type::F32;
    case Type::C64: return Type::F64;
    case Type::C16: return Type::F16;
    case Type::CBF16: return Type::BF16;
    default: return type;
  }
}

constexpr int64_t bytesOf(Type type) {
  const Type part = realOf(type);
  const int64_t parts = isComplex(type) ? 2 : 1;
  if (part == Type::F64 || part == Type::I64) return 8 * parts;
  if (part == Type::F32 || part == Type::I32) return 4 * parts;
  return isInteger(part) ? 1 : 2 * parts;
}

/// The type in which arithmetic on `type` is done: F32, F64, C32 or C64.
constexpr Type arithmeticOf(Type type) {
  if (isComplex(type)) return type == Type::C64 ? Type::C64 : Type::C32;
  return type == Type::F64 || type == Type::I32 || type == Type::I64 ? Type::F64 : Type::F32;
}

template <class R>
struct Complex {
  R re, im;

  friend REWARP_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend REWARP_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend REWARP_INLINE Complex operator-(Complex a) { return {-a.re, -a.im}; }
  friend REWARP_INLINE Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  /// Smith's method, which does not overflow in the square of the divisor.
  friend REWARP_INLINE Complex operator/(Complex a, Complex b) {
    if ((b.re < 0 ? -b.re : b.re) < (b.im < 0 ? -b.im : b.im)) {
      a = {a.im, -a.re};
      b = {b.im, -b.re};
    }
    const R ratio = b.im / b.re, scale = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
  }
  friend REWARP_INLINE bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
};

template <class T>
inline constexpr bool kComplex = false;
template <class R>
inline constexpr bool kComplex<Complex<R>> = true;

template <class T>
REWARP_INLINE auto realPart(T value) {
  if constexpr (kComplex<T>) {
    return value.re;
  } else {
    return value;
  }
}

template <class T>
using Real = decltype(realPart(T{}));

template <class T>
REWARP_INLINE Real<T> imaginaryPart(T value) {
  if constexpr (kComplex<T>) return value.im;
  return 0;
}

template <class T>
REWARP_INLINE T make(Real<T> re, [[maybe_unused]] Real<T> im = 0) {
  if constexpr (kComplex<T>) {
    return {re, im};
  } else {
    return re;
  }
}

template <class T>
REWARP_INLINE T conjugate(T value, bool wanted = true) {
  return make<T>(realPart(value), wanted ? -imaginaryPart(value) : imaginaryPart(value));
}

REWARP_INLINE float multiplyAdd(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
REWARP_INLINE double multiplyAdd(double a, double b, double c) { return __builtin_fma(a, b, c); }
REWARP_INLINE int32_t multiplyAdd(int32_t a, int32_t b, int32_t c) { return uint32_t(a) * uint32_t(b) + uint32_t(c); }

template <class R>
REWARP_INLINE Complex<R> multiplyAdd(Complex<R> a, Complex<R> b, Complex<R> c) {
  return {multiplyAdd(a.re, b.re, multiplyAdd(-a.im, b.im, c.re)),
          multiplyAdd(a.re, b.im, multiplyAdd(a.im, b.re, c.im))};
}

REWARP_INLINE float floatOf(uint32_t bits) { return __builtin_bit_cast(float, bits); }
REWARP_INLINE uint32_t bitsOf(float value) { return __builtin_bit_cast(uint32_t, value); }
REWARP_INLINE float fromBfloat(uint16_t bits) { return floatOf(uint32_t{bits} << 16); }

REWARP_INLINE uint16_t toBfloat(float value) {
  const uint32_t bits = bitsOf(value);
  return __builtin_isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#ifdef __NVPTX__
REWARP_INLINE float fromHalf(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
REWARP_INLINE uint16_t toHalf(float value) { return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value)); }
#else
inline float fromHalf(uint16_t bits) { return floatFromHalf(bits); }
inline uint16_t toHalf(float value) { return roundToHalf(value); }
#endif

/// Rounds to the nearest and saturates. A NaN gives zero.
template <class Integer, class R>
REWARP_INLINE Integer saturate(R value, R low, R high) {
  if constexpr (__is_same(R, float)) value = __builtin_rintf(value);
  if constexpr (__is_same(R, double)) value = __builtin_rint(value);
  return static_cast<Integer>(value > high ? high : value >= low ? value : value < low ? low : 0);
}

template <class R>
REWARP_INLINE R loadPart(const void* data, Type type, int64_t index) {
  if (type == Type::F32) return static_cast<const float*>(data)[index];
  if (type == Type::F16) return fromHalf(static_cast<const uint16_t*>(data)[index]);
  if (type == Type::BF16) return fromBfloat(static_cast<const uint16_t*>(data)[index]);
  if (type == Type::F64) return static_cast<const double*>(data)[index];
  if (type == Type::I32) return static_cast<const int32_t*>(data)[index];
  const uint8_t byte = static_cast<const uint8_t*>(data)[index];
  return type == Type::I8 ? static_cast<int8_t>(byte) : byte;
}

template <class R>
REWARP_INLINE void storePart(void* data, Type type, int64_t index, R value) {
  if (type == Type::F32) {
    static_cast<float*>(data)[index] = value;
  } else if (type == Type::F16 || type == Type::BF16) {
    static_cast<uint16_t*>(data)[index] = type == Type::F16 ? toHalf(value) : toBfloat(value);
  } else if (type == Type::F64) {
    static_cast<double*>(data)[index] = value;
  } else if (type == Type::I32) {
    static_cast<int32_t*>(data)[index] = saturate<int32_t, double>(value, INT32_MIN, INT32_MAX);
  } else {
    const bool isSigned = type == Type::I8;
    static_cast<uint8_t*>(data)[index] = saturate<int32_t, R>(value, isSigned ? -128 : 0, isSigned ? 127 : 255);
  }
}

/// Element `index` of an array of any type but I64, as a T. Only a complex T reads or writes a complex array.
template <class T>
REWARP_INLINE T load(const void* data, Type type, int64_t index = 0) {
  if constexpr (kComplex<T>) {
    if (isComplex(type)) {
      return {loadPart<Real<T>>(data, realOf(type), 2 * index), loadPart<Real<T>>(data, realOf(type), 2 * index + 1)};
    }
  }
  return make<T>(loadPart<Real<T>>(data, type, index));
}

template <class T>
REWARP_INLINE void store(void* data, Type type, int64_t index, T value) {
  if constexpr (kComplex<T>) {
    if (isComplex(type)) {
      type = realOf(type);
      index *= 2;
      storePart(data, type, index + 1, value.im);
    }
  }
  storePart(data, type, index, realPart(value));
}

/// A factor: a value, or the address in device memory of a value or of one for each row.
struct Scalar {
  double re = 0, im = 0;
  const void* address = nullptr;
  int64_t rowStride = 0, batchStride = 0;
  Type type = Type::F32;
  bool conjugated = false;

  REWARP_INLINE bool isZero() const { return address == nullptr && re == 0 && im == 0; }

  template <class T>
  REWARP_INLINE T get(int64_t batch = 0, int64_t row = 0) const {
    return conjugate(address ? load<T>(address, type, row * rowStride + batch * batchStride) : make<T>(re, im),
                     conjugated);
  }
};

/// Divides numbers under 2^31 with a multiplication and a shift.
struct Divider {
  uint32_t divisor = 1, multiplier = 1, shift = 0;

  Divider() = default;
  Divider(int64_t value) : divisor(value > 0 ? value : 1) {
    while ((uint64_t{1} << shift) < divisor) ++shift;
    multiplier = (((uint64_t{1} << shift) - divisor) << 32) / divisor + 1;
  }

  /// Leaves the quotient in `value`, and returns the remainder.
  REWARP_INLINE int32_t take(uint32_t& value) const {
    const uint32_t quotient = (static_cast<uint32_t>(uint64_t{value} * multiplier >> 32) + value) >> shift;
    const uint32_t remainder = value - quotient * divisor;
    value = quotient;
    return remainder;
  }
};

inline constexpr int kThreads = 256;

constexpr int64_t piecesOf(int64_t count, int64_t size) { return (count + size - 1) / size; }

}  // namespace rewarp::math
