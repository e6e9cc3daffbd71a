#include "compiler/ir/passes/probes.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/analysis/polling.h"
#include "compiler/ir/capabilities.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/taint.h"
#include "support/bits.h"

namespace rewarp::ir {
namespace {

bool isAtomic(const Inst& inst) { return inst.op == Op::Atomic || inst.op == Op::CompareExchange; }
bool releases(const Inst& inst) {
  return inst.op == Op::Fence || (inst.op != Op::Load && inst.order >= Order::Release);
}

bool isConstant(const Function& function, Value value, uint64_t bits) {
  return function.isConstant(value) && function.bitsOfConstant(value) == bits;
}

/// What must be known of the function as it was before any probe.
class Facts {
 public:
  explicit Facts(const Function& function)
      : function_(function), graph_(function), definitions_(function), uses_(function.values.size(), Use::None) {
    const std::vector<bool> polling = findPollingLoops(function, Loops(function, graph_));
    polls_ = std::ranges::count(polling, true) != 0;
    for (const BlockId block : graph_.order()) {
      for (const Inst& inst : function.blocks[block].insts) {
        if (isAtomic(inst)) atomics_.emplace(inst.args[0], std::pair(block, &inst));
      }
    }
    findUses();
  }

  /// An address as a value plus a constant. The value is kNone if the address is all constant.
  std::pair<Value, int64_t> split(Value address) const {
    constexpr int64_t kNearby = 1 << 24;
    const auto constant = [&](Value value) {
      return signExtend(function_.bitsOfConstant(value), bitsOf(function_.typeOf(value)));
    };
    if (function_.isConstant(address) && std::abs(constant(address) / kNearby) == 0) return {kNone, constant(address)};
    const Inst* sum = definitions_.inst[address];
    if (sum == nullptr || sum->op != Op::Add || !function_.isConstant(sum->args[1])) return {address, 0};
    const int64_t offset = constant(sum->args[1]);
    return offset / kNearby == 0 ? std::pair(sum->args[0], offset) : std::pair(address, int64_t{0});
  }

  ProbedAccess describe(BlockId block, const Inst& inst) const {
    using Kind = ProbedAccess::Kind;
    const bool stores = inst.op == Op::Store;
    const unsigned elementBytes = bytesOf(function_.typeOf(stores ? inst.args[1] : inst.results[0]));
    const auto count = static_cast<uint32_t>(stores ? inst.args.size() - 1 : inst.results.size());
    // With nobody to wait for, volatile shared memory can only be the old way of doing without __syncwarp.
    const bool isVolatile = !isAtomic(inst) && inst.order == Order::Relaxed && inst.scope == Scope::System;
    const bool onlyLooksStrong = isVolatile && inst.space == Space::Shared && !polls_;
    ProbedAccess access{.kind = stores                ? Kind::Write
                                : inst.op == Op::Load ? Kind::Read
                                                      : Kind::Atomic,
                        .offset = split(inst.args[0]).second,
                        .bytes = elementBytes * count,
                        .elementBytes = elementBytes,
                        .position = inst.position,
                        .isStrong = (inst.order != Order::Weak && !onlyLooksStrong) || isGuess(block, inst),
                        .acquires = inst.order != Order::Weak && !onlyLooksStrong && usesAnyResult(inst),
                        .staysInVariable = inst.space == Space::Shared && isConstantPlusIndices(inst.args[0], 0)};
    for (size_t i = 0; i < inst.results.size(); ++i) {
      const Use use = access.kind == Kind::Read ? uses_[inst.results[i]] : Use::Computed;
      access.usedElements |= (use != Use::None) << i;
      access.computedElements |= (use == Use::Computed) << i;
    }
    const bool overwrites = inst.op == Op::Atomic && inst.immAs<Combine>() == Combine::Exchange;
    if (overwrites && !usesAnyResult(inst)) access.usedElements = access.computedElements = 0;
    return access;
  }

  const Graph& graph() const { return graph_; }

 private:
  enum class Use : uint8_t { None, Copied, Computed };

