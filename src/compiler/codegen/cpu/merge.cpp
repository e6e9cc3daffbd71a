#include "compiler/codegen/cpu/merge.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/codegen/cpu/loops.h"
#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/analysis/warp.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

/// In instructions: with the loops around barriers unrolled, and at the end.
constexpr size_t kLongestUnrolled = 1000, kLongestMerged = 3000;
constexpr size_t kFewestBarriers = 4, kMostPeeled = 32;

bool isBarrier(const Inst& inst) { return inst.op == Op::Barrier; }

/// Whether the loop's exits depend on nothing but constants and its own counters.
bool isCounted(const Function& function, const Loop& loop) {
  const Definitions definitions(function);
  const auto inside = [&](BlockId block) { return block >= loop.header && block <= loop.latches[0]; };
  std::vector<Value> work;
  for (BlockId block = loop.header; inside(block); ++block) {
    const Inst& end = function.blocks[block].terminator();
    if (!std::ranges::all_of(end.blocks, inside)) work.push_back(end.args[0]);
  }
  for (std::set<Value> seen; !work.empty();) {
    const Value value = work.back();
    work.pop_back();
    const Inst* inst = definitions.inst[value];
    if (inst == nullptr || !seen.insert(value).second) continue;
    if (!has(inst->op, kPure) && (inst->op != Op::Phi || definitions.block[value] != loop.header)) return false;
    work.insert(work.end(), inst->args.begin(), inst->args.end());
  }
  return true;
}

/// Puts a copy of the loop's first iteration before it.
void peel(Function& function, const Loop& loop, BlockId entry) {
  const BlockId header = loop.header, latch = loop.latches[0];
  std::map<Value, Value> copies;
  const BlockId first = copyLoop(function, header, latch, copies), last = first + latch - header;
  std::ranges::replace(function.blocks[entry].terminator().blocks, header, first);
  function.blocks[last].terminator().blocks = {header};
  for (size_t i = 0; i < countPhis(function.blocks[header]); ++i) {
    Inst& original = function.blocks[header].insts[i];
    Inst& copy = function.blocks[first].insts[i];
    const auto fromEntry = std::ranges::find(original.blocks, entry) - original.blocks.begin();
    const Value start = std::exchange(original.args[fromEntry], incoming(copy, last));
    original.blocks[fromEntry] = last;
    copy.args = {start};
    copy.blocks = {entry};
  }
}

/// Gives false if a barrier is left in a loop.
bool unrollAroundBarriers(Function& function) {
  for (size_t peeled = 0; peeled <= kMostPeeled && countInstructions(function) <= kLongestUnrolled; ++peeled) {
    const Graph graph(function);
    const Loops loops(function, graph);
    uint32_t innermost = kNone;
    for (BlockId block = 0; block < function.blocks.size(); ++block) {
      if (std::ranges::any_of(function.blocks[block].insts, isBarrier))
        innermost = std::min(innermost, loops.around(block));
    }
    if (innermost == kNone) return true;
    const Loop& loop = loops.all()[innermost];
    const std::vector<BlockId>& sources = graph.predecessors(loop.header);
    if (sources.size() != 2 || !isCounted(function, loop)) return false;
    peel(function, loop, sources[0]);
    simplify(function);
    structure(function);
  }
  return false;
}

struct Place {
  BlockId block = 0;
  size_t index = 0;
};

/// Nothing if some thread may exit before a barrier, or go past it.
std::vector<Place> findBarriers(const Function& function) {
  std::vector<Place> barriers;
  BlockId farthest = 0;
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    const std::vector<Inst>& insts = function.blocks[block].insts;
    for (size_t index = 0; index < insts.size(); ++index) {
      if (!isBarrier(insts[index])) continue;
      if (farthest > block) return {};
      barriers.push_back({block, index});
    }
    if (insts.back().op == Op::Exit) farthest = kNone;
    for (const BlockId target : insts.back().blocks) farthest = std::max(farthest, target);
  }
  return barriers;
}

class Merger {
 public:
  Merger(const Function& function, Dim3 block)
      : function_(function),
        size_(block),
        merged_{.name = function.name, .values = function.values},
        copies_(block.count() / kWarpSize, std::vector<Value>(function.values.size(), kNone)) {}

  Function run(std::vector<Place> ends) {
    ends.push_back({static_cast<BlockId>(function_.blocks.size() - 1), function_.blocks.back().insts.size()});
    merged_.addBlock();
    Place start;
    for (const Place& end : ends) {
      for (warp_ = 0; warp_ < copies_.size(); ++warp_) copyStep(start, end);
      start = {end.block, end.index + 1};
    }
    Builder(merged_, merged_.blocks.size() - 1).terminate(Op::Exit);
    return std::move(merged_);
  }

