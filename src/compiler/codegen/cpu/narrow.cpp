// Programs for images compute on bytes in 32-bit integers, since a GPU has no other. Where every step is sure to fit
// 16 bits, a warp needs half the registers.
//
//     a = ExtendU byte0; b = ExtendU byte1         0 to 255
//     d = Sub a, b                                 -255 to 255
//     m = MaxS d, (Sub 0, d)                       0 to 255
//     Store (Truncate m)
//
// Each value that comes from bytes gets a *range*, and a 16-bit twin. Those of the wide values that nothing else needs
// are then dead.

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "compiler/codegen/cpu/lower.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"
#include "support/bits.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

/// Widening a result again costs about as much as is saved on so many operations.
constexpr size_t kCostOfWidening = 3;

/// Of a B32, read as signed.
struct Range {
  int64_t low, high;

  bool fitsSigned() const { return low >= INT16_MIN && high <= INT16_MAX; }
  bool fitsUnsigned() const { return low >= 0 && high <= UINT16_MAX; }
  bool fits() const { return fitsSigned() || fitsUnsigned(); }
};

/// The values of one block that fit 16 bits.
class Ranges {
 public:
  Ranges(const Function& function, const Block& block) : function_(function) {
    for (const Inst& inst : block.insts) {
      if (!has(inst.op, kPure) || function.typeOf(inst.results[0]) != Type::B32) continue;
      if (const std::optional<Range> range = derive(inst); range && range->fits()) ranges_[inst.results[0]] = *range;
      if (inst.op == Op::Sub && function.isConstant(inst.args[0]) && function.bitsOfConstant(inst.args[0]) == 0)
        negated_[inst.results[0]] = inst.args[1];
    }
  }

  bool isNarrow(Value value) const { return ranges_.contains(value); }

  std::optional<Range> of(Value value) const {
    if (isNarrow(value)) return ranges_.at(value);
    const int64_t number = signExtend(function_.bitsOfConstant(value), 32);
    const Range range{number, number};
    return function_.isConstant(value) && range.fits() ? std::optional(range) : std::nullopt;
  }

 private:
  std::optional<Range> derive(const Inst& inst) const {
    if (inst.op == Op::ExtendU && function_.typeOf(inst.args[0]) == Type::B8) return Range{0, UINT8_MAX};
    if (inst.op == Op::ExtendS && function_.typeOf(inst.args[0]) == Type::B8) return Range{INT8_MIN, INT8_MAX};
    if (inst.args.size() < 2) return std::nullopt;
    const Value left = inst.args[inst.args.size() - 2], right = inst.args.back();
    if (!of(left) || !of(right) || (!isNarrow(left) && !isNarrow(right))) return std::nullopt;
    const Range a = *of(left), b = *of(right);
    const bool isShift = b.low == b.high && b.low >= 0 && b.low < 32;
    const bool compares = (a.fitsSigned() && b.fitsSigned()) || (a.fitsUnsigned() && b.fitsUnsigned());
    switch (inst.op) {
      case Op::Add: return Range{a.low + b.low, a.high + b.high};
      case Op::Sub: return Range{a.low - b.high, a.high - b.low};
      case Op::Mul: {
        const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
        return Range{low, high};
      }
      case Op::Shl: return when(isShift && b.low < 16, {a.low << (b.low & 15), a.high << (b.low & 15)});
      case Op::ShrS:
      case Op::ShrU:
        return when(isShift && (inst.op == Op::ShrS || a.low >= 0), {a.low >> (b.low & 31), a.high >> (b.low & 31)});
      case Op::And: return when(a.low >= 0 && b.low >= 0, {0, std::min(a.high, b.high)});
      case Op::MinS:
      case Op::MinU:
        return when(compares && (inst.op == Op::MinS || std::min(a.low, b.low) >= 0),
                    {std::min(a.low, b.low), std::min(a.high, b.high)});
      case Op::MaxS:
      case Op::MaxU: {
        const bool isMagnitude = negated_.contains(right) && negated_.at(right) == left;
        return when(compares && (inst.op == Op::MaxS || std::min(a.low, b.low) >= 0),
                    {std::max({a.low, b.low, isMagnitude ? 0 : a.low}), std::max(a.high, b.high)});
      }
      case Op::Select: return Range{std::min(a.low, b.low), std::max(a.high, b.high)};
      default: return std::nullopt;
    }
  }

  static std::optional<Range> when(bool holds, Range range) { return holds ? std::optional(range) : std::nullopt; }

  const Function& function_;
  std::map<Value, Range> ranges_;
  std::map<Value, Value> negated_;
};

/// `uses` counts them in the whole function.
bool pays(const Block& block, const Ranges& ranges, const std::vector<uint32_t>& uses) {
  std::map<Value, uint32_t> wideUses;
  size_t operations = 0;
  for (const Inst& inst : block.insts) {
    const bool isNarrow = inst.results.size() == 1 && ranges.isNarrow(inst.results[0]);
    if (isNarrow) wideUses[inst.results[0]] = uses[inst.results[0]];
    operations += isNarrow ? 1 : 0;
    for (const Value arg : inst.args) {
      if ((isNarrow || inst.op == Op::Truncate) && wideUses.contains(arg)) --wideUses[arg];
    }
  }
  const size_t widened = std::ranges::count_if(wideUses, [](const auto& each) { return each.second != 0; });
  return operations > kCostOfWidening * widened + 1;
}

