#include "tools/sim/isa/half.h"

#include <cmath>

namespace rewarp::sim {
namespace {

/// Truncates, and sets the last bit if anything was lost. A second rounding then gives what a single one would.
uint32_t roundToOdd(double value) {
  const auto nearby = static_cast<float>(value);
  const auto bits = std::bit_cast<uint32_t>(nearby);
  if (nearby == value || std::isnan(value)) return bits;
  return (bits - (std::fabs(nearby) > std::fabs(value))) | 1;
}

}  // namespace

// For the builtin behind _cvtss_sh, whose header takes seconds to compile.
using Floats = float __attribute__((vector_size(16)));
constexpr int kTowardZero = 3, kCurrentMode = 4;

float fromHalf(uint16_t bits) {
  const uint32_t sign = uint32_t{bits} >> 15 << 31;
  const uint32_t magnitude = uint32_t{bits & 0x7fffU} << 13;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude);
  if ((bits & 0x7c00) != 0) return std::bit_cast<float>(sign | (magnitude + ((127 - 15) << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(bits & 0x3ff) * 0x1p-24F));
}

uint16_t halfFrom(double value) {
  return __builtin_ia32_vcvtps2ph(Floats{std::bit_cast<float>(roundToOdd(value))}, kCurrentMode)[0];
}

uint16_t halfTowardZero(float value) { return __builtin_ia32_vcvtps2ph(Floats{value}, kTowardZero)[0]; }

uint16_t bfloatFrom(double value) {
  const uint32_t bits = roundToOdd(value);
  return std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace rewarp::sim
