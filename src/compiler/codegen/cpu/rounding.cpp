// Switching the processor's rounding mode stalls it. CUDA's expf, among others, rounds down in one multiply-add of a
// saturated number and two constants, and there the exact error is easily had.

#include <algorithm>
#include <cmath>

#include "compiler/codegen/cpu/lower.h"
#include "compiler/ir/floats.h"
#include "compiler/ir/passes/edit.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

/// For each B32, a number that its bits do not exceed.
std::vector<uint64_t> findBounds(const Function& function) {
  std::vector<uint64_t> bounds(function.values.size(), UINT64_MAX);
  for (Value value = 0; value < bounds.size(); ++value) {
    if (function.isConstant(value)) bounds[value] = function.bitsOfConstant(value);
  }
  for (const Block& block : function.blocks) {
    for (const Inst& inst : block.insts) {
      const auto of = [&](size_t arg) { return bounds[inst.args[arg]]; };
      if (inst.op == Op::MinU || inst.op == Op::And) bounds[inst.results[0]] = std::min(of(0), of(1));
      if (inst.op == Op::Select) bounds[inst.results[0]] = std::max(of(1), of(2));
    }
  }
  return bounds;
}

}  // namespace

void expandBoundedRounding(ir::Function& function) {
  const std::vector<uint64_t> bounds = findBounds(function);
  expandInstructions(function, [&](Builder& b, const Inst& inst) {
    if (inst.op != Op::Fma || inst.rounding == Rounding::Nearest || inst.flush) return kNone;
    const Value x = inst.args[0], factor = inst.args[1], addend = inst.args[2];
    if (b.typeOf(x) != Type::B32 || bounds[x] > bitsOfFloat(1.0F) || !function.isConstant(factor) ||
        !function.isConstant(addend))
      return kNone;
    // Then the result is positive and within a factor of two of the addend, and the error cannot underflow.
    const float size = std::fabs(floatFromBits(bounds[factor])), large = floatFromBits(bounds[addend]);
    if (!std::isnormal(size) || !std::isnormal(large) || size < 1 || large > 0x1p100F || large / 4 < size) return kNone;
    const Value nearest = b.emit(Op::Fma, inst.args);
    const Value error = b.emit(Op::Fma, {x, factor, b.emit(Op::FAdd, {addend, b.emit(Op::FNeg, {nearest})})});
    const bool up = inst.rounding == Rounding::Up;
    const Value missed = b.emit(Op::FCompare, {error, b.word(0)}, {.imm = up ? kGreater : kLess});
    return b.emit(up ? Op::Sub : Op::Add, {nearest, b.resize(missed, Type::B32, true)});
  });
}

}  // namespace rewarp::codegen::cpu
