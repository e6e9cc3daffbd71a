// Without a matrix unit, a lane multiplies two whole rows of A by two whole columns of B. PTX spreads each of those
// over four lanes, so gathering them takes a shuffle for each word: 32 for 32 dot products. Where a factor comes from
// shared memory, the lane instead loads its lines itself, 16 bytes at a time.
//
// A LoadMatrix that is still needed becomes plain loads, whose addresses are shuffled once and not in each turn of a
// loop.

#include "compiler/ir/fragments/reload.h"

#include <bit>

#include "compiler/ir/fragments/loads.h"
#include "compiler/ir/fragments/whole.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/expand.h"
#include "compiler/ir/passes/passes.h"

namespace rewarp::ir {
namespace {

using enum Bit;

/// The first `count` bits of a word's index in PTX, after those of `words`.
Layout withWordBits(Layout layout, size_t count) {
  for (size_t bit = 0; bit < count; ++bit) layout.words.push_back(static_cast<Bit>(static_cast<size_t>(R0) + bit));
  return layout;
}

class Reloader {
 public:
  Reloader(Draft& draft, const WarpAnalysis& warp, bool inLockStep)
      : draft_(draft), loader_(draft, warp, warp), inLockStep_(inLockStep) {}

  WholeFactors factorsOf(const Inst& inst) {
    const Product product = Product::of(inst);
    const auto words = [&](size_t first, size_t end) { return Fragment(&inst.args[first], &inst.args[end]); };
    const Layout rows{.lanes = {None, None, G0, G1, G2}, .words = {T0, T1}};
    const Layout columns{.lanes = {G1, G2, None, None, None}, .words = {T0, T1, G0}};
    return {
        .rows = linesOf(words(Product::kFirstOfA, product.firstOfB()), withWordBits(rows, product.panels)),
        .columns = linesOf(words(product.firstOfB(), product.firstOfC()), withWordBits(columns, product.panels - 1))};
  }

  Fragment wordsOf(const Inst& matrixLoad) {
    const Layout inPtx{.lanes = {T0, T1, G0, G1, G2}};
    return load(matrixLoad.results, withWordBits(inPtx, std::countr_zero(matrixLoad.results.size())));
  }

 private:
  /// Empty if shuffles are better, as they are than loading a transposed matrix element by element.
  Fragment linesOf(const Fragment& fragment, const Layout& layout) {
    const Inst* source = draft_.definitionOf(fragment[0]);
    if (source == nullptr) return {};
    const bool suits = source->op == Op::LoadMatrix ? !MatrixAccess::of(*source).transposed : inLockStep_;
    return suits ? load(fragment, layout) : Fragment();
  }

  /// Empty if it cannot be loaded.
  Fragment load(const Fragment& fragment, const Layout& layout) {
    const auto [entry, isNew] = loaded_.try_emplace({fragment, layout});
    if (isNew) entry->second = loader_.load(fragment, layout).value_or(Fragment());
    return entry->second;
  }

  Draft& draft_;
  FragmentLoader loader_;
  const bool inLockStep_;
  std::map<std::pair<Fragment, Layout>, Fragment> loaded_;
};

}  // namespace

void reloadFactors(Function& function, const Reloading& how) {
  // By the first result of the instruction.
  std::map<Value, WholeFactors> factors;
  std::map<Value, Fragment> matrices;
  const Graph graph(function);
  const WarpAnalysis warp(function, how.block);
  Draft draft(function, findWholeBlocks(function, graph, warp, how.block));
  Reloader reloader(draft, warp, how.inLockStep);
  for (const BlockId block : graph.order()) {
    for (const Inst& inst : function.blocks[block].insts) {
      if (how.expands(inst)) factors[inst.results[0]] = reloader.factorsOf(inst);
      if (inst.op == Op::LoadMatrix) matrices[inst.results[0]] = reloader.wordsOf(inst);
    }
  }
  draft.finish();
  expand(function, [&](Builder& b, const Inst& inst) -> Expansion {
    if (how.expands(inst)) return expandMma(b, inst, how.hasHalfDots, factors[inst.results[0]]);
    if (inst.op != Op::LoadMatrix || matrices[inst.results[0]].empty()) return {};
    return matrices[inst.results[0]];
  });
  removeDeadCode(function);
}

}  // namespace rewarp::ir
