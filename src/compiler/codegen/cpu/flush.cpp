// Code built with fast maths flushes every operand and result of every operation, which takes several vector
// instructions each. Most operands are results that were flushed already.

#include <algorithm>
#include <utility>

#include "compiler/codegen/cpu/lower.h"
#include "compiler/ir/floats.h"
#include "compiler/ir/passes/edit.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

bool flushesSingles(const Function& function, const Inst& inst) {
  const bool arithmetic = (inst.op >= Op::FAdd && inst.op <= Op::FCompare) || inst.op == Op::ApproxRsqrt;
  return arithmetic && inst.flush && function.typeOf(inst.args[0]) == Type::B32;
}

bool isNeverSubnormal(const Function& function, const Inst& inst, const std::vector<bool>& normal) {
  const auto allNormal = [&](size_t first) {
    return std::all_of(inst.args.begin() + first, inst.args.end(), [&](Value arg) { return normal[arg]; });
  };
  switch (inst.op) {
    case Op::SToFloat:
    case Op::UToFloat:
    case Op::FRound: return true;
    case Op::FConvert: return inst.flush || function.typeOf(inst.args[0]) == Type::B16;
    case Op::Shuffle: return normal[inst.args[1]];
    case Op::Phi: return allNormal(0);
    case Op::Select: return allNormal(1);
    default: return flushesSingles(function, inst);
  }
}

/// Meaningful for B32 values only.
std::vector<bool> findNormalValues(const Function& function) {
  std::vector<bool> normal(function.values.size(), true);
  for (Value value = 0; value < normal.size(); ++value) {
    const uint64_t bits = function.bitsOfConstant(value);
    if (function.isConstant(value)) normal[value] = flushSubnormal(bits, Type::B32) == bits;
  }
  for (const Value parameter : function.parameters) normal[parameter] = false;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Block& block : function.blocks) {
      for (const Inst& inst : block.insts) {
        if (inst.results.empty() || !normal[inst.results[0]] || isNeverSubnormal(function, inst, normal)) continue;
        for (Value result : inst.results) normal[result] = false;
        changed = true;
      }
    }
  }
  return normal;
}

Value flush(Builder& b, Value bits) {
  const Value tiny = b.emitWith(Op::Equal, b.emitWith(Op::And, bits, 0x7f800000), 0);
  return b.select(tiny, b.emitWith(Op::And, bits, 0x80000000), bits);
}

}  // namespace

void expandFlushing(ir::Function& function) {
  const std::vector<bool> normal = findNormalValues(function);
  expandInstructions(function, [&](Builder& b, const Inst& inst) {
    if (!flushesSingles(function, inst)) return kNone;
    std::vector<Value> args = inst.args;
    for (Value& arg : args) arg = normal[arg] ? arg : flush(b, arg);
    Attributes plain = inst;
    plain.flush = false;
    const Value result = b.emit(inst.op, args, plain);
    return inst.op <= Op::FDiv ? flush(b, result) : result;
  });
}

}  // namespace rewarp::codegen::cpu
