#include "compiler/codegen/cpu/interleave.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/codegen/cpu/loops.h"
#include "compiler/codegen/cpu/merge.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"
#include "compiler/ir/validate.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

/// In instructions.
constexpr size_t kLongestInterleaved = 2000;
/// As the `imm` of an AllLanes: it asks the lanes of all copies.
constexpr uint64_t kOfAllCopies = 1;

/// How a block is cut. Thread t of the part stands for t, t + `part.count()`, and so on.
struct Cut {
  Special axis;
  uint32_t step;  ///< Between the copies' indices along the axis.
  Dim3 part;
};

std::optional<Cut> cutBlock(Dim3 block, unsigned copies) {
  const Special axis = block.z > 1 ? Special::ThreadZ : block.y > 1 ? Special::ThreadY : Special::ThreadX;
  uint32_t& length = block.z > 1 ? block.z : block.y > 1 ? block.y : block.x;
  if (length % copies != 0) return std::nullopt;
  length /= copies;
  return block.count() % kWarpSize == 0 ? std::optional(Cut{axis, length, block}) : std::nullopt;
}

/// Blocks that the copies run apart: the branch that ends `first`, and all before `end`. Control enters only through
/// that branch and leaves only for `end`.
struct Region {
  BlockId first, end;
};

/// The smallest around a block's branch. An Exit counts as a jump beyond the last block.
Region regionAround(const Function& function, BlockId block) {
  const auto count = static_cast<BlockId>(function.blocks.size());
  Region region{block, block + 1};
  for (Region before{}; before.first != region.first || before.end != region.end;) {
    before = region;
    for (BlockId source = 0; source < count; ++source) {
      const Inst& branch = function.blocks[source].terminator();
      const bool within = source >= region.first && source < region.end;
      if (within && branch.op == Op::Exit) region.end = count;
      for (const BlockId target : branch.blocks) {
        if (within) {
          region = {std::min(region.first, target - 1), std::max(region.end, target)};
        } else if (target > region.first && target < region.end) {
          region = {std::min(region.first, source), std::max(region.end, source + 1)};
        }
      }
    }
  }
  return region;
}

bool isForEachCopy(const Inst& inst, const std::vector<bool>& own) {
  const auto isOwn = [&](Value value) { return own[value]; };
  return inst.op == Op::Atomic || inst.op == Op::CompareExchange || inst.space == Space::Local ||
         std::ranges::any_of(inst.args, isOwn) || std::ranges::any_of(inst.results, isOwn);
}

/// Which values are each copy's own, and which branches the copies take apart.
class Ownership {
 public:
  Ownership(const Function& function, Special axis)
      : own(function.values.size()), inside_(function.blocks.size()), branchesApart_(inside_), axis_(axis) {
    while (std::exchange(changed_, false)) {
      for (BlockId block = 0; block < function.blocks.size(); ++block) visit(function, block);
    }
  }

  std::vector<bool> own;

  bool runsApart(BlockId block) const { return inside_[block]; }

  /// Those that lie in no other.
  std::vector<Region> regions() const {
    std::vector<Region> found;
    for (BlockId block = 0; block < branchesApart_.size(); ++block) {
      if (inside_[block]) ++found.back().end;
      if (!inside_[block] && branchesApart_[block]) found.push_back({block, block + 1});
    }
    return found;
  }

 private:
  void visit(const Function& function, BlockId block) {
    for (const Inst& inst : function.blocks[block].insts) {
      if (!inside_[block] && !differs(inst)) continue;
      for (const Value result : inst.results) {
        changed_ |= !own[result];
        own[result] = true;
      }
      if (inst.op != Op::Branch || branchesApart_[block]) continue;
      const Region region = regionAround(function, block);
      std::fill(branchesApart_.begin() + region.first, branchesApart_.begin() + region.end, true);
      std::fill(inside_.begin() + region.first + 1, inside_.begin() + region.end, true);
      changed_ = true;
    }
  }

  bool differs(const Inst& inst) const {
    const auto which = inst.immAs<Special>();
    if (inst.op == Op::Special) return which == axis_ || which == Special::Warp;
    if (inst.op == Op::AllLanes && inst.imm == kOfAllCopies) return false;
    if (inst.op == Op::Phi && std::ranges::any_of(inst.blocks, [&](BlockId from) { return branchesApart_[from]; }))
      return true;
    return isForEachCopy(inst, own);
  }

  std::vector<bool> inside_, branchesApart_;
  const Special axis_;
  bool changed_ = true;
};

