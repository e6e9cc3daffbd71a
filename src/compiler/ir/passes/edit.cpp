#include "compiler/ir/passes/edit.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/analysis/graph.h"

namespace rewarp::ir {

void rewriteInstructions(Function& function, const std::function<bool(Builder&, Inst&)>& rewrite) {
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    Builder builder(function, block);
    for (Inst& inst : std::exchange(function.blocks[block].insts, {})) {
      builder.at(inst.position);
      if (!rewrite(builder, inst)) builder.append(std::move(inst));
    }
  }
}

bool expandInstructions(Function& function, const std::function<Value(Builder&, const Inst&)>& expand) {
  std::vector<Value> replacement(function.values.size(), kNone);
  bool changed = false;
  rewriteInstructions(function, [&](Builder& builder, Inst& inst) {
    if (inst.results.size() != 1) return false;
    const bool replaced = (replacement[inst.results[0]] = expand(builder, inst)) != kNone;
    changed |= replaced;
    return replaced;
  });
  replaceUses(function, replacement);
  return changed;
}

void replaceUses(Function& function, const std::vector<Value>& replacement) {
  for (Block& block : function.blocks) {
    for (Inst& inst : block.insts) {
      for (Value& arg : inst.args) {
        while (arg < replacement.size() && replacement[arg] != kNone) arg = replacement[arg];
      }
    }
  }
}

void renumberBlocks(Function& function, const std::vector<BlockId>& order) {
  std::vector<BlockId> number(function.blocks.size(), kNone);
  std::vector<Block> blocks;
  for (BlockId block : order) {
    number[block] = static_cast<BlockId>(blocks.size());
    blocks.push_back(std::move(function.blocks[block]));
  }
  for (Block& block : blocks) {
    for (Inst& inst : block.insts) {
      for (size_t i = 0; i < inst.blocks.size(); ++i) {
        inst.blocks[i] = number[inst.blocks[i]];
        if (inst.blocks[i] == kNone) inst.args[i] = kNone;
      }
      if (inst.op != Op::Phi) continue;
      std::erase(inst.blocks, kNone);
      std::erase(inst.args, kNone);
    }
  }
  function.blocks = std::move(blocks);
}

void removeUnreachableBlocks(Function& function) {
  std::vector<BlockId> order = Graph(function).order();
  std::sort(order.begin(), order.end());
  if (order.size() != function.blocks.size()) renumberBlocks(function, order);
}

BlockId funnelEdges(Function& function, const std::vector<BlockId>& sources, BlockId target) {
  const BlockId funnel = function.addBlock();
  Builder builder(function, funnel);
  for (Inst& phi : function.blocks[target].insts) {
    if (phi.op != Op::Phi) break;
    Inst merged{{}, Op::Phi, {}, {function.addValue(function.typeOf(phi.results[0]))}, sources};
    for (BlockId source : sources) {
      const auto index = std::find(phi.blocks.begin(), phi.blocks.end(), source) - phi.blocks.begin();
      merged.args.push_back(phi.args[index]);
      phi.args.erase(phi.args.begin() + index);
      phi.blocks.erase(phi.blocks.begin() + index);
    }
    phi.blocks.push_back(funnel);
    phi.args.push_back(sources.size() == 1 ? merged.args[0] : merged.results[0]);
    if (sources.size() > 1) builder.append(std::move(merged));
  }
  for (BlockId source : sources) {
    std::vector<BlockId>& targets = function.blocks[source].terminator().blocks;
    std::replace(targets.begin(), targets.end(), target, funnel);
  }
  builder.jump(target);
  return funnel;
}

std::map<BlockId, BlockId> copyBlocks(Function& function, const std::vector<BlockId>& blocks,
                                      std::map<Value, Value>& values) {
  std::map<BlockId, BlockId> copies;
  for (const BlockId block : blocks) {
    copies[block] = function.addBlock();
    for (const Inst& inst : function.blocks[block].insts) {
      for (const Value result : inst.results) values[result] = function.addValue(function.typeOf(result));
    }
  }
  const auto rename = [](std::vector<uint32_t>& names, const std::map<uint32_t, uint32_t>& newNames) {
    for (uint32_t& name : names) name = newNames.contains(name) ? newNames.at(name) : name;
  };
  for (const auto& [block, copy] : copies) {
    function.blocks[copy] = function.blocks[block];
    for (Inst& inst : function.blocks[copy].insts) {
      rename(inst.args, values);
      rename(inst.results, values);
      rename(inst.blocks, copies);
    }
  }
  return copies;
}

void switchOnVar(Builder& builder, Var var, const std::vector<BlockId>& targets) {
  for (size_t i = 0; i + 1 < targets.size(); ++i) {
    const BlockId next = builder.function().addBlock();
    builder.branch(builder.emitWith(Op::Equal, builder.read(var), i), targets[i], next);
    builder.moveTo(next);
  }
  builder.jump(targets.back());
}

size_t countInstructions(const Function& function) {
  size_t count = 0;
  for (const Block& block : function.blocks) count += block.insts.size();
  return count;
}

size_t countPhis(const Block& block) {
  size_t count = 0;
  while (block.insts[count].op == Op::Phi) ++count;
  return count;
}

Value incoming(const Inst& phi, BlockId source) {
  return phi.args[std::find(phi.blocks.begin(), phi.blocks.end(), source) - phi.blocks.begin()];
}

}  // namespace rewarp::ir
