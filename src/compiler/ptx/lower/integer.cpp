#include "compiler/ptx/lower/numeric.h"

namespace rewarp::ptx {
namespace {

Op bySign(const Emitter& e, Op ifSigned, Op ifUnsigned) { return e.type().isSigned() ? ifSigned : ifUnsigned; }

Value product(Emitter& e) {
  const Value a = e.in(1), b = e.in(2);
  if (e.has("hi")) return e.apply(bySign(e, Op::MulHighS, Op::MulHighU), a, b);
  const Type type = e.form().operandTypes[0].irType();
  const Value left = e.resize(a, type, e.type().isSigned());
  return e.apply(Op::Mul, left, e.resize(b, type, e.type().isSigned()));
}

void outAccumulated(Emitter& e, Value value) {
  if (e.operandCount() == 3) return e.out(value);
  e.out(e.has("sat") ? addSaturating(e, value, e.in(3)) : e.apply(Op::Add, value, e.in(3)));
}

}  // namespace

void lowerAdd(Emitter& e) {
  const Op op = e.is("add") ? Op::Add : Op::Sub;
  mapLanes(e, [&](const Values& in) {
    if (!e.has("sat")) return e.emit(op, in);
    const Value exact = e.emit(op, {e.resize(in[0], Type::B64, true), e.resize(in[1], Type::B64, true)});
    return e.resize(saturateInteger(e, exact, true, 32, true), Type::B32);
  });
}

void lowerMultiply(Emitter& e) { outAccumulated(e, product(e)); }

void lowerMultiply24(Emitter& e) {
  const bool isSigned = e.type().isSigned();
  const Value a = e.field(e.in(1), 0, 24, isSigned), b = e.field(e.in(2), 0, 24, isSigned);
  if (e.has("lo")) return outAccumulated(e, e.apply(Op::Mul, a, b));
  const Op high = bySign(e, Op::MulHighS, Op::MulHighU);
  outAccumulated(e, e.emit(high, {e.emitWith(Op::Shl, a, 8), e.emitWith(Op::Shl, b, 8)}));
}

void lowerAbsoluteDifference(Emitter& e) {
  const Values in = {e.in(1), e.in(2)};
  const Values ordered = {e.emit(bySign(e, Op::MaxS, Op::MaxU), in), e.emit(bySign(e, Op::MinS, Op::MinU), in)};
  outAccumulated(e, e.emit(Op::Sub, ordered));
}

void lowerDivide(Emitter& e) {
  e.out(e.emit(e.is("div") ? bySign(e, Op::DivS, Op::DivU) : bySign(e, Op::RemS, Op::RemU), {e.in(1), e.in(2)}));
}

void lowerSign(Emitter& e) {
  const Value value = e.in(1), negated = e.apply(Op::Sub, e.constantLike(value, 0), value);
  e.out(e.is("neg") ? negated : e.apply(Op::MaxS, value, negated));
}

void lowerMinMax(Emitter& e) {
  const Op op = e.is("min") ? bySign(e, Op::MinS, Op::MinU) : bySign(e, Op::MaxS, Op::MaxU);
  mapLanes(e, [&](const Values& in) {
    const Value extreme = e.emit(op, in);
    return e.has("relu") ? e.emitWith(Op::MaxS, extreme, 0) : extreme;
  });
}

void lowerDot4(Emitter& e) {
  const uint64_t signs = (e.type(0).isSigned() ? ir::kSignedA : 0) | (e.type(1).isSigned() ? ir::kSignedB : 0);
  e.out(e.emit(Op::Dot4, {e.in(1), e.in(2), e.in(3)}, {.imm = signs}));
}

void lowerDot2(Emitter& e) {
  const Value a = e.in(1), b = e.in(2);
  Value sum = e.in(3);
  for (unsigned i = 0; i < 2; ++i) {
    const Value half = e.field(a, 16 * i, 16, e.type(0).isSigned());
    const Value byte = e.field(b, 8 * i + (e.has("hi") ? 16 : 0), 8, e.type(1).isSigned());
    sum = e.apply(Op::Add, sum, e.apply(Op::Mul, half, byte));
  }
  e.out(sum);
}

// The hardware subtracts by adding the complement, so after a subtraction the flag is set if there was no borrow.
// That shows when a chain mixes additions with subtractions.
void lowerCarry(Emitter& e) {
  const bool multiplies = e.operandCount() == 4, subtracts = e.is("sub") || e.is("subc");
  const ir::Var flag = e.hiddenVar("carry", Type::B1);
  const Value a = multiplies ? product(e) : e.in(1);
  const Value b = subtracts ? e.invert(e.in(2)) : e.in(e.operandCount() - 1);
  const Value carry = e.form().row->name.ends_with('c') ? e.read(flag) : e.constant(Type::B1, subtracts);
  const Value partial = e.apply(Op::Add, a, b), sum = e.apply(Op::Add, partial, e.resize(carry, e.typeOf(a)));
  e.out(sum);
  if (!e.has("cc")) return;
  const Value carried = e.emit(Op::Or, {e.apply(Op::LessU, partial, a), e.apply(Op::LessU, sum, partial)});
  e.write(flag, e.guard() == ir::kNone ? carried : e.select(e.guard(), carried, e.read(flag)));
}

}  // namespace rewarp::ptx