/// A *guard*, such as `if (y >= height) return;`, would have all the rest run apart. So the rest is there twice: for
/// when no lane of any copy leaves at the guard, and as it was. Gives false if the region starts with no guard.
bool splitAtGuard(Function& function, const Region& region) {
  const auto last = static_cast<BlockId>(function.blocks.size() - 1);
  const auto onlyExits = [&](BlockId block) { return function.blocks[block].insts[0].op == Op::Exit; };
  const Inst guard = function.blocks[region.first].terminator();
  const bool reachesEnd = region.end > last || (region.end == last && onlyExits(last));
  if (guard.op != Op::Branch || !reachesEnd || std::ranges::count_if(guard.blocks, onlyExits) != 1) return false;
  const BlockId original = function.addBlock();
  std::map<Value, Value> copies;
  const BlockId shift = copyLoop(function, region.first + 1, last, copies) - (region.first + 1);
  Builder(function, original).branch(guard.args[0], guard.blocks[0] + shift, guard.blocks[1] + shift);
  for (BlockId block = original + 1; block < function.blocks.size(); ++block) {
    for (Inst& inst : function.blocks[block].insts) std::ranges::replace(inst.blocks, region.first, original);
  }
  function.blocks[region.first].insts.pop_back();
  Builder b(function, region.first);
  const bool leavesIfTrue = onlyExits(guard.blocks[0]);
  const Value stays = leavesIfTrue ? b.invert(guard.args[0]) : guard.args[0];
  b.branch(b.emit(Op::AllLanes, {stays}, {.imm = kOfAllCopies}), guard.blocks[leavesIfTrue ? 1 : 0], original);
  return true;
}

class Interleaver {
 public:
  Interleaver(Function function, const Ownership& ownership, const Cut& cut, unsigned count)
      : source_(std::move(function)), cut_(cut), own_(ownership.own), copies_(count), regions_(ownership.regions()) {
    // A copy's Exit must not end the others.
    const BlockId end = source_.addBlock();
    Builder(source_, end).terminate(Op::Exit);
    for (BlockId block = 0; block < end; ++block) {
      if (Inst& last = source_.blocks[block].terminator(); last.op == Op::Exit) last = {{}, Op::Jump, {}, {}, {end}};
    }
    for (const Region& region : regions_) funnels_.push_back(funnel(region));
    own_.resize(source_.values.size(), true);
    for (std::vector<Value>& values : copies_) values.resize(own_.size(), kNone);
    result_ = source_;
    result_.blocks.assign(source_.blocks.size(), {});
  }

  Function run() {
    size_t next = 0;
    for (BlockId block = 0; block < source_.blocks.size() - funnels_.size(); ++block) {
      Builder b(result_, block);
      const std::vector<Inst>& insts = source_.blocks[block].insts;
      const bool parts = next < regions_.size() && regions_[next].first == block;
      for (size_t i = 0; i < insts.size() - (parts ? 1 : 0); ++i) emitTogether(b, insts[i]);
      if (!parts) continue;
      emitApart(b, regions_[next], funnels_[next]);
      block = regions_[next++].end - 1;
    }
    for (BlockId block = 0; block < result_.blocks.size(); ++block) {
      if (result_.blocks[block].insts.empty()) Builder(result_, block).terminate(Op::Exit);
    }
    return std::move(result_);
  }

 private:
  /// Gives the region one way out, whose phis choose what a copy takes along.
  BlockId funnel(const Region& region) {
    std::vector<BlockId> sources;
    for (BlockId block = region.first; block < region.end; ++block) {
      if (std::ranges::count(source_.blocks[block].successors(), region.end) != 0) sources.push_back(block);
    }
    return funnelEdges(source_, sources, region.end);
  }

  void emitTogether(Builder& b, const Inst& inst) {
    if (inst.op == Op::AllLanes && inst.imm == kOfAllCopies) {
      Value all = b.constant(Type::B1, 1);
      for (unsigned copy = 0; copy < copies_.size(); ++copy) all = b.emit(Op::And, {all, valueIn(copy, inst.args[0])});
      return b.append({{}, Op::AllLanes, {all}, inst.results});
    }
    if (!isForEachCopy(inst, own_)) return b.append(inst);
    for (unsigned copy = 0; copy < copies_.size(); ++copy) emitFor(copy, b, inst);
  }

