// Operations across lanes. By now every member that has not exited is known to be active.

#include "compiler/codegen/cpu/emitter.h"
#include "compiler/ir/reduction.h"
#include "support/lookup.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op, ir::Shape;
using llvm::kI32, llvm::Value;

constexpr llvm::Type kWords = kI32.vector(kWarpSize);

Parts shuffle(Emitter& e, const ir::Inst& inst) {
  const Shape& result = e.shape(inst.results[0]);
  const Shape& source = e.shape(inst.args[2]);
  if (e.shape(inst.args[1]).isUniform()) return e.parts(inst.args[1]);
  const Value values = e.vector(inst.args[1]);
  if (!result.isVarying()) {
    Parts picked = e.flat(inst.args[2], result.groups);
    for (Value& lane : picked) lane = e.b.extract(values, e.b.binary("and", lane, kWarpSize - 1));
    return picked;
  }
  if (source.base) {
    std::vector<int> lanes;
    for (uint64_t lane : source.values(ir::Type::B32)) lanes.push_back(static_cast<int>(lane % kWarpSize));
    return {e.b.shuffle(values, lanes)};
  }
  if (hostProcessor().levelNumber >= 4) {
    const Value low = e.slice(values, 0, 16), high = e.slice(values, 16, 16), lanes = e.vector(inst.args[2]);
    const auto half = [&](unsigned first) {
      return e.b.intrinsic(low.type, "x86.avx512.vpermi2var.d.512", {}, {low, e.slice(lanes, first, 16), high});
    };
    return {e.concatenate({half(0), half(16)})};
  }
  e.storeField(values, e.scratch, 0);
  e.storeField(e.vector(inst.args[2]), e.scratch, offsetof(Scratch, indices));
  e.call(Routine::Shuffle, llvm::constant(llvm::kPointer, 0), e.mask);
  return {e.loadField(kWords, e.scratch, 0)};
}

Parts ballot(Emitter& e, const ir::Inst& inst) {
  const Value votes = lanesWhere(e, inst.args[1]);
  Parts members = e.as(inst.args[0], e.shape(inst.results[0]));
  for (Value& part : members)
    part = e.b.binary("and", part, part.type.lanes != 0 ? e.b.splat(votes, kWarpSize) : votes);
  return members;
}

Value reduceUniformly(Emitter& e, const ir::Inst& inst) {
  using enum ir::Combine;
  const char* name = lookUp(inst.immAs<ir::Combine>(), {{Add, "add"},
                                                        {MinS, "smin"},
                                                        {MinU, "umin"},
                                                        {MaxS, "smax"},
                                                        {MaxU, "umax"},
                                                        {And, "and"},
                                                        {Or, "or"},
                                                        {Xor, "xor"}});
  const uint32_t neutral = ir::reductionOf(inst.immAs<ir::Combine>()).neutral;
  const Value members = e.laneVector(e.b.binary("and", e.any(inst.args[0]), e.mask));
  const Value values = e.b.select(members, e.vector(inst.args[1]), llvm::constant(kWords, neutral));
  return e.b.intrinsic(kI32, std::string("vector.reduce.") + name, {kWords}, {values});
}

}  // namespace

void emitCollective(Emitter& e, const ir::Inst& inst) {
  if (inst.op == Op::WarpSync) return;
  if (inst.op == Op::Mma) return e.products.emit(e, inst);
  const ir::Value result = inst.results[0];
  if (inst.op == Op::Shuffle) return e.define(result, shuffle(e, inst));
  if (inst.op == Op::Ballot) return e.define(result, ballot(e, inst));
  if (e.shape(result).isUniform()) return e.define(result, {reduceUniformly(e, inst)});
  Parts operands;
  for (const ir::Value arg : inst.args) operands.push_back(e.vector(arg));
  e.define(result, {e.compute({.op = inst.op, .result = e.plan.function.typeOf(result), .imm = inst.immAs<uint8_t>()},
                              operands)});
}

}  // namespace rewarp::codegen::cpu