 private:
  /// Starts in the last block so far, and leaves a new one open. A warp's exit leads there too.
  void copyStep(const Place& start, const Place& end) {
    const auto shift = static_cast<BlockId>(merged_.blocks.size() - 1 - start.block);
    const BlockId after = shift + end.block + 1;
    merged_.blocks.resize(after + 1);
    for (BlockId block = start.block; block <= end.block; ++block) {
      Builder b(merged_, shift + block);
      const std::vector<Inst>& insts = function_.blocks[block].insts;
      const size_t last = block == end.block ? end.index : insts.size();
      for (size_t index = block == start.block ? start.index : 0; index < last; ++index) {
        Inst inst = insts[index];
        for (Value& arg : inst.args) arg = copyOf(arg);
        for (Value& result : inst.results) result = copyOf(result);
        for (BlockId& other : inst.blocks) other += shift;
        inst.op == Op::Exit ? b.jump(after) : append(b, std::move(inst));
      }
      if (last < insts.size()) b.jump(after);
    }
    // It costs nothing, and the vectoriser must then prove that all lanes are together here.
    Builder joined(merged_, after);
    joined.emit(Op::WarpSync, {joined.word(kFullMask)});
  }

  Value copyOf(Value value) {
    if (function_.isConstant(value)) return value;
    Value& copy = copies_[warp_][value];
    return copy == kNone ? copy = merged_.addValue(function_.typeOf(value)) : copy;
  }

  void append(Builder& b, Inst inst) const {
    const auto which = inst.immAs<Special>();
    if (inst.op != Op::Special || (which > Special::ThreadZ && which != Special::Warp))
      return b.append(std::move(inst));
    const Value thread = b.emitWith(Op::Add, b.special(Special::Lane), kWarpSize * warp_);
    const auto digit = [&](uint32_t step, uint32_t count) {
      b.append({{}, Op::RemU, {b.emitWith(Op::DivU, thread, step), b.word(count)}, inst.results});
    };
    switch (which) {
      case Special::ThreadX: return digit(1, size_.x);
      case Special::ThreadY: return digit(size_.x, size_.y);
      case Special::ThreadZ: return digit(size_.x * size_.y, size_.z);
      default: return digit(kWarpSize, copies_.size());
    }
  }

  const Function& function_;
  const Dim3 size_;
  Function merged_;
  std::vector<std::vector<Value>> copies_;  ///< By warp and value.
  size_t warp_ = 0;
};

/// Makes constants of the conditions that are the same in all lanes of their copy.
void foldKnownValues(Function& function) {
  const Function before = function;
  const WarpAnalysis warp(before, {Dim3{kWarpSize}});
  expandInstructions(function, [&](Builder& b, const Inst& inst) {
    const Shape& shape = warp.shape(inst.results[0]);
    const bool isConstant = has(inst.op, kPure) && shape.base && !shape.hasOffsets();
    return isConstant ? b.constantLike(inst.results[0], *shape.base) : kNone;
  });
}

}  // namespace

bool suitsAnyWarp(const ir::Function& function, const ir::Inst& inst) {
  const auto isZero = [&](Value value) { return function.isConstant(value) && function.bitsOfConstant(value) == 0; };
  switch (inst.op) {
    case Op::Barrier: return std::ranges::all_of(inst.args, isZero);
    case Op::Load:
    case Op::Store:
    case Op::Atomic:
    case Op::CompareExchange:
    case Op::Fence:
    case Op::AnyLane:
    case Op::AllLanes:
    case Op::Phi: return true;
    default: return has(inst.op, kPure | kInvariant | kCollective | kTerminator);
  }
}

std::optional<ir::Function> mergeWarps(const ir::Function& function, ir::Dim3 block) {
  const bool suits = block.count() % kWarpSize == 0 && function.frameBytes == 0 && anyInst(function, isBarrier) &&
                     !anyInst(function, [&](const Inst& inst) { return !suitsAnyWarp(function, inst); });
  if (!suits || countInstructions(function) > kLongestUnrolled) return std::nullopt;
  Function unrolled = function;
  if (!unrollAroundBarriers(unrolled)) return std::nullopt;
  const std::vector<Place> barriers = findBarriers(unrolled);
  if (barriers.size() < kFewestBarriers) return std::nullopt;
  Function merged = Merger(unrolled, block).run(barriers);
  simplify(merged);
  structure(merged);
  foldKnownValues(merged);
  simplify(merged);
  structure(merged);
  return countInstructions(merged) <= kLongestMerged ? std::optional(std::move(merged)) : std::nullopt;
}

}  // namespace rewarp::codegen::cpu
