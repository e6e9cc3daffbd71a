#pragma once

#include "compiler/ir/passes/expand.h"

/// Block barriers built from shared memory. Their state follows the block's dynamic shared memory, so a launch must
/// provide kBarrierStateBytes more, from the next multiple of kBarrierStateAlignment.
namespace rewarp::ir {

inline constexpr uint32_t kBarrierStateBytes = 144, kBarrierStateAlignment = 16;

/// A BarrierCount as three Barriers around a counter.
Expansion expandBarrierCount(Builder& b, const Interface& kernel, const Inst& inst);

/// Barriers that a warp polls, so that it blocks nothing else that runs in its wave.
class SoftwareBarriers {
 public:
  /// Emits the set-up, which every thread must run first.
  SoftwareBarriers(Builder& b, const Interface& kernel);

  /// For one lane of a warp, and the same one until this gives true: arrives if it has not yet, and gives whether the
  /// warp may go on.
  Value poll(Value barrier, Value threads, Value waits);
  /// For one lane of a warp whose threads have all exited.
  void retire();

 private:
  Builder& b_;
  Value base_, warps_;
  Var arrived_, generation_;
};

}  // namespace rewarp::ir
