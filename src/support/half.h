#pragma once

#include <stdint.h>

#include "support/rounding.h"

/// The host's conversions of the two 16-bit floats, which are held as their bits. A half has 5 bits of exponent and 10
/// of fraction, and a bfloat is the top of a float. Headers that are also compiled for devices include this, so it uses
/// no C++ library.
namespace rewarp {

/// Exact. It is free of branches, so that loops over it are vectorised.
inline float floatFromHalf(uint16_t half) {
  constexpr uint32_t kChangeOfBias = (127 - 15) << 23;
  const uint32_t sign = (half & 0x8000U) << 16, magnitude = half & 0x7fffU;
  const uint32_t ifNotFinite = -uint32_t{magnitude >= 0x7c00}, ifSubnormal = -uint32_t{magnitude < 0x400};
  // A second change of bias takes the half's highest exponent to the float's.
  const uint32_t normal = (magnitude << 13) + kChangeOfBias + (ifNotFinite & kChangeOfBias);
  const auto subnormal = __builtin_bit_cast(uint32_t, static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  return __builtin_bit_cast(float, sign | (normal & ~ifSubnormal) | (subnormal & ifSubnormal));
}

inline float floatFromBfloat(uint16_t bfloat) { return __builtin_bit_cast(float, uint32_t{bfloat} << 16); }

/// Rounds once, in integer arithmetic, so the processor's mode does not matter. Every NaN becomes 0x7fff, as in CUDA.
template <int kFractionBits>
inline uint16_t roundTo16Bits(double value, Rounding rounding) {
  constexpr uint64_t kOne = 1, kInfinity = 0x7fff >> kFractionBits << kFractionBits;
  constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  const auto bits = __builtin_bit_cast(uint64_t, value);
  const bool negative = bits >> 63;
  const uint64_t sign = negative ? 0x8000 : 0, fraction = bits & ((kOne << 52) - 1);
  const int field = static_cast<int>(bits >> 52 & 0x7ff);
  if (field == 0x7ff) return fraction != 0 ? 0x7fff : sign | kInfinity;

  const int exponent = field - 1023 + kBias;
  const uint64_t significand = fraction | uint64_t{field != 0} << 52;
  // A subnormal result keeps fewer bits.
  const int excess = 52 - kFractionBits + (exponent < 1 ? 1 - exponent : 0), dropped = excess < 63 ? excess : 63;
  const uint64_t rest = significand & ((kOne << dropped) - 1), tie = kOne << (dropped - 1);
  // The significand's leading bit adds the last 1 to the exponent field, and a carry out of it adds another.
  uint64_t result =
      (static_cast<uint64_t>(exponent < 1 ? 0 : exponent - 1) << kFractionBits) + (significand >> dropped);
  const bool nearest = rounding == Rounding::Nearest, away = rounding == (negative ? Rounding::Down : Rounding::Up);
  result += nearest ? rest + (result & 1) > tie : away && rest != 0;
  const uint64_t largest = nearest || away ? kInfinity : kInfinity - 1;
  return sign | (result < largest ? result : largest);
}

inline uint16_t roundToHalf(double value, Rounding rounding = Rounding::Nearest) {
  return roundTo16Bits<10>(value, rounding);
}
inline uint16_t roundToBfloat(double value, Rounding rounding = Rounding::Nearest) {
  return roundTo16Bits<7>(value, rounding);
}

}  // namespace rewarp