  bool usesAnyResult(const Inst& inst) const {
    return std::ranges::any_of(inst.results, [&](Value result) { return uses_[result] != Use::None; });
  }

  /// Whether the instruction only passes on the bits of that operand, as a copy of a structure does.
  bool passesOn(const Inst& inst, size_t operand) const {
    switch (inst.op) {
      case Op::Phi:
      case Op::Truncate:
      case Op::ExtendU:
      case Op::BytePermute:
      case Op::And:
      case Op::Or: return true;
      case Op::Shl:
      case Op::ShrU: return operand == 0 && function_.isConstant(inst.args[1]);
      case Op::Select: return operand != 0;
      case Op::Shuffle: return operand == 1;
      default: return false;
    }
  }

  void findUses() {
    std::vector<Value> work;
    const auto raise = [&](Value value, Use use) {
      if (use <= uses_[value]) return;
      uses_[value] = use;
      work.push_back(value);
    };
    for (const Block& block : function_.blocks) {
      for (const Inst& inst : block.insts) {
        for (size_t i = 0; i < inst.args.size(); ++i) {
          raise(inst.args[i], passesOn(inst, i) || (inst.op == Op::Store && i != 0) ? Use::Copied : Use::Computed);
        }
      }
    }
    while (!work.empty()) {
      const Value value = work.back();
      work.pop_back();
      const Inst* inst = definitions_.inst[value];
      for (size_t i = 0; inst != nullptr && i < inst->args.size(); ++i) {
        if (passesOn(*inst, i)) raise(inst->args[i], uses_[value]);
      }
    }
  }

  /// As in `old = *p; do { ... } while (atomicCAS(p, old, ...) != old)`, or `if (x > *p) atomicMax(p, x)`.
  bool isGuess(BlockId block, const Inst& load) const {
    if (load.op != Op::Load) return false;
    const auto [first, last] = atomics_.equal_range(load.args[0]);
    return std::any_of(first, last, [&](const auto& entry) {
      const auto [home, atomic] = entry.second;
      return home == block ? &load < atomic : graph_.dominates(block, home);
    });
  }

  /// A choice between two variables takes a select, a phi or a load, whereas an index is scaled or is a thread's.
  bool isConstantPlusIndices(Value address, unsigned depth) const {
    constexpr unsigned kDeepest = 6;
    const Inst* inst = definitions_.inst[address];
    if (inst == nullptr || inst->op == Op::Mul || inst->op == Op::Shl || inst->op == Op::Special) return true;
    if (depth == kDeepest) return false;
    const auto holds = [&](Value arg) { return isConstantPlusIndices(arg, depth + 1); };
    if (inst->op == Op::Add || inst->op == Op::Sub) return std::ranges::all_of(inst->args, holds);
    if (inst->op != Op::Phi || inst->args.size() != 2) return false;
    // A pointer that a loop advances.
    const auto advances = [&](Value arg) { return split(arg).first == address; };
    return (advances(inst->args[0]) && holds(inst->args[1])) || (advances(inst->args[1]) && holds(inst->args[0]));
  }

  const Function& function_;
  const Graph graph_;
  const Definitions definitions_;
  std::vector<Use> uses_;
  std::multimap<Value, std::pair<BlockId, const Inst*>> atomics_;  ///< By address.
  bool polls_ = false;
};

class Inserter {
 public:
  Inserter(Kernel& kernel, const ProbeOptions& options)
      : kernel_(kernel), original_(kernel.body), facts_(original_), options_(options) {}

  std::vector<Probe> run() {
    barriersIn_.resize(original_.blocks.size());
    for (BlockId block = 0; block < original_.blocks.size(); ++block) rebuild(block);
    if (options_.misuse) markTails();
    followTaints(kernel_.body, sources_, probes_);
    return std::move(probes_);
  }

 private:
  /// The accesses that may share a probe.
  struct Group {
    Space space;
    Value base;
    bool writes;

    auto operator<=>(const Group&) const = default;
  };

