// PTX ISA, "Video Instructions". The scalar ones compute in 64 bits and the packed ones in 32, where nothing overflows.
// Where NVIDIA's GPUs stray from the manual, this follows what the oracle recorded of them.

#include "compiler/ptx/lower/numeric.h"
#include "support/bits.h"

namespace rewarp::ptx {
namespace {

struct Part {
  unsigned start = 0, bits = 32;
};

/// The operand without its selector and sign.
Operand plain(Operand operand) {
  operand.selector = {};
  operand.negated = false;
  return operand;
}

Value whole(Emitter& e, size_t index) {
  if (e.operand(index).negated && !e.is("vmad")) e.reject("only vmad can negate an operand");
  return e.get(plain(e.operand(index)), typeNamed("b32"));
}

/// vset has no type for its result, which then counts as of the first source's.
bool isSignedSource(const Emitter& e, size_t index) { return e.type(e.form().types.size() - 3 + index).isSigned(); }
bool isSignedResult(const Emitter& e) { return e.type().isSigned(); }

/// The numbers in a selector such as .b3210, the last first.
std::vector<unsigned> selected(const Emitter& e, size_t index, unsigned bits, unsigned limit) {
  const std::string_view selector = e.operand(index).selector;
  std::vector<unsigned> numbers;
  bool valid = selector.size() > 1 && selector[0] == (bits == 8 ? 'b' : 'h');
  for (size_t i = selector.size() - 1; valid && i > 0; --i) {
    numbers.push_back(selector[i] - '0');
    valid = numbers.back() < limit;
  }
  if (!valid) e.reject(format("'.{}' is not a valid selector here", selector));
  return numbers;
}

Part partOf(const Emitter& e, size_t index) {
  const std::string_view selector = e.operand(index).selector;
  if (selector.empty()) return {};
  const unsigned bits = selector[0] == 'b' ? 8 : 16;
  const std::vector<unsigned> numbers = selected(e, index, bits, 32 / bits);
  if (numbers.size() != 1) e.reject(format("'.{}' must select one part", selector));
  return {numbers[0] * bits, bits};
}

Value scalarSource(Emitter& e, size_t index) {
  const Part part = partOf(e, index);
  const bool isSigned = isSignedSource(e, index) || (e.is("vmad") && part.bits == 32);
  return e.resize(e.field(whole(e, index), part.start, part.bits, isSigned), Type::B64, isSigned);
}

Value compute(Emitter& e, Value a, Value b) {
  const auto is = [&](std::string_view name) { return e.form().row->name.starts_with(name); };
  if (is("vadd")) return e.apply(Op::Add, a, b);
  if (is("vsub")) return e.apply(Op::Sub, a, b);
  if (is("vmin")) return e.apply(Op::MinS, a, b);
  if (is("vmax")) return e.apply(Op::MaxS, a, b);
  if (is("vabsdiff")) return e.emit(Op::Sub, {e.apply(Op::MaxS, a, b), e.apply(Op::MinS, a, b)});
  if (is("vset")) return e.resize(compareIntegers(e, a, b, true), e.typeOf(a));
  if (is("vavrg")) {
    const Value sum = e.apply(Op::Add, a, b), notNegative = e.invert(e.emitWith(Op::LessS, sum, 0));
    return e.emitWith(Op::ShrS, e.apply(Op::Add, sum, e.resize(notNegative, Type::B32)), 1);
  }
  const Value amount = e.has("clamp") ? e.emitWith(Op::MinU, b, 32) : e.emitWith(Op::And, b, 31);
  if (is("vshr")) return e.apply(Op::ShrS, a, amount);
  return e.field(e.apply(Op::Shl, a, amount), 0, e.has("sat") ? 34 : 64, true);
}

Value saturatedIfAsked(Emitter& e, Value value, unsigned bits) {
  if (!e.has("sat")) return value;
  // Only a shift limits a whole unsigned word from above.
  if (bits == 32 && !isSignedResult(e) && !e.is("vshl")) return e.emitWith(Op::MaxS, value, 0);
  return saturateInteger(e, value, true, bits, isSignedResult(e));
}

Value applySecondary(Emitter& e, Value value) {
  const Value other = e.resize(e.in(3), Type::B64, isSignedResult(e));
  if (e.has("add")) return e.apply(Op::Add, value, other);
  if (e.is("vadd") || e.is("vsub")) value = e.field(value, 0, 32, true);
  if (isSignedResult(e)) return e.apply(e.has("min") ? Op::MinS : Op::MaxS, value, other);
  return e.apply(e.has("min") ? Op::MinU : Op::MaxU, value, other);
}

Value merge(Emitter& e, Value into, Value value, Part part) {
  const Value kept = e.emitWith(Op::And, into, ~(lowBits(part.bits) << part.start));
  return e.apply(Op::Or, kept, e.emitWith(Op::Shl, e.field(value, 0, part.bits), part.start));
}

/// Each lane's source is any part of the two source registers.
Values packedSource(Emitter& e, size_t index, unsigned lanes) {
  const unsigned bits = 32 / lanes;
  std::vector<unsigned> parts;
  for (unsigned lane = 0; lane < lanes; ++lane) parts.push_back(static_cast<unsigned>(index - 1) * lanes + lane);
  if (!e.operand(index).selector.empty()) parts = selected(e, index, bits, 2 * lanes);
  if (parts.size() != lanes) e.reject(format("a source's selector must name {} parts", lanes));
  Values values;
  for (const unsigned part : parts) {
    values.push_back(e.field(whole(e, 1 + part / lanes), part % lanes * bits, bits, isSignedSource(e, index)));
  }
  return values;
}

}  // namespace

void lowerVideo(Emitter& e) {
  const Part destination = partOf(e, 0);
  const std::optional<size_t> secondary = e.choice({"add", "min", "max"});
  if (secondary && destination.bits != 32) e.reject("a second operation cannot be merged into a part");
  e.requireOperands(secondary || destination.bits != 32 ? 4 : 3);
  const Value a = scalarSource(e, 1), b = scalarSource(e, 2);
  Value value = saturatedIfAsked(e, compute(e, a, b), destination.bits);
  if (secondary) value = applySecondary(e, value);
  value = e.resize(value, Type::B32);
  e.set(plain(e.operand(0)), destination.bits == 32 ? value : merge(e, e.in(3), value, destination));
}

void lowerPackedVideo(Emitter& e) {
  const unsigned lanes = e.form().row->name.back() - '0', bits = 32 / lanes;
  const Values a = packedSource(e, 1, lanes), b = packedSource(e, 2, lanes);
  std::vector<unsigned> written = {0, 1, 2, 3};
  written.resize(lanes);
  if (!e.operand(0).selector.empty()) written = selected(e, 0, bits, lanes);
  Value result = e.in(3);
  for (const unsigned lane : written) {
    const Value value = saturatedIfAsked(e, compute(e, a[lane], b[lane]), bits);
    result = e.has("add") ? e.apply(Op::Add, result, value) : merge(e, result, value, {lane * bits, bits});
  }
  e.set(plain(e.operand(0)), result);
}

void lowerVideoMultiply(Emitter& e) {
  const bool negatesProduct = e.operand(1).negated != e.operand(2).negated, negatesAddend = e.operand(3).negated;
  const bool isSigned = isSignedSource(e, 1) || isSignedSource(e, 2) || negatesProduct || negatesAddend;
  const Value product = e.emit(Op::Mul, {scalarSource(e, 1), scalarSource(e, 2)});
  const Value addend = e.resize(whole(e, 3), Type::B64, true);
  Value sum =
      negatesProduct ? e.apply(Op::Sub, addend, product) : e.apply(negatesAddend ? Op::Sub : Op::Add, product, addend);
  if (e.has("po")) sum = e.emitWith(Op::Add, sum, 1);
  sum = e.emitWith(isSigned ? Op::ShrS : Op::ShrU, sum, e.has("shr7") ? 7 : e.has("shr15") ? 15 : 0);
  e.out(e.resize(e.has("sat") ? saturateInteger(e, sum, true, 32, isSigned) : sum, Type::B32));
}

}  // namespace rewarp::ptx
