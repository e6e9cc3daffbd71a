#include "compiler/ir/analysis/liveness.h"

#include <algorithm>

namespace rewarp::ir {
namespace {

struct Use {
  Value value;
  BlockId block;
  bool atEnd;
};

// Values are handled in increasing order, so a set already holds one exactly if it is the last element.
bool append(std::vector<Value>& set, Value value) {
  if (!set.empty() && set.back() == value) return false;
  set.push_back(value);
  return true;
}

}  // namespace

Liveness::Liveness(const Function& function, const Graph& graph)
    : function_(function), in_(function.blocks.size()), out_(function.blocks.size()) {
  const Definitions definitions(function);
  std::vector<Use> uses;
  for (BlockId block : graph.order()) {
    for (const Inst& inst : function.blocks[block].insts) {
      for (size_t i = 0; i < inst.args.size(); ++i) {
        const Value arg = inst.args[i];
        if (function.isConstant(arg)) continue;
        if (inst.op == Op::Phi) {
          uses.push_back({arg, inst.blocks[i], true});
        } else if (definitions.block[arg] != block) {
          uses.push_back({arg, block, false});
        }
      }
    }
  }
  std::sort(uses.begin(), uses.end(), [](const Use& a, const Use& b) { return a.value < b.value; });
  std::vector<BlockId> work;
  for (const Use& use : uses) {
    if (use.atEnd) append(out_[use.block], use.value);
    work.push_back(use.block);
    while (!work.empty()) {
      const BlockId block = work.back();
      work.pop_back();
      if (block == definitions.block[use.value] || !append(in_[block], use.value)) continue;
      for (BlockId source : graph.predecessors(block)) {
        if (append(out_[source], use.value)) work.push_back(source);
      }
    }
  }
}

std::vector<Value> Liveness::liveBefore(BlockId block, size_t index) const {
  const std::vector<Inst>& insts = function_.blocks[block].insts;
  std::vector<Value> live = out_[block];
  std::vector<bool> excluded(function_.values.size());
  for (size_t i = index; i < insts.size(); ++i) {
    live.insert(live.end(), insts[i].args.begin(), insts[i].args.end());
    for (Value result : insts[i].results) excluded[result] = true;
  }
  std::erase_if(live, [&](Value value) {
    const bool drop = excluded[value] || function_.isConstant(value);
    excluded[value] = true;
    return drop;
  });
  std::sort(live.begin(), live.end());
  return live;
}

}  // namespace rewarp::ir