  void rebuild(BlockId block) {
    Builder b(kernel_.body, block);
    kernel_.body.blocks[block].insts.clear();
    open_.clear();
    syncedMask_ = kNone;
    for (const Inst& inst : original_.blocks[block].insts) {
      b.at(inst.position);
      probeBefore(b, inst);
      b.append(inst);
      probeAfter(b, inst);
    }
  }

  uint32_t add(Builder& b, Probe probe, std::vector<Value> operands = {}, bool maySkip = false) {
    if (operands.empty()) operands.push_back(b.word(0));
    probe.position = b.sourcePosition();
    b.emitMany(Op::Probe, std::move(operands), {}, {.imm = probes_.size(), .readOnly = maySkip});
    probes_.push_back(std::move(probe));
    return static_cast<uint32_t>(probes_.size() - 1);
  }

  bool isForAllThreads(const Inst& barrier) const {
    return barrier.op != Op::BarrierArrive && isConstant(original_, barrier.args[1], 0);
  }

  void probeBefore(Builder& b, const Inst& inst) {
    using enum Probe::Kind;
    if (options_.ordering && releases(inst)) {
      add(b, {.kind = inst.scope == Scope::Block ? BlockRelease : DeviceRelease});
      open_.clear();
    }
    if (isAccess(inst)) probeAccess(b, inst);
    if (options_.ordering && has(inst.op, kBarrier) && !isForAllThreads(inst))
      add(b, {.kind = Arrival}, {inst.args[0]});
    if (options_.branches && inst.op == Op::Branch) add(b, {.kind = Branch}, {inst.args[0]});
  }

  void probeAfter(Builder& b, const Inst& inst) {
    using enum Probe::Kind;
    if (has(inst.op, kBarrier) || (options_.accesses && has(inst.op, kCollective))) open_.clear();
    if (has(inst.op, kBarrier) && isForAllThreads(inst)) {
      if (options_.ordering || options_.misuse) barriersIn_[b.block()].push_back(add(b, {.kind = BlockBarrier}));
    } else if (has(inst.op, kBarrier)) {
      if (options_.ordering && inst.op != Op::BarrierArrive) add(b, {.kind = Departure}, {inst.args[0]});
    } else if (has(inst.op, kCollective) && inst.args[0] != syncedMask_) {
      const bool mayBeWrong = options_.misuse && !isConstant(original_, inst.args[0], kFullMask);
      if (options_.ordering || mayBeWrong) add(b, {.kind = WarpSync}, {syncedMask_ = inst.args[0]});
    }
  }

  bool isSurelyInBounds(const Inst& inst, const ProbedAccess& access) const {
    if (!original_.isConstant(inst.args[0]) || addressTypeOf(inst.space) != Type::B32) return false;
    const uint64_t limit = inst.space == Space::Shared  ? kernel_.sharedBytes
                           : inst.space == Space::Local ? original_.frameBytes
                                                        : kernel_.parameterBytes;
    return original_.bitsOfConstant(inst.args[0]) + access.bytes <= limit;
  }

  void probeAccess(Builder& b, const Inst& inst) {
    const ProbedAccess access = facts_.describe(b.block(), inst);
    const bool isWatched = options_.accesses && inst.space <= Space::Shared;
    if (!isWatched && (!options_.bounds || isSurelyInBounds(inst, access))) return;
    const bool writes = isWatched && inst.op != Op::Load;
    const Group group{.space = inst.space, .base = facts_.split(inst.args[0]).first, .writes = writes};
    if (isWatched) {
      syncedMask_ = kNone;
      // A strong read may tell the thread that it can go on, so no later access may be shown before it.
      std::erase_if(open_, [&](const auto& entry) {
        const Space other = entry.first.space;
        const bool mayOverlap = other == inst.space || other == Space::Generic || inst.space == Space::Generic;
        return access.isStrong || (mayOverlap && entry.first.writes != writes);
      });
    }
    const bool isAnswered = options_.taints && inst.op == Op::Load && inst.space == Space::Shared;
    if (const auto found = open_.find(group); found != open_.end()) {
      const bool hasRoom = !isAnswered || answerBitsOf(found->second) + inst.results.size() <= 32;
      if (hasRoom) return join(found->second, inst, access);
    }
    std::vector<Value> operands{group.base != kNone ? group.base : b.constantLike(inst.args[0], 0)};
    const bool showsValue = isWatched && options_.ordering && inst.op == Op::Store;
    if (showsValue) operands.push_back(inst.args[1]);
    const uint32_t index = add(b, {.space = inst.space, .isAnswered = isAnswered}, std::move(operands), !isWatched);
    join(index, inst, access);
    if (!showsValue) open_[group] = index;
  }

