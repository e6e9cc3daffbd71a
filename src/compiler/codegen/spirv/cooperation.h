#pragma once

#include "compiler/codegen/gpu/bind.h"
#include "compiler/codegen/spirv/generate.h"
#include "compiler/ir/passes/block_meetings.h"

namespace rewarp::codegen::spirv {

/// Whether the hardware's one barrier, which waits for the whole block, cannot stand for some barrier of the kernel.
bool hasNamedBarriers(const ir::Function& body, const Variant& variant);

/// What `arrangeCooperation` has put into shared memory.
struct SharedNeeds {
  bool barrierState = false;  ///< See ir/passes/barriers.h.
  bool board = false;
};

/// Makes barriers, collectives and loops that wait for other threads right on the target. A kernel takes the first of
/// these forms that is:
///
///   - as it stands;
///   - with its collectives exchanged on a board, if subgroups are not warps but the block always meets as one;
///   - the dispatch form, a warp at a time, if subgroups are warps and independent;
///   - the dispatch form, with the whole block in step.
///
/// `expandLarge` must leave no collective but WarpSync, Shuffle, Ballot and the target's products. Needs `structure`.
SharedNeeds arrangeCooperation(ir::Kernel& kernel, const Target& target, const Variant& variant, const ir::Board& board,
                               const gpu::Binder& binder, const std::function<void(bool keepsProducts)>& expandLarge);

/// Ordering global memory makes a barrier wait for accesses that are under way. This gives the space Shared to each
/// Barrier and WarpSync that need not: those with no such access since the last barrier. Needs `structure`.
void narrowBarriers(ir::Function& body);

}  // namespace rewarp::codegen::spirv
