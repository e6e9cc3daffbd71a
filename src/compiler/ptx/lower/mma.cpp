// Every shape and type of mma, expanded onto the IR's 16 x 8 tile or onto shuffles.

#include <algorithm>
#include <cstdio>

#include "compiler/ir/immediates.h"
#include "compiler/ptx/lower/matrix.h"
#include "compiler/ptx/lower/numeric.h"

namespace rewarp::ptx {
namespace {

using ir::MatrixKind;

/// Accumulators as one single or integer each.
Values unpackAccumulators(Emitter& e, const Values& registers, const DataType& type) {
  if (!type.is("f16")) return registers;
  Values singles;
  for (const Value pair : registers) {
    for (const Value half : e.split(pair, Type::B16)) singles.push_back(toSingle(e, half, type));
  }
  return singles;
}

Values packAccumulators(Emitter& e, const Values& singles, const DataType& type) {
  if (!type.is("f16")) return singles;
  const auto narrow = [&](size_t i) { return e.emitAs(Type::B16, Op::FConvert, {singles[i]}); };
  Values registers;
  for (size_t i = 0; i < singles.size(); i += 2) registers.push_back(e.join({narrow(i), narrow(i + 1)}));
  return registers;
}

/// A register of elements that the IR lacks, as several registers of elements that it has. That permutes the terms of
/// each sum, in the same way for A and B. Since a ^ b = a * ~b + ~a * b, one-bit elements double for .xor.
Values widen(Emitter& e, Value bits, const DataType& type, bool isA) {
  Values planes;
  if (type.bits == 8 && type.isFloat()) {
    Values halves = e.split(bits, Type::B8);
    for (Value& half : halves) half = fp8ToHalf(e, half, type);
    return {e.join({halves[0], halves[1]}), e.join({halves[2], halves[3]})};
  }
  if (type.bits >= 8) return {bits};
  for (unsigned start = 0; start < 8; start += type.bits) {
    Value plane = e.emitWith(Op::And, e.emitWith(Op::ShrU, bits, start), type.bits == 4 ? 0x0f0f0f0f : 0x01010101);
    if (type.isSigned())
      plane = e.apply(Op::Or, plane, e.emitWith(Op::Mul, e.emitWith(Op::And, plane, 0x08080808), 30));
    planes.push_back(plane);
    if (e.has("xor")) planes.insert(planes.end() - isA, e.emitWith(Op::Xor, plane, 0x01010101));
  }
  return planes;
}

/// Every `stride`th register from `first`, widened.
Values gather(Emitter& e, const Values& registers, size_t first, size_t stride, const DataType& type, bool isA) {
  Values row;
  for (size_t i = first; i < registers.size(); i += stride) {
    for (const Value plane : widen(e, registers[i], type, isA)) row.push_back(plane);
  }
  return row;
}

MatrixKind kindOf(const ProductTypes& types) {
  if (types.a.isFloat())
    return types.a.is("tf32") ? MatrixKind::Tf32 : types.a.isBfloat() ? MatrixKind::Bf16 : MatrixKind::F16;
  if (types.a.isSigned()) return types.b.isSigned() ? MatrixKind::S8S8 : MatrixKind::S8U8;
  return types.b.isSigned() ? MatrixKind::U8S8 : MatrixKind::U8U8;
}

Values multiplyDoubles(Emitter& e, const Values& a, const Values& b, Values sums) {
  const size_t rows = sums.size() / 2;
  for (size_t k = 0; k < b.size(); ++k) {
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = e.emit(Op::DoubleProduct, {e.word(ir::kFullMask), a[k * rows + i / 2], b[k], sums[i]},
                       {.imm = i % 2, .rounding = roundingOf(e)});
    }
  }
  return sums;
}

/// Spreads two stored units of `bits` over four places. `places` has two bits for each.
Value spread(Emitter& e, Value pair, Value places, unsigned bits) {
  const Type type = typeOfWidth(4 * bits);
  Value dense = e.constant(type, 0);
  for (unsigned i = 0; i < 2; ++i) {
    const Value start = e.resize(e.emitWith(Op::Mul, e.field(places, 2 * i, 2), bits), type);
    dense = e.apply(Op::Or, dense, e.apply(Op::Shl, e.resize(e.field(pair, i * bits, bits), type), start));
  }
  return dense;
}

/// Turns mma.sp's A into a dense one. Its metadata picks two of four units, where a unit is 16 bits for 16-bit and
/// 32-bit elements and a byte for smaller ones. Each stored register becomes two, from two members of the group each.
Values densify(Emitter& e, const Values& a, const DataType& type) {
  const unsigned holders = a.size() / 2 * (type.bits >= 16 ? 1 : 2);
  if (e.immediate(5) >= 4 / holders) e.reject(format("the sparsity selector must be below {}", 4 / holders));
  const Value group = groupOf(e), member = memberOf(e), metadata = e.in(4);
  const Value odd = e.emitWith(Op::And, member, 1), pairOfMembers = e.emitWith(Op::ShrU, member, 1);
  const auto metadataOf = [&](size_t holder) {
    return fromLane(e, metadata, scaled(e, group, 4, e.immediate(5) * holders + holder));
  };
  Values dense;
  for (size_t i = 0; i < 2 * a.size(); ++i) {
    const size_t row = i % 2, half = i / 2 % 2, step = i / 4;
    const Value owner = e.emitWith(Op::Add, pairOfMembers, 2 * half);
    const Value stored = fromLane(e, a[2 * step + row], e.apply(Op::Add, scaled(e, group, 4, 0), owner));
    if (type.bits >= 16) {
      const Value places = e.emit(Op::ShrU, {metadataOf(step), scaled(e, owner, 4, 16 * row)});
      const Values words = e.split(spread(e, stored, places, 16), Type::B32);
      dense.push_back(e.select(e.isSet(odd, 1), words[1], words[0]));
    } else {
      const Value places = e.emit(Op::ShrU, {metadataOf(2 * step + row), scaled(e, member, 4, 16 * half)});
      dense.push_back(spread(e, e.apply(Op::ShrU, stored, scaled(e, odd, 16, 0)), places, 8));
    }
  }
  return dense;
}

/// One of the four products of mma.m8n8k4 belongs to a group of four lanes and the group 16 lanes further on.
/// Gives element (outer, k) of A or (k, outer) of B, where a lane holds either all k of one outer or the reverse.
Value quadElement(Emitter& e, const Values& registers, bool holdsAllK, Value outer, unsigned k) {
  const Value low = e.emitWith(Op::And, outer, 3), far = scaled(e, e.emitWith(Op::And, outer, 4), 4, 0);
  const Value group = e.apply(Op::Or, e.emitWith(Op::And, e.lane(), 12), far);
  const Value lane = e.apply(Op::Or, group, holdsAllK ? low : e.word(k));
  const Value four = e.join({fromLane(e, registers[0], lane), fromLane(e, registers[1], lane)});
  const Value start = e.resize(scaled(e, holdsAllK ? e.word(k) : low, 16, 0), Type::B64);
  return toSingle(e, e.resize(e.apply(Op::ShrU, four, start), Type::B16), typeNamed("f16"));
}

/// The row and column of a lane's accumulator `i` in mma.m8n8k4.
std::pair<Value, Value> quadPlace(Emitter& e, const DataType& type, unsigned i) {
  const Value lane = e.lane(), lower = e.emitWith(Op::ShrU, e.emitWith(Op::And, lane, 16), 2);
  if (type.is("f16")) return {e.apply(Op::Or, lower, memberOf(e)), e.word(i)};
  const Value row = e.apply(Op::Or, lower, e.emitWith(Op::Or, e.emitWith(Op::And, lane, 1), i & 2));
  return {row, e.emitWith(Op::Or, e.emitWith(Op::And, lane, 2), i & 5)};
}

/// C's element for accumulator `i` of D, where C has a half's layout and D a single's.
Value quadAddend(Emitter& e, const Values& c, unsigned i) {
  const Value lane = e.emitWith(Op::Or, e.emitWith(Op::And, e.lane(), ~2U), i & 2);
  return e.emit(Op::Select, {e.isSet(e.lane(), 2), fromLane(e, c[(i & 5) + 2], lane), fromLane(e, c[i & 5], lane)});
}

Values getFragment(Emitter& e, size_t operand, unsigned elements, const DataType& type) {
  return e.getVector(e.operand(operand), registerCount(elements, type), registerType(type));
}

}  // namespace

