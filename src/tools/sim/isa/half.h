#pragma once

#include <bit>
#include <cstdint>

namespace rewarp::sim {

/// The two 16-bit formats, as bits. Conversions to f16 round in the host's current mode.
float fromHalf(uint16_t bits);
uint16_t halfFrom(double value);
uint16_t halfTowardZero(float value);

inline float fromBfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
/// Rounds to nearest.
uint16_t bfloatFrom(double value);

}  // namespace rewarp::sim
