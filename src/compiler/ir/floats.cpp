#include "compiler/ir/floats.h"

#include <algorithm>

#include "support/bits.h"

namespace rewarp::ir {
namespace {

/// Rounds to a 16-bit format that has `fractionBits` stored bits, in integer arithmetic.
uint16_t roundTo16(double value, int fractionBits, Rounding rounding) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const bool negative = bits >> 63;
  const uint64_t sign = negative ? 0x8000 : 0;
  const uint64_t infinity = 0x7fff & ~lowBits(fractionBits);
  const int field = static_cast<int>(bits >> 52 & 0x7ff);
  if (field == 0x7ff) return (bits & lowBits(52)) != 0 ? 0x7fff : sign | infinity;

  const int bias = (1 << (14 - fractionBits)) - 1;
  const int exponent = field - 1023 + bias;
  const uint64_t significand = (bits & lowBits(52)) | uint64_t{field != 0} << 52;
  const int dropped = std::min(52 - fractionBits + std::max(1 - exponent, 0), 63);
  const uint64_t rest = significand & lowBits(dropped);
  const uint64_t half = uint64_t{1} << (dropped - 1);
  // The significand's leading bit adds the last 1 to the exponent field, and a carry out of it adds another.
  uint64_t result = (static_cast<uint64_t>(std::max(exponent - 1, 0)) << fractionBits) + (significand >> dropped);
  const bool away = rounding == (negative ? Rounding::Down : Rounding::Up);
  const bool nearest = rounding == Rounding::Nearest;
  if (nearest ? rest > half || (rest == half && (result & 1) != 0) : away && rest != 0) ++result;
  return sign | std::min(result, nearest || away ? infinity : infinity - 1);
}

}  // namespace

float floatFromHalf(uint64_t bits) {
  const uint32_t sign = (bits & 0x8000) << 16;
  const uint32_t magnitude = bits & 0x7fff;
  if (magnitude >= 0x7c00) return floatFromBits(sign | 0x7f800000 | magnitude << 13);
  if (magnitude < 0x400) return floatFromBits(sign | bitsOfFloat(static_cast<float>(magnitude) * 0x1p-24F));
  return floatFromBits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

uint16_t roundToHalf(double value, Rounding rounding) { return roundTo16(value, 10, rounding); }
uint16_t roundToBfloat(double value, Rounding rounding) { return roundTo16(value, 7, rounding); }

uint64_t flushSubnormal(uint64_t bits, Type type) {
  const uint64_t sign = uint64_t{1} << (bitsOf(type) - 1);
  const unsigned fractionBits = type == Type::B16 ? 10 : type == Type::B32 ? 23 : 52;
  return (bits & ~sign) >> fractionBits == 0 ? bits & sign : bits;
}

}  // namespace rewarp::ir
