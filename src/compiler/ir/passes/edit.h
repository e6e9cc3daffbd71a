#pragma once

#include <functional>
#include <map>
#include <vector>

#include "compiler/ir/builder.h"

/// Changes to a function that several passes make.
namespace rewarp::ir {

/// Whether it loads, stores or updates memory at each lane's own address.
inline bool isAccess(const Inst& inst) {
  return inst.op == Op::Load || inst.op == Op::Store || inst.op == Op::Atomic || inst.op == Op::CompareExchange;
}

/// Rebuilds every block. `rewrite` appends what replaces an instruction and returns true, or returns false to keep it.
/// It may not add blocks.
void rewriteInstructions(Function& function, const std::function<bool(Builder&, Inst&)>& rewrite);

/// As above, for instructions with one result: `expand` returns the value that replaces it, or kNone to keep it.
/// Says whether any was replaced.
bool expandInstructions(Function& function, const std::function<Value(Builder&, const Inst&)>& expand);

/// Uses of each value v become uses of `replacement[v]`, unless that is kNone or beyond the end. Chains are followed.
void replaceUses(Function& function, const std::vector<Value>& replacement);

/// Keeps the given blocks, in that order, and drops phi operands that came from the others.
void renumberBlocks(Function& function, const std::vector<BlockId>& order);
void removeUnreachableBlocks(Function& function);

/// Routes the edges from `sources` to `target` through one new block, which it returns.
BlockId funnelEdges(Function& function, const std::vector<BlockId>& sources, BlockId target);

/// Appends a copy of each block, in their order, and gives the copies by their originals. Edges among the blocks lead
/// to the copies; nothing else does yet, and the phis beyond are left alone. `values` gains the copy of each result,
/// and what it holds already replaces values from outside.
std::map<BlockId, BlockId> copyBlocks(Function& function, const std::vector<BlockId>& blocks,
                                      std::map<Value, Value>& values);

/// Ends the builder's block by going to `targets[var]`.
void switchOnVar(Builder& builder, Var var, const std::vector<BlockId>& targets);

template <class Predicate>
bool anyInst(const Function& body, Predicate predicate) {
  for (const Block& block : body.blocks) {
    for (const Inst& inst : block.insts) {
      if (predicate(inst)) return true;
    }
  }
  return false;
}

size_t countInstructions(const Function& function);
size_t countPhis(const Block& block);

/// The operand of a phi that arrives from `source`.
Value incoming(const Inst& phi, BlockId source);

}  // namespace rewarp::ir
