#pragma once

#include <cstdint>

namespace rewarp {

constexpr uint64_t divideRoundingUp(uint64_t value, uint64_t divisor) { return (value + divisor - 1) / divisor; }

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return divideRoundingUp(value, alignment) * alignment;
}

/// The lowest `width` bits set, for a width from 0 to 64.
constexpr uint64_t lowBits(unsigned width) { return width >= 64 ? ~uint64_t{0} : (uint64_t{1} << width) - 1; }

/// Reads the lowest `width` bits, 1 to 64, as a two's complement number.
constexpr int64_t signExtend(uint64_t bits, unsigned width) {
  return static_cast<int64_t>(bits << (64 - width)) >> (64 - width);
}

}  // namespace rewarp
