#pragma once

#include "compiler/ir/analysis/shape.h"
#include "compiler/ir/evaluate.h"

/// The commonest operations for a whole warp at once, on the vector units. Each gives the bits that ir::evaluate does,
/// but for which NaN it is. An approximation gives those of compiled code.
namespace rewarp::device::cpu {

/// Computes all 32 lanes. The result is none of the operands, and those that the operation lacks are not read.
using QuickOperation = void (*)(uint64_t* result, const uint64_t* a, const uint64_t* b, const uint64_t* c);

/// Null for a rare operation, or on a processor without AVX2.
QuickOperation findQuickOperation(const ir::Operation& operation);

void copyLanes(ir::LaneValues& target, const ir::LaneValues& values, uint32_t lanes);
/// The lanes whose lowest bit is set.
uint32_t lanesThatHold(const ir::LaneValues& conditions);

}  // namespace rewarp::device::cpu
