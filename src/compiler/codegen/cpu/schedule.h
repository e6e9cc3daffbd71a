#pragma once

#include "compiler/codegen/cpu/interleave.h"
#include "compiler/codegen/cpu/plan.h"

/// Choices that a kernel leaves open, above all one that never waits: the order of its warps, and whether to use
/// vectors at all.
namespace rewarp::codegen::cpu {

/// Whether it has neither loops nor scattered accesses, which reuse what a block's other warps have brought into the
/// cache.
bool onlyStreams(const Plan& plan);

/// Whether each warp should run in all blocks of a strip before the next warp starts, so that memory is read in rows.
bool prefersRows(const Plan& plan);

/// How many neighbouring blocks could share their warps, so that each warp is one row of 32 threads. Often 1.
unsigned blocksToJoin(const Plan& plan);

/// The kernel for blocks 32 threads wide, each of which stands for `count` real ones.
ir::Function joinBlocks(ir::Function function, unsigned count);

/// How many warps it would take to keep the processor busy in the kernel's main loop. Mostly 1.
Interleaving warpsToInterleave(const Plan& plan);

/// Whether threads should run one at a time, as each walks through memory of its own for a distance of its own.
bool prefersScalars(const Plan& plan);

}  // namespace rewarp::codegen::cpu