  /// Each copy's funnel leads to the next copy's start, and the last one's to the funnel that the phis beyond name.
  void emitApart(Builder& before, const Region& region, BlockId funnel) {
    const BlockId length = region.end - region.first;
    BlockId from = before.block();
    for (unsigned copy = 0; copy < copies_.size(); ++copy) {
      const auto start = static_cast<BlockId>(result_.blocks.size());
      result_.blocks.resize(start + length + 1);
      Builder(result_, from).jump(start);
      const auto numberOf = [&](BlockId block) { return start + (block == funnel ? length : block - region.first); };
      const auto emit = [&](BlockId block, Inst inst) {
        for (BlockId& other : inst.blocks) other = numberOf(other);
        Builder b(result_, numberOf(block));
        emitFor(copy, b, std::move(inst));
      };
      emit(region.first, source_.blocks[region.first].terminator());
      for (BlockId block = region.first + 1; block < region.end; ++block) {
        for (const Inst& inst : source_.blocks[block].insts) emit(block, inst);
      }
      for (size_t i = 0; i < countPhis(source_.blocks[funnel]); ++i) emit(funnel, source_.blocks[funnel].insts[i]);
      from = numberOf(funnel);
    }
    Builder(result_, from).jump(funnel);
    Builder(result_, funnel).jump(region.end);
  }

  void emitFor(unsigned copy, Builder& b, Inst inst) {
    for (Value& arg : inst.args) arg = valueIn(copy, arg);
    for (Value& result : inst.results) result = valueIn(copy, result);
    const uint64_t threads = copy * cut_.part.count();
    const auto which = inst.immAs<Special>();
    if (inst.space == Space::Local) inst.args[0] = b.emitWith(Op::Add, inst.args[0], threads * source_.frameBytes);
    if (inst.op == Op::Special && (which == cut_.axis || which == Special::Warp)) {
      const Value distance = b.word(which == Special::Warp ? threads / kWarpSize : uint64_t{copy} * cut_.step);
      inst = {{}, Op::Add, {b.special(which), distance}, inst.results};
    }
    b.append(std::move(inst));
  }

  Value valueIn(unsigned copy, Value value) {
    if (!own_[value]) return value;
    Value& known = copies_[copy][value];
    return known == kNone ? known = result_.addValue(source_.typeOf(value)) : known;
  }

  Function source_, result_;
  const Cut cut_;
  std::vector<bool> own_;
  std::vector<std::vector<Value>> copies_;  ///< By copy and value.
  const std::vector<Region> regions_;
  std::vector<BlockId> funnels_;  ///< By region.
};

std::optional<Function> interleave(Function function, const Cut& cut, const Interleaving& wanted) {
  std::optional<Ownership> ownership(std::in_place, function, cut.axis);
  const std::vector<Region> regions = ownership->regions();
  const auto losesLoop = [&] { return wanted.loop != kNone && ownership->runsApart(wanted.loop); };
  if (!regions.empty() && (wanted.loop == kNone || losesLoop()) && splitAtGuard(function, regions.back()))
    ownership.emplace(function, cut.axis);
  if (losesLoop()) return std::nullopt;
  const auto isBarrier = [](const Inst& inst) { return inst.op == Op::Barrier; };
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    if (ownership->runsApart(block) && std::ranges::any_of(function.blocks[block].insts, isBarrier))
      return std::nullopt;
  }
  function = Interleaver(std::move(function), *ownership, cut, wanted.copies).run();
  simplify(function);
  structure(function);
  validate(function, "interleaving warps");
  return function;
}

}  // namespace

std::optional<Interleaved> interleaveWarps(const ir::Function& function, ir::Dim3 block, Interleaving wanted) {
  const auto forbids = [&](const Inst& inst) {
    const bool pointsToLocal = inst.space == Space::Local && inst.op != Op::Load && inst.op != Op::Store;
    return pointsToLocal || !suitsAnyWarp(function, inst);
  };
  if (wanted.copies == 1 || 2 * countInstructions(function) > kLongestInterleaved || anyInst(function, forbids))
    return std::nullopt;
  for (; wanted.copies > 1; wanted.copies /= 2) {
    const std::optional<Cut> cut = cutBlock(block, wanted.copies);
    if (!cut) continue;
    std::optional<Function> result = interleave(function, *cut, wanted);
    if (!result) break;
    if (countInstructions(*result) <= kLongestInterleaved)
      return Interleaved{std::move(*result), cut->part, wanted.copies};
  }
  return std::nullopt;
}

}  // namespace rewarp::codegen::cpu
