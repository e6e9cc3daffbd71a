#pragma once

#include <cstdint>

#include "support/half.h"

/// Conversions to the two 16-bit formats as AMD's GPUs do them: a NaN keeps its sign and the top of its payload.
namespace rewarp::sim {

/// Rounds in the host's current mode, which is the simulated wave's.
uint16_t halfFrom(double value);
uint16_t halfTowardZero(float value);
/// Rounds to nearest.
uint16_t bfloatFrom(double value);

}  // namespace rewarp::sim
