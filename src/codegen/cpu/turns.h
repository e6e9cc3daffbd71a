#pragma once

#include <memory>

#include "codegen/cpu/emitter.h"

namespace rewarp::codegen::cpu {

/// The loop around a kernel's body, which gives each warp its turn.
class Turns {
 public:
  virtual ~Turns() = default;

  /// Starts a turn at the builder's place, and tells the emitter whose it is. Gives the warp's live lanes.
  virtual llvm::Value begin() = 0;
  /// Fills in where control goes when a warp has no lane left to run, and when it has come to a Sync, if any does.
  virtual void end(llvm::Block finished, std::optional<llvm::Block> synced) = 0;
};

/// Follows a Round's pending warps, or its strip if the plan's frame says so.
std::unique_ptr<Turns> makeTurns(Emitter& e);

}  // namespace rewarp::codegen::cpu
