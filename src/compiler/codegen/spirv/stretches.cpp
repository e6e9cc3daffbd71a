#include "compiler/codegen/spirv/stretches.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/expand.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::BlockId;
using ir::Inst;
using ir::Op;
using ir::Value;

/// What a stretch takes from outside stays in registers until its end, for the second run.
constexpr size_t kMostInputs = 40;

bool isRepeatable(const Inst& inst) {
  return has(inst.op, ir::kPure | ir::kInvariant) || (inst.op == Op::Load && inst.order == ir::Order::Weak) ||
         inst.op == Op::Phi || inst.op == Op::Jump || inst.op == Op::Branch;
}

/// The values of a stretch, while it grows by one instruction after another.
class Members {
 public:
  explicit Members(const ir::Function& body) : body_(body) {}

  void add(const Inst& inst, bool mayBeWrong) {
    // A loop's phi names values that come later.
    for (const Value arg : inst.args) {
      if (!body_.isConstant(arg) && !own_.contains(arg)) inputs_.insert(arg);
    }
    for (const Value result : inst.results) {
      own_.insert(result);
      inputs_.erase(result);
    }
    if (mayBeWrong || takesGuess(inst)) guesses_.insert(inst.results.begin(), inst.results.end());
  }

  void clear() { own_ = inputs_ = guesses_ = {}; }

  bool takesGuess(const Inst& inst) const {
    return std::ranges::any_of(inst.args, [&](Value arg) { return guesses_.contains(arg); });
  }
  bool isFull() const { return inputs_.size() >= kMostInputs; }

 private:
  const ir::Function& body_;
  std::set<Value> own_, inputs_, guesses_;
};

/// Afterwards phis, branches and what cannot be repeated stand in blocks apart from the rest, and each block of the
/// rest can be a stretch by itself. The blocks keep their order.
void cutBlocks(ir::Function& body, const InstTest& mayBeWrong) {
  std::vector<BlockId> order;
  Members members(body);
  bool lastStandsApart = false;
  ir::expand(body, [&](ir::Builder& b, const Inst& inst) {
    if (order.empty() || order.back() != b.block()) {
      order.push_back(b.block());
      members.clear();
      lastStandsApart = false;
    }
    const bool standsApart = !isRepeatable(inst) || inst.op == Op::Branch;
    const bool overflows = members.isFull() || (inst.op == Op::Load && members.takesGuess(inst));
    if (inst.op != Op::Phi && (standsApart || lastStandsApart || overflows)) {
      b.jump(order.emplace_back(body.addBlock()));
      b.moveTo(order.back());
      members.clear();
    }
    members.add(inst, mayBeWrong(inst));
    lastStandsApart = standsApart || inst.op == Op::Phi;
    return ir::Expansion();
  });
  renumberBlocks(body, order);
}

/// Which values are computed from an instruction that may be wrong, in whatever stretch.
std::vector<bool> findDependents(const ir::Function& body, const InstTest& mayBeWrong) {
  std::vector<bool> depends(body.values.size());
  for (bool changed = true; std::exchange(changed, false);) {
    for (const ir::Block& block : body.blocks) {
      for (const Inst& inst : block.insts) {
        if (inst.results.empty() || depends[inst.results[0]]) continue;
        if (!mayBeWrong(inst) && std::ranges::none_of(inst.args, [&](Value arg) { return depends[arg]; })) continue;
        for (const Value result : inst.results) depends[result] = true;
        changed = true;
      }
    }
  }
  return depends;
}

class Finder {
 public:
  Finder(const ir::Function& body, const InstTest& needsStretch, const InstTest& mayBeWrong)
      : body_(body),
        needsStretch_(needsStretch),
        mayBeWrong_(mayBeWrong),
        graph_(body),
        dependents_(findDependents(body, mayBeWrong)) {}

