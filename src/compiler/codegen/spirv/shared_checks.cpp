#include "compiler/codegen/spirv/shared_checks.h"

#include <set>
#include <utility>

#include "compiler/codegen/spirv/grains.h"
#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/passes/edit.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::Inst;
using ir::Op;
using ir::Space;
using ir::Term;
using ir::Value;

constexpr ir::Attributes kOfFlag{.space = Space::Shared, .order = ir::Order::Relaxed};

bool rulesOut(const ir::Function& body, const Inst& inst) {
  if (inst.op == Op::Fence || inst.order > ir::Order::Relaxed) return true;
  if (!isAccess(inst) || inst.space != Space::Shared) return false;
  return inst.order != ir::Order::Weak ||
         body.typeOf(inst.op == Op::Store ? inst.args[1] : inst.results[0]) != ir::Type::B32;
}

/// A small integer looks like a subnormal, and would raise the flag for nothing.
bool mayTakeSingle(const Inst& inst, size_t operand) {
  if (inst.op == Op::Store) return operand != 0;
  return inst.op == Op::Phi || (has(inst.op, ir::kFloat) && inst.op != Op::SToFloat && inst.op != Op::UToFloat);
}

}  // namespace

bool gainsFromCheckedStores(const ir::Function& body) {
  const ir::Definitions definitions(body);
  std::set<Value> operands;
  size_t addedChecks = 0;
  for (const ir::Block& block : body.blocks) {
    for (const Inst& inst : block.insts) {
      if (rulesOut(body, inst)) return false;
      addedChecks += storesToShared(inst) ? inst.args.size() - 1 : showsStores(inst) ? 1 : 0;
      for (size_t i = 0; i < inst.args.size(); ++i) {
        const Inst* source = definitions.inst[inst.args[i]];
        if (source == nullptr || source->op != Op::Load || source->space != Space::Shared) continue;
        if (!mayTakeSingle(inst, i)) return false;
        if (inst.op == Op::Fma || inst.op == Op::FAdd || inst.op == Op::FMul) operands.insert(inst.args[i]);
      }
    }
  }
  return operands.size() > 2 * addedChecks;
}

void checkStores(ir::Function& body, uint32_t flagAddress, const LaunchTerm& zero) {
  bool isFirst = true;
  expand(body, [&](ir::Builder& b, const Inst& inst) {
    const auto setFlag = [&](uint64_t value) { b.emit(Op::Store, {b.word(flagAddress), b.word(value)}, kOfFlag); };
    if (std::exchange(isFirst, false)) {
      setFlag(0);
      b.emit(Op::Barrier, {b.word(0), b.word(0)}, {.space = Space::Shared});
    }
    if (!storesToShared(inst)) return ir::Expansion();
    emitIf(mayBeFinerThan(kGrainOfFactors, std::span(inst.args).subspan(1), zero(b)), [&] { setFlag(1); });
    return ir::Expansion();
  });
}

Term isFlagRaised(ir::Builder& b, uint32_t flagAddress) {
  return Term(b, b.emitAs(ir::Type::B32, Op::Load, {b.word(flagAddress)}, kOfFlag)) != 0;
}

}  // namespace rewarp::codegen::spirv
