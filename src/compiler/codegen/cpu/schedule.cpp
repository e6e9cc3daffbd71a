#include "compiler/codegen/cpu/schedule.h"

#include <algorithm>
#include <bit>
#include <map>

#include "compiler/ir/passes/edit.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

bool isScattered(const Plan& plan, const Inst& inst) {
  return (inst.op == Op::Load || inst.op == Op::Store) && plan.predicted[inst.args[0]].isVarying();
}

bool addsUniform(const Plan& plan, const Inst* inst) {
  return inst != nullptr && inst->op == Op::Add && plan.warp.shape(inst->args[1]).isUniform();
}

/// Whether a value is a loop's counter or pointer, perhaps scaled and offset.
bool advancesSteadily(const Plan& plan, Value value) {
  const Inst* inst = plan.definitions.inst[value];
  if (inst == nullptr) return false;
  if (inst->op == Op::Phi) {
    return std::ranges::any_of(inst->args, [&](Value arg) {
      const Inst* step = plan.definitions.inst[arg];
      return addsUniform(plan, step) && step->args[0] == value;
    });
  }
  if (inst->op == Op::ExtendS || inst->op == Op::ExtendU) return advancesSteadily(plan, inst->args[0]);
  if (inst->op != Op::Add && inst->op != Op::Mul && inst->op != Op::Shl) return false;
  const size_t fixed = plan.warp.shape(inst->args[0]).isUniform() ? 0 : 1;
  return plan.warp.shape(inst->args[fixed]).isUniform() && advancesSteadily(plan, inst->args[1 - fixed]);
}

/// A tool that sees such a probe follows one block at a time, and whole warps.
bool followsBlocks(const Inst& inst) { return inst.op == Op::Probe && !inst.readOnly; }

bool needsItsWarp(const Inst& inst) {
  const bool inWindow = inst.space > Space::Global && (inst.space != Space::Param || inst.op != Op::Load);
  // Old programs pass values between the lanes of a warp through volatile memory.
  const bool isVolatile = (inst.op == Op::Load || inst.op == Op::Store) && inst.order != Order::Weak;
  return inWindow || isVolatile || has(inst.op, kCollective) || inst.op == Op::ActiveMask || inst.op == Op::Call ||
         followsBlocks(inst);
}

/// The most operations on floats that lead from a varying phi of the loop to its next value.
unsigned longestRecurrence(const Plan& plan, const Loop& loop) {
  unsigned longest = 0;
  for (const Inst& phi : plan.function.blocks[loop.header].insts) {
    if (phi.op != Op::Phi) break;
    if (!plan.warp.shape(phi.results[0]).isVarying()) continue;
    std::map<Value, unsigned> depths{{phi.results[0], 0}};
    for (BlockId block = loop.header; block <= loop.latches[0]; ++block) {
      for (const Inst& inst : plan.function.blocks[block].insts) {
        for (const Value arg : inst.args) {
          if (inst.results.empty() || &inst == &phi || !depths.contains(arg)) continue;
          unsigned& depth = depths[inst.results[0]];
          depth = std::max(depth, depths[arg] + (has(inst.op, kFloat) ? 1 : 0));
        }
      }
    }
    longest = std::max(longest, depths[incoming(phi, loop.latches[0])]);
  }
  return longest;
}

/// In operations on a warp's vector.
unsigned workOf(const Plan& plan, const Loop& loop) {
  constexpr unsigned kSlowOperation = 16;
  unsigned work = 0;
  for (BlockId block = loop.header; block <= loop.latches[0]; ++block) {
    for (const Inst& inst : plan.function.blocks[block].insts) {
      const bool isSlow = isScattered(plan, inst) || has(inst.op, kCollective | kPolls) || inst.op == Op::FDiv ||
                          inst.op == Op::FSqrt || (inst.op >= Op::ApproxRcp && inst.op <= Op::ApproxTanh);
      work += isSlow ? kSlowOperation : has(inst.op, kFloat) && plan.warp.shape(inst.results[0]).isVarying() ? 1 : 0;
    }
  }
  return work;
}

}  // namespace

bool onlyStreams(const Plan& plan) {
  const auto reuses = [&](const Inst& inst) { return inst.space == Space::Shared || isScattered(plan, inst); };
  return plan.loops.all().empty() && !anyInst(plan.function, reuses);
}

bool prefersRows(const Plan& plan) {
  return plan.blockSize.x <= kWarpSize && plan.blockSize.count() > kWarpSize && onlyStreams(plan) &&
         !anyInst(plan.function, followsBlocks);
}

unsigned blocksToJoin(const Plan& plan) {
  const auto forbids = [](const Inst& inst) {
    const auto which = inst.immAs<Special>();
    return needsItsWarp(inst) || inst.op == Op::Probe ||
           (inst.op == Op::Special && (which == Special::Lane || which == Special::Warp));
  };
  const bool joins =
      kWarpSize % plan.blockSize.x == 0 && plan.frame().runsInStrips() && !anyInst(plan.function, forbids);
  return joins && plan.loops.all().empty() ? kWarpSize / plan.blockSize.x : 1;
}

Function joinBlocks(Function function, unsigned count) {
  const unsigned width = kWarpSize / count;
  expandInstructions(function, [&](Builder& b, const Inst& inst) {
    const auto which = inst.immAs<Special>();
    if (inst.op != Op::Special || (which != Special::ThreadX && which != Special::BlockX)) return kNone;
    const Value lane = b.special(Special::Lane);
    if (which == Special::ThreadX) return b.emitWith(Op::RemU, lane, width);
    return b.emit(Op::Add, {b.emitWith(Op::Mul, b.special(which), count), b.emitWith(Op::DivU, lane, width)});
  });
  return function;
}

Interleaving warpsToInterleave(const Plan& plan) {
  // Two operations start in each cycle, and each takes four. A warp's vector is two registers, or at least four.
  const unsigned inFlight = hostProcessor().levelNumber >= 4 ? 4 : 2;
  const std::vector<Loop>& loops = plan.loops.all();
  const Loop* main = nullptr;
  unsigned work = 0;
  for (uint32_t loop = 0; loop < loops.size(); ++loop) {
    if (std::ranges::count(loops, loop, &Loop::parent) != 0 || workOf(plan, loops[loop]) <= work) continue;
    main = &loops[loop];
    work = workOf(plan, *main);
  }
  if (main == nullptr) return {};
  return {.copies = std::bit_floor(std::max(inFlight * longestRecurrence(plan, *main) / work, 1U)),
          .loop = main->header};
}

bool prefersScalars(const Plan& plan) {
  if (!plan.frame().runsInStrips() || anyInst(plan.function, needsItsWarp)) return false;
  // A gather takes about as long as this many scalar operations in each of a warp's threads.
  constexpr unsigned kGatherCost = 4;
  unsigned scattered = 0, others = 0;
  bool walks = false, ragged = false;
  for (BlockId block = 0; block < plan.function.blocks.size(); ++block) {
    if (plan.loops.around(block) == kNone) continue;
    for (const Inst& inst : plan.function.blocks[block].insts) {
      if (isScattered(plan, inst)) {
        ++scattered;
        walks |= advancesSteadily(plan, inst.args[0]);
      } else if (inst.op != Op::Phi && inst.op != Op::Probe && !addsUniform(plan, &inst)) {
        ++others;
      }
    }
    for (const BlockId target : plan.function.blocks[block].successors())
      ragged |= plan.warp.flow(block).diverges && plan.loops.outermostLeft(block, target) != kNone;
  }
  return walks && ragged && kGatherCost * scattered >= others;
}

}  // namespace rewarp::codegen::cpu
