#pragma once

#include <string>
#include <vector>

#include "compiler/ir/analysis/warp.h"

namespace rewarp::ir {

/// Whether a kernel is right as it stands on hardware that runs a wave's lanes in lock step, takes the sides of a
/// branch in an order of its own, and has no way for a lane to wait for another that is switched off.
///
/// In `while (atomicCAS(lock, 0, 1) != 0) {} work(); *lock = 0;` the lane that wins is switched off until the others
/// leave the loop, which they never do. NVIDIA's GPUs would let it go on. Such a kernel has a *hazard*, and needs the
/// dispatch form.
struct LockStep {
  std::string hazard;  ///< Why it may not be. Empty if it is.
  /// The latches of the loops that may go round until another thread acts.
  std::vector<BlockId> waitingLatches;
};

/// Needs `structure`. A wave of 64 is two warps. Takes it that the kernel does not deadlock on NVIDIA's hardware.
LockStep analyzeLockStep(const Function& function, const KnownBlock& block, unsigned waveSize);

}  // namespace rewarp::ir
