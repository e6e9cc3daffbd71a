#pragma once

#include <optional>

#include "compiler/ir/ir.h"

/// Reductions and scans are trees of short steps with a barrier after each, so giving each warp its turn costs more
/// than the steps do. Such a kernel is rewritten for one warp that does the work of all: each step once for every warp,
/// one after the other, and with no barrier. Each copy knows its threads' indices, so an idle warp leaves no code.
///
///     for (half = 64; half > 0; half /= 2) {          s[lane] += s[lane + 64];         // warp 0, half = 64
///       if (t < half) s[t] += s[t + half];            s[32 + lane] += s[96 + lane];    // warp 1
///       __syncthreads();                              s[lane] += s[lane + 32];         // warp 0, half = 32
///     }                                               if (lane < 16) ...
namespace rewarp::codegen::cpu {

/// Whether an instruction means the same if one warp runs it for another.
bool suitsAnyWarp(const ir::Function& function, const ir::Inst& inst);

/// The structured function for a block of 32 threads that stands for `block`. Nothing unless the kernel is small, has
/// several barriers, and all its threads pass each of them a constant number of times.
std::optional<ir::Function> mergeWarps(const ir::Function& function, ir::Dim3 block);

}  // namespace rewarp::codegen::cpu