Value emitTwin(Builder& b, const Inst& inst, const Ranges& ranges, const std::map<Value, Value>& twins) {
  const Range range = *ranges.of(inst.results[0]);
  if (range.low == range.high) return b.constant(Type::B16, range.low & 0xffff);
  if (inst.args.size() == 1) return b.resize(inst.args[0], Type::B16, inst.op == Op::ExtendS);
  std::vector<Value> args = inst.args;
  bool isSigned = false;
  for (Value& arg : std::span(args).last(2)) {
    isSigned |= ranges.of(arg)->low < 0;
    arg = twins.contains(arg) ? twins.at(arg) : b.constant(Type::B16, ranges.of(arg)->low & 0xffff);
  }
  switch (inst.op) {
    case Op::ShrS:
    case Op::ShrU:
      return b.emitWith(isSigned ? Op::ShrS : Op::ShrU, args[0], std::min<int64_t>(ranges.of(inst.args[1])->low, 15));
    case Op::MinS:
    case Op::MinU: return b.emit(isSigned ? Op::MinS : Op::MinU, args);
    case Op::MaxS:
    case Op::MaxU: return b.emit(isSigned ? Op::MaxS : Op::MaxU, args);
    default: return b.emit(inst.op, args);
  }
}

void narrowBlock(Function& function, BlockId block, const Ranges& ranges) {
  Builder b(function, block);
  std::map<Value, Value> twins;
  for (Inst& inst : std::exchange(function.blocks[block].insts, {})) {
    b.at(inst.position);
    if (inst.results.size() == 1 && ranges.isNarrow(inst.results[0])) {
      const Value twin = twins[inst.results[0]] = emitTwin(b, inst, ranges, twins);
      inst = {{}, ranges.of(inst.results[0])->low < 0 ? Op::ExtendS : Op::ExtendU, {twin}, inst.results};
    }
    b.append(std::move(inst));
  }
}

/// Follows single bytes into the words that they are packed in.
class Packing {
 public:
  /// For each byte of a value, from the lowest: the B8 that it is, or kNone for zero.
  using Bytes = std::array<Value, 4>;

  explicit Packing(const Function& function) : function_(function) {}

  const Bytes* find(Value value) const { return known_.contains(value) ? &known_.at(value) : nullptr; }

  void note(const Inst& inst) {
    if (const std::optional<Bytes> bytes = derive(inst)) known_[inst.results[0]] = *bytes;
  }

 private:
  std::optional<Bytes> derive(const Inst& inst) const {
    if (!has(inst.op, kPure) || function_.typeOf(inst.results[0]) == Type::B64) return std::nullopt;
    if (inst.op == Op::ExtendU && function_.typeOf(inst.args[0]) == Type::B8)
      return Bytes{inst.args[0], kNone, kNone, kNone};
    const Bytes *first = find(inst.args[0]), *second = inst.args.size() > 1 ? find(inst.args[1]) : nullptr;
    if (first == nullptr) return std::nullopt;
    const uint64_t constant = function_.bitsOfConstant(inst.args.back());
    const bool isConstant = function_.isConstant(inst.args.back());
    const unsigned size = bytesOf(function_.typeOf(inst.results[0]));
    Bytes bytes{kNone, kNone, kNone, kNone};
    for (unsigned i = 0; i < size; ++i) {
      const unsigned selector = constant >> 4 * i & 15;
      if (inst.op == Op::ExtendU || inst.op == Op::Truncate) {
        bytes[i] = (*first)[i];
      } else if (inst.op == Op::Shl && isConstant && constant % 8 == 0 && constant / 8 < size) {
        bytes[i] = i < constant / 8 ? kNone : (*first)[i - constant / 8];
      } else if (inst.op == Op::Or && second != nullptr && ((*first)[i] == kNone || (*second)[i] == kNone)) {
        bytes[i] = std::min((*first)[i], (*second)[i]);
      } else if (inst.op == Op::BytePermute && second != nullptr && isConstant && selector < 8) {
        bytes[i] = (selector < 4 ? *first : *second)[selector % 4];
      } else {
        return std::nullopt;
      }
    }
    return bytes;
  }

  const Function& function_;
  std::map<Value, Bytes> known_;
};

/// NVIDIA's compiler packs bytes into a word only to multiply them by constants in one instruction.
void unpackDots(Function& function) {
  Packing packing(function);
  expandInstructions(function, [&](Builder& b, const Inst& inst) {
    packing.note(inst);
    const Packing::Bytes* bytes = inst.op == Op::Dot4 ? packing.find(inst.args[0]) : nullptr;
    if (bytes == nullptr || !function.isConstant(inst.args[1])) return kNone;
    Value sum = inst.args[2];
    for (unsigned i = 0; i < bytes->size(); ++i) {
      if ((*bytes)[i] == kNone) continue;
      const uint64_t bits = function.bitsOfConstant(inst.args[1]) >> 8 * i & 0xff;
      const uint64_t factor = (inst.imm & kSignedB) != 0 ? signExtend(bits, 8) : bits;
      const Value byte = b.resize((*bytes)[i], Type::B32, (inst.imm & kSignedA) != 0);
      sum = b.emit(Op::Add, {b.emitWith(Op::Mul, byte, factor), sum});
    }
    return sum;
  });
}

}  // namespace

void narrowIntegers(ir::Function& function) {
  const auto widensByte = [&](const Inst& inst) {
    return (inst.op == Op::ExtendU || inst.op == Op::ExtendS) && function.typeOf(inst.args[0]) == Type::B8;
  };
  if (!anyInst(function, widensByte)) return;
  unpackDots(function);
  removeDeadCode(function);
  std::vector<uint32_t> uses(function.values.size());
  for (const Block& block : function.blocks) {
    for (const Inst& inst : block.insts) {
      for (const Value arg : inst.args) ++uses[arg];
    }
  }
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    const Ranges ranges(function, function.blocks[block]);
    if (pays(function.blocks[block], ranges, uses)) narrowBlock(function, block, ranges);
  }
}

}  // namespace rewarp::codegen::cpu
