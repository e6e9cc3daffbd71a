#pragma once

#include <span>

#include "compiler/codegen/cpu/emitter.h"

/// A warp's value takes several registers, so a matrix product with a tile in each thread has far more sums under way
/// than fit. Such code is reordered to finish a few results at a time, and reads its operands again for each few.
///
/// With sums s0 to s3 and steps k = 0, 1, the source has s0 s1 s2 s3 (k = 0), then s0 s1 s2 s3 (k = 1). It becomes
/// s0 s1 (k = 0), s0 s1 (k = 1), and then the same for s2 and s3. Each sum adds in the same order as before.
namespace rewarp::codegen::cpu {

/// How many instructions from the start may run in any order that respects their operands.
size_t countMovable(std::span<const ir::Inst> insts);

void emitMovable(Emitter& e, std::span<const ir::Inst> insts);

}  // namespace rewarp::codegen::cpu
