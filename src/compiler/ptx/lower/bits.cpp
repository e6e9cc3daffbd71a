#include "support/bits.h"

#include <span>

#include "compiler/ptx/lower/numeric.h"

namespace rewarp::ptx {
namespace {

/// A shift by any B32 amount, as PTX defines it.
Value shift(Emitter& e, Op op, Value value, Value amount) {
  const Type type = e.typeOf(value);
  const unsigned width = ir::bitsOf(type);
  if (e.function().isConstant(amount) && e.function().bitsOfConstant(amount) < width) {
    return e.emitWith(op, value, e.function().bitsOfConstant(amount));
  }
  if (op == Op::ShrS) return e.apply(op, value, e.resize(e.emitWith(Op::MinU, amount, width - 1), type));
  const Value shifted = e.apply(op, value, e.resize(amount, type));
  return e.select(e.emitWith(Op::LessU, amount, width), shifted, e.constant(type, 0));
}

Value keepLow(Emitter& e, Value value, Value count, bool isSigned) {
  const Type type = e.typeOf(value);
  if (!isSigned) return e.apply(Op::And, value, lowMask(e, count, type));
  const Value spare = e.apply(Op::Sub, e.word(ir::bitsOf(type)), e.emitWith(Op::MinU, count, ir::bitsOf(type)));
  return shift(e, Op::ShrS, shift(e, Op::Shl, value, spare), spare);
}

Value fieldMask(Emitter& e, Value start, Value length, Type type) {
  return shift(e, Op::Shl, lowMask(e, length, type), start);
}

Value lowByte(Emitter& e, size_t operand) { return e.emitWith(Op::And, e.in(operand), 0xff); }

Value wrappedIfAsked(Emitter& e, size_t operand) {
  return e.has("wrap") ? e.emitWith(Op::And, e.in(operand), 31) : e.in(operand);
}

/// f(x, rest) = f(0, rest) ^ (x & (f(0, rest) ^ f(1, rest))), with the first input as the table's highest index bit.
Value evaluateTable(Emitter& e, uint64_t table, std::span<const Value> inputs) {
  const unsigned half = (1U << inputs.size()) / 2;
  if (table == 0 || table == lowBits(1U << inputs.size())) return e.word(table == 0 ? 0 : ir::kFullMask);
  const uint64_t ifClear = table & lowBits(half), change = ifClear ^ table >> half;
  const Value base = evaluateTable(e, ifClear, inputs.subspan(1));
  return e.apply(Op::Xor, base, e.apply(Op::And, inputs[0], evaluateTable(e, change, inputs.subspan(1))));
}

}  // namespace

void lowerLogic(Emitter& e) {
  e.out(e.emit(e.is("and") ? Op::And : e.is("or") ? Op::Or : Op::Xor, {e.in(1), e.in(2)}));
}

void lowerNot(Emitter& e) {
  const Value value = e.in(1);
  e.out(e.is("not") ? e.invert(value) : e.resize(e.emitWith(Op::Equal, value, 0), e.typeOf(value)));
}

void lowerLookUp(Emitter& e) {
  const Value result = evaluateTable(e, e.immediate(4) & 0xff, Values{e.in(1), e.in(2), e.in(3)});
  if (e.operandCount() == 6) {
    e.outPredicate(e.emit(e.has("and") ? Op::And : Op::Or, {e.emitWith(Op::NotEqual, result, 0), e.in(5)}));
  }
  e.out(result);
}

void lowerShift(Emitter& e) {
  const Value value = e.in(1);
  e.out(shift(e, e.is("shl") ? Op::Shl : e.type().isSigned() ? Op::ShrS : Op::ShrU, value, e.in(2)));
}

void lowerFunnelShift(Emitter& e) {
  const bool left = e.has("l");
  const Op toward = left ? Op::Shl : Op::ShrU, away = left ? Op::ShrU : Op::Shl;
  const Value kept = e.in(left ? 2 : 1), entering = e.in(left ? 1 : 2), amount = e.in(3);
  // Two steps make a shift by 32 minus the amount give zero for an amount of zero.
  const Value entered = e.emit(away, {e.emitWith(away, entering, 1), e.invert(amount)});
  const Value wrapped = e.apply(Op::Or, e.apply(toward, kept, amount), entered);
  e.out(e.has("wrap") ? wrapped : e.select(e.emitWith(Op::LessU, amount, 32), wrapped, entering));
}

void lowerCount(Emitter& e) {
  e.out(e.resize(e.emit(e.is("popc") ? Op::PopCount : Op::LeadingZeros, {e.in(1)}), Type::B32));
}

void lowerReverse(Emitter& e) { e.out(e.emit(Op::BitReverse, {e.in(1)})); }

void lowerFindHighest(Emitter& e) {
  const unsigned top = e.type().bits - 1;
  Value value = e.in(1);
  if (e.type().isSigned()) value = e.apply(Op::Xor, value, e.emitWith(Op::ShrS, value, top));
  const Value zeros = e.resize(e.emit(Op::LeadingZeros, {value}), Type::B32);
  if (!e.has("shiftamt")) return e.out(e.apply(Op::Sub, e.word(top), zeros));
  e.out(e.select(e.emitWith(Op::Equal, value, 0), e.word(ir::kFullMask), zeros));
}

void lowerFindNth(Emitter& e) {
  const Value mask = e.in(1), base = e.in(2), offset = e.in(3);
  // A search downward is a search upward in the reversed mask, and an offset of zero looks at the base alone.
  const Value downward = e.emitWith(Op::LessS, offset, 0), mirror = e.select(downward, e.word(31), e.word(0));
  const Value span = e.select(e.emitWith(Op::Equal, offset, 0), e.word(1), e.word(ir::kFullMask));
  const Value window = e.apply(Op::Shl, span, e.apply(Op::Xor, base, mirror));
  const Value bits = e.apply(Op::And, e.select(downward, e.emit(Op::BitReverse, {mask}), mask), window);
  const Value nth = e.emitWith(Op::MaxU, e.select(downward, e.apply(Op::Sub, e.word(0), offset), offset), 1);
  Value position = e.word(0);
  for (unsigned step = 16; step > 0; step /= 2) {
    const Value further = e.emitWith(Op::Add, position, step);
    const Value below = e.emit(Op::PopCount, {keepLow(e, bits, further, false)});
    position = e.select(e.apply(Op::LessU, below, nth), further, position);
  }
  const Value found = e.apply(Op::LessEqualU, nth, e.emit(Op::PopCount, {bits}));
  e.out(e.select(found, e.apply(Op::Xor, position, mirror), e.word(ir::kFullMask)));
}

void lowerExtract(Emitter& e) {
  const bool isSigned = e.type().isSigned();
  const Value value = e.in(1), shifted = shift(e, isSigned ? Op::ShrS : Op::ShrU, value, lowByte(e, 2));
  e.out(keepLow(e, shifted, lowByte(e, 3), isSigned));
}

void lowerInsert(Emitter& e) {
  const Value field = e.in(1), into = e.in(2), start = lowByte(e, 3);
  const Value mask = fieldMask(e, start, lowByte(e, 4), e.typeOf(into));
  const Value kept = e.apply(Op::And, into, e.invert(mask));
  e.out(e.apply(Op::Or, kept, e.apply(Op::And, shift(e, Op::Shl, field, start), mask)));
}

void lowerExtendField(Emitter& e) {
  const Value value = e.in(1);
  e.out(keepLow(e, value, wrappedIfAsked(e, 2), e.type().isSigned()));
}

void lowerMask(Emitter& e) {
  const Value start = wrappedIfAsked(e, 1);
  e.out(fieldMask(e, start, wrappedIfAsked(e, 2), Type::B32));
}

void lowerPermute(Emitter& e) {
  // For each mode, the four selectors among which the operand's low two bits choose.
  static constexpr uint64_t kModes[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670, 0x3333'2222'1111'0000,
                                        0x3333'3222'3211'3210, 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  Value selector = e.in(3);
  if (const auto mode = e.choice({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})) {
    const Value start = e.resize(e.emitWith(Op::Shl, selector, 4), Type::B64);
    selector = e.resize(e.apply(Op::ShrU, e.constant(Type::B64, kModes[*mode]), start), Type::B32);
  }
  e.out(e.emit(Op::BytePermute, {e.in(1), e.in(2), selector}));
}

// A product of polynomials over two elements, with exclusive or in place of addition.
void lowerCarrylessMultiply(Emitter& e) {
  const Value a = e.in(1), b = e.in(2);
  Value sum = e.in(3);
  for (unsigned bit = e.has("hi") ? 1 : 0; bit < 64; ++bit) {
    const Value term = e.has("hi") ? e.emitWith(Op::ShrU, b, 64 - bit) : e.emitWith(Op::Shl, b, bit);
    sum = e.apply(Op::Xor, sum, e.apply(Op::And, term, e.field(a, bit, 1, true)));
  }
  e.out(sum);
}

}  // namespace rewarp::ptx
