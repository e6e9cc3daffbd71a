#include "compiler/codegen/spirv/cooperation.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/ir/analysis/lock_step.h"
#include "compiler/ir/passes/dispatch.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"
#include "support/bits.h"
#include "support/environment.h"
#include "support/format.h"
#include "support/log.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::Builder;
using ir::Expansion;
using ir::Inst;
using ir::Op;

bool isBarrier(const Inst& inst) { return has(inst.op, ir::kBarrier); }
bool isOfWarp(const Inst& inst) { return has(inst.op, ir::kCollective) || inst.op == Op::ActiveMask; }
bool isMeeting(const Inst& inst) { return isBarrier(inst) || isOfWarp(inst); }

/// Older programs take it that a warp runs in step, and pass values through volatile shared memory with no barrier.
bool isVolatileSharedStore(const Inst& inst) {
  return inst.op == Op::Store && inst.space == ir::Space::Shared && inst.order == ir::Order::Relaxed;
}

bool touchesGlobalMemory(const Inst& inst) {
  const bool mayBeGlobal = inst.space == ir::Space::Global || inst.space == ir::Space::Generic;
  return inst.op == Op::Fence || (isAccess(inst) && mayBeGlobal && !inst.readOnly);
}

void keepWarpsInStep(ir::Function& body) {
  expand(body, [](Builder& b, const Inst& inst) -> Expansion {
    if (!isVolatileSharedStore(inst)) return {};
    b.emit(Op::Sleep, {b.word(0)});
    b.append(inst);
    b.emit(Op::Sleep, {b.word(0)});
    return std::vector<ir::Value>{};
  });
}

/// A thread that waits must notice a trap of the one that it waits for, and in the dispatch form let others run.
void markWaitingLoops(ir::Function& body, const std::vector<ir::BlockId>& latches, const gpu::Binder& binder,
                      bool yields) {
  const bool traps = anyInst(body, [](const Inst& inst) { return inst.op == Op::Trap; });
  expand(body, [&](Builder& b, const Inst& inst) {
    if (inst.op == Op::Jump && std::ranges::count(latches, b.block()) != 0) {
      if (traps) binder.exitAfterFault(b);
      if (yields) b.emit(Op::Sleep, {b.word(0)});
    }
    return Expansion();
  });
  // A trap must become stores before the dispatch form takes every way out for an exit.
  expand(body, [&](Builder& b, const Inst& inst) { return inst.op == Op::Trap ? binder.bind(b, inst) : Expansion(); });
}

void restructure(ir::Function& body) {
  buildSsa(body);
  simplify(body);
  structure(body);
}

}  // namespace

bool hasNamedBarriers(const ir::Function& body, const Variant& variant) {
  return anyInst(body, [&](const Inst& inst) {
    if (!isBarrier(inst)) return false;
    if (inst.op == Op::BarrierArrive || !body.isConstant(inst.args[1])) return true;
    const uint64_t threads = body.bitsOfConstant(inst.args[1]);
    return threads != 0 && threads != alignUp(variant.block.count(), ir::kWarpSize);
  });
}

void narrowBarriers(ir::Function& body) {
  const auto waits = [](const Inst& inst) { return inst.op == Op::Barrier || inst.op == Op::WarpSync; };
  if (!anyInst(body, waits)) return;
  // Warps that meet at different instructions would have to agree, so then all order global memory or none does.
  const bool meets = meetsAsOneBlock(body, isBarrier);
  std::vector<bool> startsTouched(body.blocks.size());
  std::set<const Inst*> wide;
  std::vector<ir::BlockId> work(body.blocks.size());
  std::iota(work.begin(), work.end(), 0);
  while (!work.empty()) {
    const ir::BlockId block = work.back();
    work.pop_back();
    bool touched = startsTouched[block];
    for (const Inst& inst : body.blocks[block].insts) {
      if (touched && waits(inst)) wide.insert(&inst);
      touched = touchesGlobalMemory(inst) || (touched && inst.op != Op::Barrier);
    }
    for (const ir::BlockId next : body.blocks[block].successors()) {
      if (touched && !startsTouched[next]) startsTouched[next] = true, work.push_back(next);
    }
  }
  for (ir::Block& block : body.blocks) {
    for (Inst& inst : block.insts) {
      if (waits(inst) && (meets ? !wide.contains(&inst) : wide.empty())) inst.space = ir::Space::Shared;
    }
  }
}

SharedNeeds arrangeCooperation(ir::Kernel& kernel, const Target& target, const Variant& variant, const ir::Board& board,
                               const gpu::Binder& binder, const std::function<void(bool keepsProducts)>& expandLarge) {
  ir::Function& body = kernel.body;
  const bool hasWarps = target.subgroupSize != 0;
  const auto analyze = [&] {
    return analyzeLockStep(body, {variant.block}, std::max(target.subgroupSize, ir::kWarpSize));
  };
  const auto tell = [&](std::string_view form, const std::string& reason) {
    debug(format("kernel {} takes the dispatch form of a {}: {}", kernel.name, form, reason));
  };
  ir::LockStep analysis = analyze();
  std::string hazard = hasNamedBarriers(body, variant) ? "it has named barriers" : analysis.hazard;
  if (environment("REWARP_GPU_FORM") == "dispatch") hazard = "REWARP_GPU_FORM asks for it";

  if (hasWarps && target.independentSubgroups) {
    markWaitingLoops(body, analysis.waitingLatches, binder, !hazard.empty());
    const bool software = hasNamedBarriers(body, variant) || target.subgroupSize != ir::kWarpSize;
    if (!hazard.empty()) {
      tell("warp", hazard);
      restructure(body);
      makeDispatchForm(kernel, software);
    }
    expandLarge(true);
    return {.barrierState = software && !hazard.empty()};
  }

  if (hazard.empty() && !analysis.waitingLatches.empty()) hazard = "a thread may wait for another subgroup";
  if (!hasWarps && anyInst(body, isVolatileSharedStore)) hazard = "its warps may count on running in step";
  const bool servesCollectives = !hasWarps || !hazard.empty();
  markWaitingLoops(body, analysis.waitingLatches, binder, true);
  expandLarge(!servesCollectives);
  restructure(body);
  if (hazard.empty() && !meetsAsOneBlock(body, hasWarps ? isBarrier : isMeeting))
    hazard = "not all its threads may get to a barrier or a warp operation together";
  if (hazard.empty()) {
    const bool exchanges = !hasWarps && anyInst(body, isOfWarp);
    if (exchanges) exchangeOnBoard(body, board);
    return {.board = exchanges};
  }
  tell("block", hazard);
  if (!hasWarps) keepWarpsInStep(body);
  ir::BlockMeetings meetings(kernel, board, servesCollectives);
  makeDispatchForm(kernel, meetings);
  return {.barrierState = true, .board = true};
}

}  // namespace rewarp::codegen::spirv