  uint32_t answerBitsOf(uint32_t probe) const {
    uint32_t bits = 0;
    for (const ProbedAccess& access : probes_[probe].accesses) bits += access.bytes / access.elementBytes;
    return bits;
  }

  void join(uint32_t probe, const Inst& inst, ProbedAccess access) {
    if (probes_[probe].isAnswered) {
      uint32_t bit = answerBitsOf(probe);
      access.answerBit = bit;
      for (const Value result : inst.results) sources_[result] = {.probe = probe, .bit = bit++};
    }
    probes_[probe].accesses.push_back(access);
  }

  /// A thread that comes to a tail while others still meet at a barrier before it has skipped that barrier. One that
  /// merely leaves early, which CUDA allows, comes to none.
  void markTails() {
    const std::vector<BlockId>& order = facts_.graph().order();
    std::vector<std::set<uint32_t>> before(original_.blocks.size());
    std::vector<bool> leadsToBarrier(original_.blocks.size());
    for (bool changed = true; std::exchange(changed, false);) {
      for (const BlockId block : order) {
        const size_t known = before[block].size();
        for (const BlockId source : facts_.graph().predecessors(block)) {
          if (source != block) before[block].insert(before[source].begin(), before[source].end());
          before[block].insert(barriersIn_[source].begin(), barriersIn_[source].end());
        }
        changed |= before[block].size() != known;
      }
    }
    std::vector<BlockId> work;
    std::ranges::copy_if(order, std::back_inserter(work), [&](BlockId block) { return !barriersIn_[block].empty(); });
    while (!work.empty()) {
      const BlockId block = work.back();
      work.pop_back();
      if (leadsToBarrier[block]) continue;
      leadsToBarrier[block] = true;
      std::ranges::copy(facts_.graph().predecessors(block), std::back_inserter(work));
    }
    for (const BlockId block : order) {
      if (!leadsToBarrier[block] && !before[block].empty()) markTail(block, before[block]);
    }
  }

  void markTail(BlockId block, const std::set<uint32_t>& barriers) {
    std::vector<Inst>& insts = kernel_.body.blocks[block].insts;
    const auto write = std::ranges::find_if(
        insts, [](const Inst& inst) { return isAccess(inst) && inst.op != Op::Load && inst.space != Space::Local; });
    if (write == insts.end()) return;
    Inst probe{{.imm = probes_.size()}, Op::Probe, {kernel_.body.addConstant(Type::B32, 0)}};
    probe.position = write->position;
    probes_.push_back(
        {.kind = Probe::Kind::Tail, .position = write->position, .barriers = {barriers.begin(), barriers.end()}});
    insts.insert(write, std::move(probe));
  }

  Kernel& kernel_;
  const Function original_;
  const Facts facts_;
  const ProbeOptions options_;
  std::vector<Probe> probes_;
  std::map<Group, uint32_t> open_;  ///< The probes that later accesses may still join.
  Value syncedMask_ = kNone;        ///< Of the latest collective, if no access has followed it.
  std::vector<std::vector<uint32_t>> barriersIn_;
  std::map<Value, TaintSource> sources_;
};

}  // namespace

std::vector<Probe> insertProbes(Kernel& kernel, const ProbeOptions& options) {
  expandMissing(kernel.body, kScalarCapabilities);
  return Inserter(kernel, options).run();
}

}  // namespace rewarp::ir
