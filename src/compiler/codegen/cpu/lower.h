#pragma once

#include "compiler/ir/ir.h"

namespace rewarp::codegen::cpu {

/// What a kernel is specialised for.
struct Geometry {
  /// Below this many blocks along x, a thread's index in the grid is known not to overflow. That keeps `index / 32`
  /// uniform, and spares most wrap tests.
  static constexpr uint32_t kWideGrid = 1 << 20;

  ir::Dim3 block;
  bool wideGrid = false;
  /// Blocks are narrower than a warp, and there are enough along x to fill warps with several.
  bool longRows = false;

  static Geometry of(ir::Dim3 grid, ir::Dim3 block) {
    return {block, grid.x >= kWideGrid, block.x < ir::kWarpSize && uint64_t{grid.x} * block.x >= 3 * ir::kWarpSize};
  }

  bool operator==(const Geometry&) const = default;
};

/// The body that both the interpreter and the compiler run, so that both give the same bits.
/// It is structured, and its Local addresses are offsets into the whole warp's local memory.
/// With `callee`, it is that one of the kernel's callees. Calls have no operands or results, as `passInMemory` says.
ir::Function lowerForCpu(const ir::Kernel& kernel, const Geometry& geometry, uint32_t callee = ir::kNone);

/// The local memory of one thread, with its room for the arguments of calls.
uint32_t localBytesOf(const ir::Kernel& kernel);

/// Passes arguments and results through the end of local memory, so that a callee is much like a kernel: it has no
/// parameters, and ends in an Exit. Local addresses must be the warp's already.
void passInMemory(ir::Function& function);

/// Copies loops whose addresses have a shape in most warps, for those warps. Needs `structure`, and undoes it if it
/// returns true.
bool addLoopVersions(ir::Function& function, ir::Dim3 block);

/// In loops with barriers, replaces each pointer that advances with its start and a distance. Needs `structure`.
void countFromStarts(ir::Function& function, ir::Dim3 block);

/// Makes one load of narrow ones that lie side by side, where the vectoriser gains by it. Needs `structure`.
void mergeNarrowLoads(ir::Function& function, ir::Dim3 block);

/// Computes in 16 bits what comes from bytes and is sure to fit. Run `simplify` afterwards.
void narrowIntegers(ir::Function& function);

/// Replaces each Approx operation with ordinary arithmetic. With AVX-512, ApproxRsqrt and ApproxExp2 stay.
void expandApproximations(ir::Function& function);

/// Rewrites some multiply-adds with directed rounding so that they need no change of mode.
void expandBoundedRounding(ir::Function& function);

/// Makes the flushing of single-precision arithmetic explicit, and leaves it out where it can change nothing.
void expandFlushing(ir::Function& function);

}  // namespace rewarp::codegen::cpu
