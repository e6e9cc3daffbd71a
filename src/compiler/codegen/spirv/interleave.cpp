#include "compiler/codegen/spirv/interleave.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/codegen/spirv/arithmetic.h"
#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/passes/edit.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::BlockId;
using ir::Builder;
using ir::Inst;
using ir::Op;
using ir::Term;
using ir::Value;

/// Writes the work of one of the blocks as straight code. It is given the instructions in an order in which they can
/// run.
class Strand {
 public:
  Strand(Term blockIndex, Term exists) : b_(blockIndex.builder()), blockIndex_(blockIndex) {
    reached_.emplace(0, exists);
  }

  void add(BlockId block, const Inst& inst) {
    const Term isReached = reached_.at(block);
    if (inst.op == Op::Jump) return addEdge(block, inst.blocks[0], isReached);
    if (inst.op == Op::Branch) {
      addEdge(block, inst.blocks[0], isReached & copyOf(inst.args[0]));
      return addEdge(block, inst.blocks[1], isReached & ~copyOf(inst.args[0]));
    }
    if (inst.op == Op::Exit) return;
    const std::vector<Value> results = inst.op == Op::Phi ? std::vector{choose(block, inst)} : repeat(inst, isReached);
    for (size_t i = 0; i < results.size(); ++i) copies_[inst.results[i]] = results[i];
  }

 private:
  Term copyOf(Value value) const { return {b_, copies_.contains(value) ? copies_.at(value) : value}; }

  void addEdge(BlockId from, BlockId to, Term isTaken) {
    const auto widen = [&](auto& conditions, const auto& key) {
      if (const auto [entry, isNew] = conditions.emplace(key, isTaken); !isNew) entry->second = entry->second | isTaken;
    };
    widen(taken_, std::pair(from, to));
    widen(reached_, to);
  }

  Value choose(BlockId block, const Inst& phi) const {
    Term chosen = copyOf(phi.args[0]);
    for (size_t i = 1; i < phi.args.size(); ++i)
      chosen = select(taken_.at({phi.blocks[i], block}), copyOf(phi.args[i]), chosen);
    return chosen.value();
  }

  std::vector<Value> repeat(const Inst& inst, Term isReached) const {
    if (inst.op == Op::Special && inst.immAs<ir::Special>() == ir::Special::BlockX) return {blockIndex_.value()};
    std::vector<Value> args;
    std::vector<ir::Type> types;
    for (const Value arg : inst.args) args.push_back(copyOf(arg).value());
    for (const Value result : inst.results) types.push_back(b_.typeOf(result));
    const bool readsArgument = inst.op == Op::Load && inst.space == ir::Space::Param && copyOf(args[0]).isConstant();
    if (has(inst.op, ir::kPure | ir::kInvariant) || readsArgument) return b_.emitMany(inst.op, args, types, inst);
    std::vector<ir::Variable> results;
    for (const ir::Type type : types) results.emplace_back(Term(b_, b_.constant(type, 0)));
    emitIf(isReached, [&] {
      const std::vector<Value> values = b_.emitMany(inst.op, args, types, inst);
      for (size_t i = 0; i < values.size(); ++i) results[i].set({b_, values[i]});
    });
    std::vector<Value> values;
    for (const ir::Variable& result : results) values.push_back(result.get().value());
    return values;
  }

  Builder& b_;
  const Term blockIndex_;
  std::map<Value, Value> copies_;
  std::map<BlockId, Term> reached_;
  std::map<std::pair<BlockId, BlockId>, Term> taken_;
};

}  // namespace

bool gainsFromInterleaving(const ir::Function& body) {
  constexpr size_t kMostInstructions = 150;
  const auto branches =
      std::ranges::count(body.blocks, Op::Branch, [](const ir::Block& block) { return block.terminator().op; });
  // Most kernels have one branch, at the end of the data. Another may keep operands from a division's slow way.
  if (branches > 1 && anyInst(body, hasRareCases)) return false;
  const auto cooperates = [](const Inst& inst) {
    return has(inst.op, ir::kBarrier | ir::kCollective) || inst.op == Op::ActiveMask || inst.op == Op::Trap ||
           inst.space == ir::Space::Shared;
  };
  return countInstructions(body) <= kMostInstructions && body.frameBytes == 0 && !anyInst(body, cooperates) &&
         ir::Loops(body, ir::Graph(body)).all().empty();
}

void interleaveBlocks(ir::Function& body, const LaunchTerm& blocks) {
  const std::vector<BlockId> order = ir::Graph(body).order();
  const std::vector<ir::Block> original = std::exchange(body.blocks, {});
  Builder b(body, body.addBlock());
  const Term first = Term(b, b.special(ir::Special::BlockX)) * kInterleavedBlocks;
  std::vector<Strand> strands;
  for (uint32_t i = 0; i < kInterleavedBlocks; ++i)
    strands.emplace_back(first + i, i == 0 ? Term(b, b.constant(ir::Type::B1, 1)) : first + i < blocks(b));
  for (const BlockId block : order) {
    for (const Inst& inst : original[block].insts) {
      for (Strand& strand : strands) strand.add(block, inst);
    }
  }
  b.terminate(Op::Exit);
}

}  // namespace rewarp::codegen::spirv