Shape shapeOf(const Emitter& e) {
  Shape shape;
  for (const std::string_view modifier : e.form().modifiers) {
    if (std::sscanf(std::string(modifier).c_str(), "m%un%uk%u", &shape.m, &shape.n, &shape.k) == 3) break;
  }
  return shape;
}

Value scaled(Emitter& e, Value value, uint64_t factor, uint64_t addend) {
  return e.emitWith(Op::Add, e.emitWith(Op::Mul, value, factor), addend);
}

Value fromLane(Emitter& e, Value value, Value lane) {
  Values words = e.split(value, Type::B32);
  for (Value& word : words) word = e.emit(Op::Shuffle, {e.word(ir::kFullMask), word, lane});
  return e.join(words);
}

DataType registerType(const DataType& element) { return element.bits >= 32 ? element : typeNamed("b32"); }

unsigned registerCount(unsigned elements, const DataType& element) {
  return elements / ir::kWarpSize * element.bits / registerType(element).bits;
}

Values multiplyTile(Emitter& e, const ProductTypes& types, const Values& a, const Values& b, const Values& c) {
  if (types.a.is("f64")) return multiplyDoubles(e, a, b, c);
  const size_t rows = a.size() / b.size();
  Values upper = gather(e, a, 0, rows, types.a, true), lower = rows == 2 ? gather(e, a, 1, 2, types.a, true) : Values{};
  Values right = gather(e, b, 0, 1, types.b, false);
  // A chain of products would round sums of halves at each link.
  const bool halfSums = types.c.is("f16") && types.d.is("f16") && right.size() <= 2;
  const Values addends = halfSums ? c : unpackAccumulators(e, c, types.c);
  Values sums = e.has("satfinite") ? Values{} : addends;
  sums.resize(halfSums ? 2 : 4, e.word(0));
  lower.resize(upper.size(), e.word(0));
  for (size_t k = 0; k < right.size(); k += 2) {
    const ir::Product product{.kind = kindOf(types), .panels = k + 1 < right.size() ? 2U : 1U, .halfSums = halfSums};
    Values operands = {e.word(ir::kFullMask)};
    for (size_t panel = k; panel < k + product.panels; ++panel)
      operands.insert(operands.end(), {upper[panel], lower[panel]});
    for (size_t panel = k; panel < k + product.panels; ++panel) operands.push_back(right[panel]);
    operands.insert(operands.end(), sums.begin(), sums.end());
    sums = e.emitMany(Op::Mma, operands, std::vector(sums.size(), Type::B32), {.imm = product.imm()});
  }
  sums.resize(addends.size());
  for (size_t i = 0; i < sums.size() && e.has("satfinite"); ++i) sums[i] = addSaturating(e, sums[i], addends[i]);
  return halfSums ? sums : packAccumulators(e, sums, types.d);
}

