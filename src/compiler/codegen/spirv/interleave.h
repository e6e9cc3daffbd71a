#pragma once

#include "compiler/codegen/spirv/memory.h"

// A thread of `z[i] = x[i] + y[i]` spends its life starting and waiting for two loads, and a GPU holds too few such
// threads to keep its memory busy. Blocks may run in any order, so a workgroup can run several at once:
//
//     load x[i0]; load x[i1]; load y[i0]; load y[i1]; add; add; store z[i0]; store z[i1]
//
// Branches become conditions on the loads and stores.
namespace rewarp::codegen::spirv {

inline constexpr uint32_t kInterleavedBlocks = 4;

/// Whether its threads are short, and have nothing to do with each other.
bool gainsFromInterleaving(const ir::Function& body);

/// Makes each workgroup run kInterleavedBlocks neighbours along X, as far as they are below `blocks`. For a body that
/// gains, in SSA form. Its result uses vars.
void interleaveBlocks(ir::Function& body, const LaunchTerm& blocks);

}  // namespace rewarp::codegen::spirv
