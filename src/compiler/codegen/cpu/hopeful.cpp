#include "compiler/codegen/cpu/hopeful.h"

#include <utility>

#include "compiler/codegen/cpu/chapters.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op;

constexpr unsigned kFewestTested = 4;
/// In values. A longer kernel takes long enough to compile as it is.
constexpr size_t kLargestKernel = 1000;

bool isTested(const Emitter& e, const ir::Inst& access) {
  const ir::Shape &known = e.shape(access.args[0]), &predicted = e.plan.predicted[access.args[0]];
  if (access.space > ir::Space::Global || predicted.isVarying() || known.isUniform()) return false;
  return known.isVarying() || known.wrapFactor != 0 || !e.maskIsFull();
}

}  // namespace

size_t countHopeful(const Emitter& e, std::span<const ir::Inst> insts) {
  // A value in the frame might be overwritten before giving up.
  if (!e.plan.frame().runsInStrips() || e.plan.scalar() || e.plan.function.values.size() > kLargestKernel) return 0;
  size_t count = 0, tested = 0;
  for (size_t i = 0; i < insts.size(); ++i) {
    const ir::Inst& inst = insts[i];
    if (ir::has(inst.op, ir::kPure)) continue;
    if ((inst.op != Op::Load && inst.op != Op::Store) || inst.order != ir::Order::Weak) break;
    if (isTested(e, inst)) {
      ++tested;
      count = i + 1;
    }
    if (inst.op == Op::Store) break;
  }
  return tested >= kFewestTested ? count : 0;
}

void emitHopefully(Emitter& e, std::span<const ir::Inst> insts) {
  llvm::Builder& b = e.b;
  const llvm::Block ordinary = b.addBlock(), next = b.addBlock();
  const auto emit = [&] {
    emitStraight(e, insts);
    std::map<ir::Value, Parts> results;
    for (const ir::Inst& inst : insts) {
      for (const ir::Value result : inst.results) {
        if (!e.shape(result).base) results[result] = e.parts(result);
      }
    }
    b.jump(next);
    return std::pair(std::move(results), b.block());
  };
  const llvm::Value mask = std::exchange(e.mask, llvm::i32(ir::kFullMask));
  e.givingUp = ordinary;
  e.hopeFor(b.compare("eq", mask, ir::kFullMask));
  auto [results, hopefulEnd] = emit();
  e.givingUp.reset();
  e.mask = mask;
  b.moveTo(ordinary);
  const auto [others, ordinaryEnd] = emit();
  b.moveTo(next);
  for (auto& [value, parts] : results) {
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = b.phi({{parts[i], hopefulEnd}, {others.at(value)[i], ordinaryEnd}});
    e.define(value, parts);
  }
}

}  // namespace rewarp::codegen::cpu
