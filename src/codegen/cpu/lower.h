#pragma once

#include "ir/ir.h"

namespace rewarp::codegen::cpu {

/// The body that both the interpreter and the compiler run for one block size, so that both give the same bits.
/// It is structured, holds no approximations, and its Local addresses are offsets into the whole warp's local memory.
ir::Function lowerForCpu(const ir::Kernel& kernel, ir::Dim3 block);

/// Replaces each Approx operation with ordinary arithmetic.
void expandApproximations(ir::Function& function);

}  // namespace rewarp::codegen::cpu
