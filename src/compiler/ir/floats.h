#pragma once

#include <bit>
#include <cstdint>

#include "compiler/ir/ir.h"

/// Conversions between bits and the host's floating-point types.
#include "support/half.h"

namespace rewarp::ir {

inline float floatFromBits(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
inline uint32_t bitsOfFloat(float value) { return std::bit_cast<uint32_t>(value); }

/// A subnormal half, single or double becomes zero of the same sign.
uint64_t flushSubnormal(uint64_t bits, Type type);

}  // namespace rewarp::ir
