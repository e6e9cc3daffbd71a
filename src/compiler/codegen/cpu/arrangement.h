#pragma once

#include <optional>

#include "compiler/codegen/cpu/lower.h"
#include "compiler/codegen/cpu/plan.h"

namespace rewarp::codegen::cpu {

/// Chooses how a block's threads are laid over vectors, and holds the plan for that. Mostly a warp is a vector. But
/// warps may be merged (merge.h) or interleaved (interleave.h), threads may run singly, and blocks may be joined
/// (schedule.h).
class Arrangement {
 public:
  Arrangement(const ir::Function& function, const Geometry& geometry, Start start, bool isDebugged);
  Arrangement(const Arrangement&) = delete;

  const Plan& plan() const { return *plan_; }
  FrameLayout frame() const;

 private:
  /// Each says whether it has changed the plan.
  bool merge();
  bool separateThreads();
  bool interleave();
  bool join();
  /// Plans a rewritten function, and goes back to the original unless that plan suits.
  bool adopt(ir::Function rewritten, ir::Dim3 block, unsigned joinedBlocks, bool (*suits)(const Plan&));

  const ir::Function& function_;
  const ir::Dim3 block_;
  ir::Function rewritten_;
  std::optional<Plan> plan_;
  unsigned interleavedWarps_ = 1;
};

}  // namespace rewarp::codegen::cpu