void lowerMma(Emitter& e) {
  const std::vector<std::string_view>& modifiers = e.form().modifiers;
  if (std::ranges::find(modifiers, "col") < std::ranges::find(modifiers, "row")) e.reject("this shape needs .row.col");
  const Shape shape = shapeOf(e);
  const ProductTypes types{e.type(0), e.type(1), e.type(2), e.type(3)};
  const bool sparse = e.operandCount() == 6;
  Values a = getFragment(e, 1, shape.m * shape.k / (sparse ? 2 : 1), types.a);
  if (sparse) a = densify(e, a, types.a);
  const Values b = getFragment(e, 2, shape.k * shape.n, types.b), c = getFragment(e, 3, shape.m * shape.n, types.c);
  e.setVector(e.operand(0), multiplyTile(e, types, a, b, c));
}

void lowerQuadMma(Emitter& e) {
  constexpr unsigned kProducts = 4;
  const DataType &typeD = e.type(0), &typeC = e.type(3);
  if (typeD.bits < typeC.bits) e.reject("an .f32 C needs an .f32 D");
  std::vector<bool> rowMajor;
  for (const std::string_view modifier : e.form().modifiers) {
    if (modifier == "row" || modifier == "col") rowMajor.push_back(modifier == "row");
  }
  const Values a = getFragment(e, 1, kProducts * 32, e.type(1)), b = getFragment(e, 2, kProducts * 32, e.type(2));
  const Values c = unpackAccumulators(e, getFragment(e, 3, kProducts * 64, typeC), typeC);
  Values sums;
  for (unsigned i = 0; i < c.size(); ++i) {
    const auto [row, column] = quadPlace(e, typeD, i);
    Value sum = typeD.bits == typeC.bits ? c[i] : quadAddend(e, c, i);
    for (unsigned k = 0; k < 4; ++k) {
      sum = e.emit(Op::Fma, {quadElement(e, a, rowMajor[0], row, k), quadElement(e, b, !rowMajor[1], column, k), sum});
    }
    sums.push_back(sum);
  }
  e.setVector(e.operand(0), packAccumulators(e, sums, typeD));
}

}  // namespace rewarp::ptx
