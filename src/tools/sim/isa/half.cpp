#include "tools/sim/isa/half.h"

#include <bit>
#include <cfenv>
#include <cmath>

#include "support/lookup.h"

namespace rewarp::sim {
namespace {

Rounding currentRounding() {
  using enum Rounding;
  return lookUp<Rounding>(std::fegetround(),
                          {{FE_TONEAREST, Nearest}, {FE_TOWARDZERO, Zero}, {FE_DOWNWARD, Down}, {FE_UPWARD, Up}});
}

uint16_t toHalf(double value, Rounding rounding) {
  if (!std::isnan(value)) return roundToHalf(value, rounding);
  constexpr uint32_t kQuietNan = 0x7e00;
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return (bits >> 16 & 0x8000) | kQuietNan | (bits >> 13 & 0x3ff);
}

}  // namespace

uint16_t halfFrom(double value) { return toHalf(value, currentRounding()); }
uint16_t halfTowardZero(float value) { return toHalf(value, Rounding::Zero); }

uint16_t bfloatFrom(double value) {
  constexpr uint32_t kQuiet = 0x40;
  return std::isnan(value) ? std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16 | kQuiet : roundToBfloat(value);
}

}  // namespace rewarp::sim
