// On a driver that flushes subnormals, floats.cpp checks each operation by itself, which takes eight times as long as
// the operation. This pass checks far less, by following the *grain* of numbers: one has grain g if it is a multiple of
// 2^g. A product's grain is the sum of its factors', a sum's is the least of its terms', and rounding never lowers it.
// A number of grain -126 is zero or normal. So in
//
//     sum = fma(a, b, sum)
//
// nothing is subnormal as long as `a` and `b` have grain -63, which they do if they are zero or at least 2^-40. The sum
// needs no check, even round a loop, and a factor needs one however many products it is in.
//
// A *stretch* is some such operations of one block, with whatever is computed from them meanwhile. It first runs with
// the driver's instructions. If a check has failed, in it or ever before in this thread, it is repeated with care.

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "compiler/codegen/spirv/arithmetic.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"
#include "compiler/ir/term.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::Builder;
using ir::Inst;
using ir::Op;
using ir::Term;
using ir::Type;
using ir::Value;

/// For a value, the one that a copy of its instruction gives.
using Copies = std::map<Value, Value>;

constexpr int kFinest = -149, kNormal = -126, kOfFactors = kNormal / 2, kCoarsest = 127;
constexpr int kFractionBits = 23, kBias = 127;
/// A check for more than this would fail on ordinary data.
constexpr int kMostDemanded = -50;
/// The operands of a stretch stay in registers until its end.
constexpr unsigned kMostOperations = 32;

int exponentOf(uint64_t bits) { return static_cast<int>(bits >> kFractionBits & 0xff) - kBias; }

int grainOfConstant(uint64_t bits) {
  if ((bits & 0x7fffffff) == 0) return kCoarsest;
  return exponentOf(bits) < kNormal ? kFinest
                                    : exponentOf(bits) - kFractionBits + std::countr_zero(bits | 1 << kFractionBits);
}

class Guard {
 public:
  Guard(ir::Function& body, const FloatSupport& singles)
      : body_(body), singles_(singles), grains_(body.values.size(), kCoarsest), doubt_(body.addVar(Type::B1)) {}

  bool hasWork() const {
    return anyInst(body_, [&](const Inst& inst) { return isGuarded(inst); });
  }

  void run() {
    findGrains();
    bool isFirst = true;
    expand(body_, [&](Builder& b, const Inst& inst) -> ir::Expansion {
      if (std::exchange(isFirst, false)) b.write(doubt_, b.constant(Type::B1, 0));
      if (operations_ == kMostOperations) close(b);
      const bool follows = std::ranges::any_of(inst.args, [&](Value arg) { return postponed_.contains(arg); });
      if (isGuarded(inst) || (follows && isCheap(inst))) return std::vector{postpone(inst)};
      if (follows || has(inst.op, ir::kTerminator)) close(b);
      if (has(inst.op, ir::kTerminator)) checked_.clear();
      return {};
    });
  }

 private:
  static bool isCheap(const Inst& inst) {
    return has(inst.op, ir::kPure) && inst.op != Op::FDiv && inst.op != Op::FSqrt &&
           inst.rounding == ir::Rounding::Nearest;
  }

  /// The grain that an operand must have.
  int demandOn(const Inst& inst, size_t operand) const {
    if (inst.op == Op::FAdd || operand == 2) return kNormal;
    const Value other = inst.args[1 - operand];
    if (body_.isConstant(inst.args[operand])) return kNormal;
    return body_.isConstant(other) ? std::max(kNormal - grainOfConstant(body_.bitsOfConstant(other)), kNormal)
                                   : kOfFactors;
  }

  bool isGuarded(const Inst& inst) const {
    const bool flushes = inst.op == Op::Fma ? singles_.fmaFlushes && singles_.fuses
                                            : singles_.flushes && (inst.op == Op::FAdd || inst.op == Op::FMul);
    if (!flushes || inst.flush || !isCheap(inst) || body_.typeOf(inst.args[0]) != Type::B32) return false;
    if (body_.isConstant(inst.args[0]) && body_.isConstant(inst.args[1])) return false;
    for (size_t i = 0; i < inst.args.size(); ++i) {
      const Value arg = inst.args[i];
      if (body_.isConstant(arg) ? grainOf(arg) < kNormal : demandOn(inst, i) > kMostDemanded) return false;
    }
    return true;
  }

  int grainOf(Value value) const {
    return body_.isConstant(value) ? grainOfConstant(body_.bitsOfConstant(value)) : grains_[value];
  }

