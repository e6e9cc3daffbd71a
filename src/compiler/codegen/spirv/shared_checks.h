#pragma once

#include "compiler/codegen/spirv/memory.h"

// A tiled product stores a number in shared memory once, and loads it dozens of times. Its grain (grains.h) is then
// checked where it is stored. A thread that stores one which is too fine raises a flag, a word of shared memory that
// all threads read after each barrier.
namespace rewarp::codegen::spirv {

/// Whether that saves checks, shared memory seems to hold only singles, and only barriers order its accesses.
bool gainsFromCheckedStores(const ir::Function& body);

/// Clears the flag at the start, and raises it before such stores. Keeps SSA.
void checkStores(ir::Function& body, uint32_t flagAddress, const LaunchTerm& zero);

/// Whether a thread can see others' stores after this instruction.
inline bool showsStores(const ir::Inst& inst) { return inst.op == ir::Op::Barrier || inst.op == ir::Op::WarpSync; }
inline bool storesToShared(const ir::Inst& inst) {
  return inst.op == ir::Op::Store && inst.space == ir::Space::Shared && inst.order == ir::Order::Weak;
}

ir::Term isFlagRaised(ir::Builder& b, uint32_t flagAddress);

}  // namespace rewarp::codegen::spirv
