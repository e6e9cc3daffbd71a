#pragma once

#include <span>

#include "compiler/codegen/cpu/emitter.h"

/// A warp's value takes several registers, so a matrix product with a tile in each thread has far more sums under way
/// than fit. Such code is reordered to finish a few results at a time, and reads its operands again for each few.
namespace rewarp::codegen::cpu {

/// How many instructions from the start may run in any order that respects their operands.
size_t countMovable(std::span<const ir::Inst> insts);

void emitMovable(Emitter& e, std::span<const ir::Inst> insts);

}  // namespace rewarp::codegen::cpu
