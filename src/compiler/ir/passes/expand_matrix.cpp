// Matrix operations as shuffles, accesses and arithmetic.
//
// A word in each lane makes a matrix of 8 rows of 16 bytes. Lane 4g + t is *member* t of *group* g, and holds word t of
// row g (PTX ISA, "Matrix Fragments").

#include <array>

#include "compiler/ir/immediates.h"
#include "compiler/ir/passes/expand.h"
#include "compiler/ir/term.h"

namespace rewarp::ir {
namespace {

constexpr Attributes kShared{.space = Space::Shared};

Value groupOf(Builder& b) { return b.emitWith(Op::ShrU, b.special(Special::Lane), 2); }
Value memberOf(Builder& b) { return b.emitWith(Op::And, b.special(Special::Lane), 3); }

/// Where a lane's word of one matrix lies: in one place, or if it is transposed in two.
std::vector<Value> addressesOf(Builder& b, const Inst& inst, uint64_t matrix) {
  const Value group = groupOf(b), member = memberOf(b);
  const auto at = [&](Value row, Value byte) {
    const Value start = b.emit(Op::Shuffle, {inst.args[0], inst.args[1], b.emitWith(Op::Add, row, 8 * matrix)});
    return b.emit(Op::Add, {start, byte});
  };
  if (!MatrixAccess::of(inst).transposed) return {at(group, b.emitWith(Op::Mul, member, 4))};
  const Value column = b.emitWith(Op::Mul, group, 2), row = b.emitWith(Op::Mul, member, 2);
  return {at(row, column), at(b.emitWith(Op::Add, row, 1), column)};
}

/// `sum` plus the products of the elements that two words hold.
Value addProducts(Builder& b, const Product& product, Value x, Value y, Value sum, bool hasHalfDots) {
  if (product.isInteger()) {
    const uint64_t signs = (product.isSignedA() ? kSignedA : 0) | (product.isSignedB() ? kSignedB : 0);
    return b.emit(Op::Dot4, {x, y, sum}, {.imm = signs});
  }
  if (product.kind == MatrixKind::Tf32) {
    const Value left = b.emitWith(Op::And, x, kTf32Bits);
    return b.emit(Op::Fma, {left, b.emitWith(Op::And, y, kTf32Bits), sum}, {.imm = kExactProduct});
  }
  if (product.kind == MatrixKind::F16 && hasHalfDots) return b.emit(Op::Dot2, {x, y, sum});
  const PairFormat format = product.kind == MatrixKind::F16 ? PairFormat::Halves : PairFormat::Bfloats;
  for (unsigned index = 0; index < 2; ++index)
    sum = b.emit(Op::Fma, {singleFromPair(b, x, format, index), singleFromPair(b, y, format, index), sum},
                 {.imm = kExactProduct});
  return sum;
}

/// C as four singles or integers.
std::vector<Value> widenedSums(Builder& b, const Inst& inst) {
  const Product product = Product::of(inst);
  std::vector<Value> sums;
  for (unsigned i = 0; i < 4; ++i) {
    sums.push_back(product.halfSums
                       ? singleFromPair(b, inst.args[product.firstOfC() + i / 2], PairFormat::Halves, i % 2)
                       : inst.args[product.firstOfC() + i]);
  }
  return sums;
}

std::vector<Value> narrowedSums(Builder& b, const Product& product, const std::vector<Value>& sums) {
  if (!product.halfSums) return sums;
  std::vector<Value> halves;
  for (const Value sum : sums) halves.push_back(b.emitAs(Type::B16, Op::FConvert, {sum}));
  return {pairOf(b, halves[0], halves[1]), pairOf(b, halves[2], halves[3])};
}

}  // namespace

// A lane gets columns 2t and 2t + 1 of rows g and g + 8. B's columns are the rows of its words.
Expansion expandMma(Builder& b, const Inst& inst, bool hasHalfDots, const WholeFactors& known) {
  const Product product = Product::of(inst);
  const auto fetch = [&](size_t operand, Value source) {
    return b.emit(Op::Shuffle, {inst.args[0], inst.args[operand], source});
  };
  const Value rowStart = b.emitWith(Op::And, b.special(Special::Lane), 28);
  const Value columnStart = b.emitWith(Op::Shl, memberOf(b), 3);
  std::vector<Value> sums = widenedSums(b, inst);
  for (size_t panel = 0; panel < product.panels; ++panel) {
    for (uint64_t word = 0; word < 4; ++word) {
      std::array<Value, 2> rows{}, columns{};
      for (size_t line = 0; line < 2; ++line) {
        const size_t index = 8 * panel + 4 * line + word;
        rows[line] = known.rows.empty()
                         ? fetch(Product::kFirstOfA + 2 * panel + line, b.emitWith(Op::Or, rowStart, word))
                         : known.rows[index];
        columns[line] = known.columns.empty()
                            ? fetch(product.firstOfB() + panel, b.emitWith(Op::Or, columnStart, 4 * line + word))
                            : known.columns[index];
      }
      for (size_t i = 0; i < 4; ++i)
        sums[i] = addProducts(b, product, rows[i / 2], columns[i % 2], sums[i], hasHalfDots);
    }
  }
  return narrowedSums(b, product, sums);
}

Expansion expandToPlainMma(Builder& b, const Inst& inst) {
  const Product product = Product::of(inst), plain{product.kind};
  std::vector<Value> args(plain.firstOfC(), b.word(0));
  for (size_t i = 0; i < product.firstOfB(); ++i) args[i] = inst.args[i];
  for (size_t i = 0; i < product.panels; ++i) args[plain.firstOfB() + i] = inst.args[product.firstOfB() + i];
  for (const Value sum : widenedSums(b, inst)) args.push_back(sum);
  return narrowedSums(b, product, b.emitMany(Op::Mma, args, std::vector(4, Type::B32), {.imm = plain.imm()}));
}

Expansion expandDoubleProduct(Builder& b, const Inst& inst) {
  const auto fetch = [&](size_t operand, Term source) {
    const Term whole(b, inst.args[operand]);
    const auto word = [&](Term part) {
      return part.with(b.emit(Op::Shuffle, {inst.args[0], part.as(Type::B32).value(), source.value()})).as(Type::B64);
    };
    const Term low = word(whole);
    return (low | word(whole >> 32) << 32).value();
  };
  const Term rowStart = Term(b, groupOf(b)) * 4, columnStart = Term(b, memberOf(b)) * 8 + 4 * inst.imm;
  Value sum = inst.args[3];
  for (uint64_t k = 0; k < 4; ++k)
    sum = b.emit(Op::Fma, {fetch(1, rowStart + k), fetch(2, columnStart + k), sum}, {.rounding = inst.rounding});
  return std::vector{sum};
}

Expansion expandLoadMatrix(Builder& b, const Inst& inst) {
  std::vector<Value> words;
  for (size_t matrix = 0; matrix < inst.results.size(); ++matrix) {
    std::vector<Value> parts = addressesOf(b, inst, matrix);
    for (Value& part : parts) part = b.emitAs(parts.size() == 1 ? Type::B32 : Type::B16, Op::Load, {part}, kShared);
    words.push_back(parts.size() == 1 ? parts[0] : pairOf(b, parts[0], parts[1]));
  }
  return words;
}

Expansion expandStoreMatrix(Builder& b, const Inst& inst) {
  for (size_t matrix = 0; matrix < MatrixAccess::of(inst).matrices; ++matrix) {
    const Value word = inst.args[2 + matrix];
    const std::vector<Value> addresses = addressesOf(b, inst, matrix);
    for (unsigned i = 0; i < addresses.size(); ++i)
      b.emit(Op::Store, {addresses[i], addresses.size() == 1 ? word : halfOf(b, word, i)}, kShared);
  }
  b.emit(Op::WarpSync, {inst.args[0]});
  return std::vector<Value>{};
}

// A lane wants column g of rows 2t and 2t + 1, which member g / 2 of those groups holds.
Expansion expandTransposeMatrix(Builder& b, const Inst& inst) {
  const Value group = groupOf(b), shift = b.emitWith(Op::Mul, b.emitWith(Op::And, group, 1), 16);
  const Value owner = b.emit(Op::Add, {b.emitWith(Op::Mul, memberOf(b), 8), b.emitWith(Op::ShrU, group, 1)});
  const auto element = [&](uint64_t row) {
    const Value word = b.emit(Op::Shuffle, {inst.args[0], inst.args[1], b.emitWith(Op::Add, owner, 4 * row)});
    return b.resize(b.emit(Op::ShrU, {word, shift}), Type::B16);
  };
  const Value low = element(0);
  return std::vector{pairOf(b, low, element(1))};
}

}  // namespace rewarp::ir
