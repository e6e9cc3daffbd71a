#include "compiler/ir/capabilities.h"

#include "compiler/ir/immediates.h"
#include "compiler/ir/passes/copies.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/expand.h"
#include "compiler/ir/passes/passes.h"

namespace rewarp::ir {
namespace {

Expansion expandIfMissing(Builder& b, const Inst& inst, const Capabilities& has) {
  const auto unless = [&](bool present, auto rule) { return present ? Expansion() : rule(b, inst); };
  switch (inst.op) {
    case Op::PairAdd:
    case Op::PairSub:
    case Op::PairMul:
    case Op::PairFma:
    case Op::PairMin:
    case Op::PairMax:
    case Op::PairFromSingles:
      return unless(inst.immAs<PairFormat>() == PairFormat::Halves ? has.halfPairs : has.bfloatPairs, expandPair);
    case Op::Mma:
      if (has.products == Products::None) return expandMma(b, inst, has.halfDots);
      return unless(has.products == Products::All || Product::of(inst).isPlain(), expandToPlainMma);
    case Op::DoubleProduct:
      return unless(has.doubleProducts && inst.rounding == Rounding::Nearest, expandDoubleProduct);
    case Op::LoadMatrix: return unless(has.matrixLoads, expandLoadMatrix);
    case Op::TransposeMatrix: return unless(has.matrixLoads, expandTransposeMatrix);
    case Op::StoreMatrix: return unless(has.matrixStores, expandStoreMatrix);
    case Op::Match: return unless(has.matchAndReduce, expandMatch);
    case Op::Reduce: return unless(has.matchAndReduce, expandReduce);
    case Op::ApproxTanh: return unless(has.tanh, expandTanh);
    case Op::Atomic: return unless(has.floatAtomics, expandFloatAtomic);
    default: return unless(has.directedRounding || !ir::has(inst.op, kFloat), expandDirectedRounding);
  }
}

}  // namespace

void expandMissing(Function& function, const Capabilities& capabilities) {
  bool changed = capabilities.copies != Copies::Native && anyInst(function, isAboutCopies);
  if (changed) expandCopies(function, capabilities.copies == Copies::Overlapped);
  expand(function, [&](Builder& b, const Inst& inst) {
    Expansion results = expandIfMissing(b, inst, capabilities);
    changed |= results.has_value();
    return results;
  });
  if (!changed) return;
  buildSsa(function);
  simplify(function);
}

void expandMissing(Kernel& kernel, const Capabilities& capabilities) {
  expandMissing(kernel.body, capabilities);
  for (Function& callee : kernel.callees) expandMissing(callee, capabilities);
}

}  // namespace rewarp::ir