  /// A term that nearly cancels a constant is about as large, so its last digit is not far below the constant's.
  int grainBesideConstant(const Inst& inst) const {
    int grain = kFinest;
    for (size_t i = inst.op == Op::Fma ? 2 : 0; inst.op != Op::FMul && i < inst.args.size(); ++i) {
      if (body_.isConstant(inst.args[i]))
        grain = std::max(grain, exponentOf(body_.bitsOfConstant(inst.args[i])) - 2 * kFractionBits - 4);
    }
    return grain;
  }

  /// While no check has failed.
  int grainOfResult(const Inst& inst) const {
    int least = kCoarsest;
    for (size_t i = inst.op == Op::Select ? 1 : 0; i < inst.args.size(); ++i)
      least = std::min(least, grainOf(inst.args[i]));
    switch (inst.op) {
      case Op::FMul:
      case Op::Fma:
      case Op::FAdd:
        return std::max(
            {isGuarded(inst) ? kNormal : kFinest, grainBesideConstant(inst), inst.op == Op::FAdd ? least : kFinest});
      case Op::Phi:
      case Op::Select:
      case Op::FNeg:
      case Op::FAbs:
      case Op::FMin:
      case Op::FMax: return least;
      case Op::SToFloat:
      case Op::UToFloat:
      case Op::FRound: return 0;
      case Op::FConvert: return body_.typeOf(inst.args[0]) == Type::B16 ? -24 : kFinest;
      default: return kFinest;
    }
  }

  /// Starts from the best for each value, so that a sum keeps its grain round a loop.
  void findGrains() {
    for (bool changed = true; std::exchange(changed, false);) {
      for (const ir::Block& block : body_.blocks) {
        for (const Inst& inst : block.insts) {
          for (const Value result : inst.results) {
            const int grain = body_.typeOf(result) == Type::B32 ? grainOfResult(inst) : kFinest;
            changed |= std::exchange(grains_[result], grain) != grain;
          }
        }
      }
    }
  }

  static Value mapped(const Copies& copies, Value value) { return copies.contains(value) ? copies.at(value) : value; }

  Value repeat(Builder& b, Inst inst, Copies& copies) const {
    for (Value& arg : inst.args) arg = mapped(copies, arg);
    return copies[inst.results[0]] = b.emitAs(body_.typeOf(inst.results[0]), inst.op, inst.args, inst);
  }

  void demand(Builder& b, Value value, int grain, const Copies& quick) {
    if (grainOf(value) >= grain || (checked_.contains(value) && checked_[value] >= grain)) return;
    checked_[value] = grain;
    // Doubling drops the sign, and zero then wraps round to the top.
    const Term bits(b, mapped(quick, value));
    const uint64_t least = static_cast<uint64_t>(grain + kFractionBits + kBias) << kFractionBits;
    b.write(doubt_, (Term(b, b.read(doubt_)) | (bits + bits - 1 < 2 * least - 1)).value());
  }

  /// Gives the value that will stand for its result.
  Value postpone(const Inst& inst) {
    const Type type = body_.typeOf(inst.results[0]);
    postponed_.insert(inst.results[0]);
    operations_ += isGuarded(inst) ? 1 : 0;
    return members_.emplace_back(Member{.inst = inst, .var = body_.addVar(type), .result = body_.addValue(type)})
        .result;
  }

  /// Emits the stretch, which so comes after all the loads that stood among its members.
  void close(Builder& b) {
    if (members_.empty()) return;
    Copies quick, careful;
    for (const Member& member : members_) {
      Inst inst = member.inst;
      if (isGuarded(inst)) {
        for (size_t i = 0; i < inst.args.size(); ++i) demand(b, inst.args[i], demandOn(inst, i), quick);
        inst.flush = true;
      }
      b.write(member.var, repeat(b, inst, quick));
    }
    emitIf(b, b.read(doubt_), [&] {
      for (const Member& member : members_) b.write(member.var, repeat(b, member.inst, careful));
    });
    for (const Member& member : members_) b.append({{.imm = member.var}, Op::ReadVar, {}, {member.result}});
    members_.clear();
    postponed_.clear();
    operations_ = 0;
  }

  struct Member {
    Inst inst;
    ir::Var var;
    Value result;
  };

  ir::Function& body_;
  const FloatSupport& singles_;
  std::vector<int> grains_;
  const ir::Var doubt_;
  std::map<Value, int> checked_;  ///< The grains that this block has demanded so far.
  // Of the open stretch.
  std::vector<Member> members_;
  std::set<Value> postponed_;  ///< The members' own results.
  unsigned operations_ = 0;
};

}  // namespace

void guardStretches(ir::Function& body, const Target& target) {
  Guard guard(body, target.singles);
  if (target.quickFloats || !guard.hasWork()) return;
  guard.run();
  buildSsa(body);
  simplify(body);
}

}  // namespace rewarp::codegen::spirv
