// Assumes SSA. Guarantees that every block is reachable, that no Branch has a constant condition or twice the same
// target, and that values are numbered densely.

#include <algorithm>
#include <utility>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/fold.h"
#include "compiler/ir/passes/passes.h"

namespace rewarp::ir {
namespace {

constexpr int kMaxRounds = 8;

bool hasEffect(const Inst& inst) { return has(inst.op, kOrdered | kTerminator) || inst.order != Order::Weak; }

void removePhiOperands(Block& block, BlockId source) {
  for (Inst& phi : block.insts) {
    if (phi.op != Op::Phi) break;
    const auto index = std::find(phi.blocks.begin(), phi.blocks.end(), source) - phi.blocks.begin();
    phi.args.erase(phi.args.begin() + index);
    phi.blocks.erase(phi.blocks.begin() + index);
  }
}

/// Skips blocks that only jump on, where no phi tells the paths apart.
BlockId finalTarget(const Function& function, BlockId target) {
  for (int hops = 0; hops < kMaxRounds; ++hops) {
    const Inst& first = function.blocks[target].insts[0];
    if (first.op != Op::Jump || countPhis(function.blocks[first.blocks[0]]) > 0) break;
    target = first.blocks[0];
  }
  return target;
}

bool foldBranches(Function& function) {
  bool changed = false;
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    Inst& branch = function.blocks[block].terminator();
    for (BlockId& target : branch.blocks) {
      const BlockId direct = finalTarget(function, target);
      changed |= std::exchange(target, direct) != direct;
    }
    if (branch.op != Op::Branch) continue;
    const bool same = branch.blocks[0] == branch.blocks[1];
    if (!same && !function.isConstant(branch.args[0])) continue;
    const size_t taken = same || function.bitsOfConstant(branch.args[0]) != 0 ? 0 : 1;
    if (!same) removePhiOperands(function.blocks[branch.blocks[1 - taken]], block);
    branch = {{}, Op::Jump, {}, {}, {branch.blocks[taken]}};
    changed = true;
  }
  removeUnreachableBlocks(function);
  return changed;
}

void mergeBlocks(Function& function) {
  const Graph graph(function);
  std::vector<BlockId> kept;
  for (BlockId block : graph.order()) {
    std::vector<Inst>& insts = function.blocks[block].insts;
    if (insts.empty()) continue;
    kept.push_back(block);
    while (insts.back().op == Op::Jump) {
      const BlockId next = insts.back().blocks[0];
      if (graph.predecessors(next).size() > 1 || countPhis(function.blocks[next]) > 0) break;
      insts.pop_back();
      for (Inst& inst : std::exchange(function.blocks[next].insts, {})) insts.push_back(std::move(inst));
      for (BlockId target : insts.back().blocks) {
        for (Inst& phi : function.blocks[target].insts) {
          if (phi.op != Op::Phi) break;
          std::replace(phi.blocks.begin(), phi.blocks.end(), next, block);
        }
      }
    }
  }
  renumberBlocks(function, kept);
}

void renumberValues(Function& function) {
  std::vector<Value> number(function.values.size(), kNone);
  std::vector<ValueInfo> values;
  const auto renumber = [&](Value& value) {
    if (number[value] == kNone) {
      number[value] = static_cast<Value>(values.size());
      values.push_back(function.values[value]);
    }
    value = number[value];
  };
  for (Value& parameter : function.parameters) renumber(parameter);
  for (Block& block : function.blocks) {
    for (Inst& inst : block.insts) {
      for (Value& arg : inst.args) renumber(arg);
      for (Value& result : inst.results) renumber(result);
    }
  }
  function.values = std::move(values);
}

}  // namespace

void removeDeadCode(Function& function) {
  const Definitions definitions(function);
  std::vector<bool> used(function.values.size());
  std::vector<const Inst*> work;
  for (const Block& block : function.blocks) {
    for (const Inst& inst : block.insts) {
      if (hasEffect(inst)) work.push_back(&inst);
    }
  }
  while (!work.empty()) {
    const Inst* inst = work.back();
    work.pop_back();
    for (Value arg : inst->args) {
      if (!used[arg] && definitions.inst[arg] != nullptr) work.push_back(definitions.inst[arg]);
      used[arg] = true;
    }
  }
  for (Block& block : function.blocks) {
    std::erase_if(block.insts, [&](const Inst& inst) {
      return !hasEffect(inst) &&
             std::none_of(inst.results.begin(), inst.results.end(), [&](Value v) { return used[v]; });
    });
  }
}

void simplify(Function& function) {
  removeUnreachableBlocks(function);
  removeDeadCode(function);
  bool changed = true;
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    changed = foldValues(function);
    removeDeadCode(function);
    changed |= foldBranches(function);
    mergeBlocks(function);
  }
  renumberValues(function);
}

}  // namespace rewarp::ir