  /// The longest stretch from `first`, less the blocks at its end that have no guesses. None if a later start serves.
  std::optional<Stretch> from(BlockId first) const {
    if (countPhis(body_.blocks[first]) != 0) return std::nullopt;
    std::optional<Stretch> found;
    Growth growth{.stretch = {.first = first}, .members = Members(body_)};
    for (BlockId block = first; block < body_.blocks.size() && add(growth, block); ++block) {
      if (growth.targets.size() != 1 || growth.lastSource > block) continue;
      const BlockId next = *growth.targets.begin();
      if (!growth.isNeeded && !isHeader(next)) break;
      if (!growth.isNeeded || !std::exchange(growth.hasNewGuesses, false)) continue;
      found = growth.stretch;
      found->last = block;
      found->next = next;
    }
    return found;
  }

 private:
  struct Growth {
    Stretch stretch;
    Members members;
    std::set<BlockId> targets;  ///< Of the edges that leave it so far.
    BlockId lastSource = 0;     ///< Of the edges into it, other than to its first block.
    /// The last block that must not run on a wrong path: one with a load, or the end of a loop with no escape.
    BlockId lastFragile = 0;
    bool mayHaveStrayed = false;  ///< A guess has decided a branch.
    bool isNeeded = false, hasNewGuesses = false;
  };

  bool isHeader(BlockId block) const {
    return std::ranges::any_of(graph_.predecessors(block), [&](BlockId source) { return source >= block; });
  }

  /// False if the stretch must end before this block.
  bool add(Growth& growth, BlockId block) const {
    const BlockId first = growth.stretch.first;
    for (const BlockId source : graph_.predecessors(block)) {
      if (block == first) break;
      if (source < first || growth.members.isFull()) return false;
      growth.lastSource = std::max(growth.lastSource, source);
    }
    for (const Inst& inst : body_.blocks[block].insts) {
      if (!isRepeatable(inst)) return false;
      const bool takesGuess = growth.members.takesGuess(inst);
      if (inst.op == Op::Load && !body_.isConstant(inst.args[0])) {
        if (takesGuess || growth.mayHaveStrayed) return false;
        growth.lastFragile = block;
      }
      const bool carriesGuess = inst.op == Op::Phi && isHeader(block) && dependents_[inst.results[0]];
      growth.members.add(inst, carriesGuess || mayBeWrong_(inst));
      growth.mayHaveStrayed |= inst.op == Op::Branch && takesGuess;
      growth.isNeeded |= needsStretch_(inst);
      growth.hasNewGuesses |= mayBeWrong_(inst);
    }
    if (block != first) growth.targets.erase(block);
    for (const BlockId target : body_.blocks[block].successors()) {
      if (target <= first || target > block) {
        growth.targets.insert(target);
      } else if (!closeLoop(growth, target, block)) {
        return false;
      }
    }
    return true;
  }

  bool closeLoop(Growth& growth, BlockId header, BlockId latch) const {
    growth.stretch.hasLoops = true;
    if (!growth.mayHaveStrayed) {
      growth.lastFragile = latch;
      return true;
    }
    if (growth.lastFragile >= header) return false;
    for (BlockId block = latch; block >= header; block = graph_.dominator(block)) {
      const std::vector<BlockId>& targets = body_.blocks[block].successors();
      for (size_t side = 0; side < targets.size(); ++side) {
        if (targets[side] >= header && targets[side] <= latch) continue;
        growth.stretch.escapes.push_back({.block = block, .side = side});
        return true;
      }
    }
    return false;
  }

  const ir::Function& body_;
  const InstTest &needsStretch_, &mayBeWrong_;
  const ir::Graph graph_;
  const std::vector<bool> dependents_;
};

}  // namespace

std::vector<Stretch> findStretches(ir::Function& body, const InstTest& needsStretch, const InstTest& mayBeWrong) {
  cutBlocks(body, mayBeWrong);
  const Finder finder(body, needsStretch, mayBeWrong);
  std::vector<Stretch> stretches;
  for (BlockId block = 0; block < body.blocks.size(); ++block) {
    if (std::optional<Stretch> stretch = finder.from(block)) block = stretches.emplace_back(std::move(*stretch)).last;
  }
  return stretches;
}

}  // namespace rewarp::codegen::spirv
