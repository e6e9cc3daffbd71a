#include "compiler/ptx/lower/numeric.h"

namespace rewarp::ptx {
namespace {

Value compareFloats(Emitter& e, Value a, Value b, const DataType& type) {
  using ir::kEqual, ir::kGreater, ir::kLess;
  static constexpr uint64_t kRelations[] = {
      kEqual, kLess | kGreater, kLess, kLess | kEqual, kGreater, kGreater | kEqual, kLess | kEqual | kGreater};
  uint64_t relations = ir::kUnordered;
  if (const auto ordered = e.choice({"eq", "ne", "lt", "le", "gt", "ge", "num"})) relations = kRelations[*ordered];
  if (const auto either = e.choice({"equ", "neu", "ltu", "leu", "gtu", "geu"})) relations |= kRelations[*either];
  if (type.isBfloat()) {
    a = toSingle(e, a, type);
    b = toSingle(e, b, type);
  }
  return e.emit(Op::FCompare, {a, b}, {.imm = relations, .flush = e.has("ftz") && type.bits != 64});
}

/// One result for each lane of the sources.
Values compare(Emitter& e) {
  const DataType type = e.form().operandTypes[1].element();
  const Values a = e.split(e.in(1), type.irType()), b = e.split(e.in(2), type.irType());
  Values results;
  for (size_t i = 0; i < a.size(); ++i) {
    results.push_back(type.isFloat() ? compareFloats(e, a[i], b[i], type)
                                     : compareIntegers(e, a[i], b[i], type.isSigned()));
  }
  return results;
}

Values combineWithPredicate(Emitter& e, Values results) {
  static constexpr Op kOps[] = {Op::And, Op::Or, Op::Xor};
  const std::optional<size_t> op = e.choice({"and", "or", "xor"});
  e.requireOperands(op ? 4 : 3);
  if (!op) return results;
  const Value other = e.in(3);
  for (Value& result : results) result = e.apply(kOps[*op], result, other);
  return results;
}

}  // namespace

void lowerSetPredicate(Emitter& e) {
  Values results = compare(e);
  if (results.size() == 1 && e.operand(0).is(Operand::Kind::Pair)) results.push_back(e.invert(results[0]));
  results = combineWithPredicate(e, results);
  e.out(results[0]);
  e.outPredicate(results.back());
}

void lowerSet(Emitter& e) {
  Values results = combineWithPredicate(e, compare(e));
  const Type type = typeOfWidth(e.type().bits / results.size());
  const uint64_t truth = e.type().isFloat() ? oneOf(e.type().element()) : ~uint64_t{0};
  for (Value& result : results) result = e.emit(Op::Select, {result, e.constant(type, truth), e.constant(type, 0)});
  e.out(e.join(results));
}

void lowerSelect(Emitter& e) { e.out(e.emit(Op::Select, {e.in(3), e.in(1), e.in(2)})); }

void lowerSelectBySign(Emitter& e) {
  const Values in = {e.word(0), e.in(3)};
  const Value first = e.type(1).isFloat()
                          ? e.emit(Op::FCompare, in, {.imm = ir::kLess | ir::kEqual, .flush = e.has("ftz")})
                          : e.emit(Op::LessEqualS, in);
  e.out(e.emit(Op::Select, {first, e.in(1), e.in(2)}));
}

}  // namespace rewarp::ptx
