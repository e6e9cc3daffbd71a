#include "compiler/codegen/cpu/arrangement.h"

#include <algorithm>

#include "compiler/codegen/cpu/merge.h"
#include "compiler/codegen/cpu/schedule.h"
#include "support/environment.h"

namespace rewarp::codegen::cpu {
namespace {

using Lanes = ir::WarpAnalysis::Lanes;

/// Whether no lane ever leaves the compiled code, and no warp polls.
bool stopsOnlyAtBarriers(const Plan& plan) {
  return std::ranges::all_of(plan.frame().sites, [&](const Site& site) {
    return plan.function.blocks[site.block].insts[site.index].op == ir::Op::Barrier && plan.alone(site.block);
  });
}

}  // namespace

Arrangement::Arrangement(const ir::Function& function, const Geometry& geometry, Start start, bool isDebugged)
    : function_(function), block_(geometry.block), plan_(std::in_place, function, block_, Lanes::OneWarp, 1, start) {
  if (start.takesOneTurn() || start.isWithinBlock) return;
  const bool isArranged = (!isDebugged && merge()) || separateThreads() || (!isDebugged && interleave());
  if (!isArranged && geometry.longRows) join();
}

FrameLayout Arrangement::frame() const {
  FrameLayout layout = plan_->frame();
  layout.interleavedWarps = interleavedWarps_;
  return layout;
}

bool Arrangement::merge() {
  std::optional<ir::Function> merged = mergeWarps(function_, block_);
  return merged &&
         adopt(std::move(*merged), {kWarpSize}, 1, [](const Plan& plan) { return plan.frame().runsInStrips(); });
}

bool Arrangement::separateThreads() {
  if (!prefersScalars(*plan_)) return false;
  plan_.emplace(function_, block_, Lanes::OneThread);
  return true;
}

bool Arrangement::interleave() {
  const bool isForced = environment("REWARP_CPU_FORM") == "interleaved";
  std::optional<Interleaved> result =
      interleaveWarps(function_, block_, isForced ? Interleaving{.copies = 4} : warpsToInterleave(*plan_));
  if (!result || !adopt(std::move(result->function), result->block, 1, stopsOnlyAtBarriers)) return false;
  interleavedWarps_ = result->copies;
  return true;
}

bool Arrangement::join() {
  const unsigned count = blocksToJoin(*plan_);
  return count > 1 && adopt(joinBlocks(function_, count), {kWarpSize, block_.y, block_.z}, count, onlyStreams);
}

bool Arrangement::adopt(ir::Function rewritten, ir::Dim3 block, unsigned joinedBlocks, bool (*suits)(const Plan&)) {
  rewritten_ = std::move(rewritten);
  if (suits(plan_.emplace(rewritten_, block, Lanes::OneWarp, joinedBlocks))) return true;
  plan_.emplace(function_, block_, Lanes::OneWarp);
  return false;
}

}  // namespace rewarp::codegen::cpu
