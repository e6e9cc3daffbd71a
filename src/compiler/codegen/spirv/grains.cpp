#include "compiler/codegen/spirv/grains.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace rewarp::codegen::spirv {
namespace {

using ir::Inst;
using ir::Op;
using ir::Type;
using ir::Value;

constexpr int kFinest = -149, kNormal = -126, kCoarsest = 127;
constexpr int kFractionBits = 23, kBias = 127;
/// A check for more than this would fail on ordinary data.
constexpr int kMostDemanded = -50;

int exponentOf(uint64_t bits) { return static_cast<int>(bits >> kFractionBits & 0xff) - kBias; }

int grainOfConstant(uint64_t bits) {
  if ((bits & 0x7fffffff) == 0) return kCoarsest;
  return exponentOf(bits) < kNormal ? kFinest
                                    : exponentOf(bits) - kFractionBits + std::countr_zero(bits | 1 << kFractionBits);
}

}  // namespace

// The bits times -2 have lost their sign, and are the higher the smaller the single is, except that zero stays zero.
// A compiler that knew the factor would take two instructions to multiply by it.
ir::Term mayBeFinerThan(int grain, std::span<const Value> singles, ir::Term zero) {
  const ir::Term factor = zero - 2;
  ir::Term highest = zero.like(0);
  for (const Value single : singles) highest = highest.apply(Op::MaxU, zero.with(single) * factor);
  const uint64_t leastThatPasses = static_cast<uint64_t>(grain + kFractionBits + kBias) << kFractionBits;
  return highest > (uint64_t{1} << 32) - 2 * leastThatPasses;
}

// Starts from the best for each value, so that a sum keeps its grain round a loop.
Grains::Grains(const ir::Function& body, const FloatSupport& singles, bool sharedIsChecked)
    : body_(body), singles_(singles), sharedIsChecked_(sharedIsChecked), grains_(body.values.size(), kCoarsest) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (const ir::Block& block : body_.blocks) {
      for (const Inst& inst : block.insts) {
        for (const Value result : inst.results) {
          const int grain = body_.typeOf(result) == Type::B32 ? ofResult(inst) : kFinest;
          changed |= std::exchange(grains_[result], grain) != grain;
        }
      }
    }
  }
  for (const ir::Block& block : body_.blocks) {
    for (const Inst& inst : block.insts) {
      for (size_t side = 0; inst.op == Op::FAdd && side < 2; ++side) {
        if (!body_.isConstant(inst.args[side]) && of(inst.args[side]) >= kGrainOfFactors)
          unknownTerms_[inst.results[0]] = inst.args[1 - side];
      }
    }
  }
}

Value Grains::toCheck(Value value, int grain) const {
  return grain <= kGrainOfFactors && unknownTerms_.contains(value) ? unknownTerms_.at(value) : value;
}

int Grains::of(Value value) const {
  return body_.isConstant(value) ? grainOfConstant(body_.bitsOfConstant(value)) : grains_[value];
}

int Grains::demandOn(const Inst& inst, size_t operand) const {
  if ((inst.op != Op::FMul && inst.op != Op::Fma) || operand == 2 || body_.isConstant(inst.args[operand]))
    return kNormal;
  const Value other = inst.args[1 - operand];
  return body_.isConstant(other) ? std::max(kNormal - of(other), kNormal) : kGrainOfFactors;
}

bool Grains::isGuarded(const Inst& inst) const {
  // These give no subnormal unless they are given one.
  if (inst.op == Op::ApproxSqrt || inst.op == Op::ApproxRsqrt || inst.op == Op::ApproxLog2)
    return !inst.flush && singles_.approximationsThatFlush.contains(inst.op) && !body_.isConstant(inst.args[0]);
  const bool flushes = inst.op == Op::Fma ? singles_.fmaFlushes && singles_.fuses
                                          : singles_.flushes && (inst.op == Op::FAdd || inst.op == Op::FMul);
  if (!flushes || inst.flush || inst.rounding != ir::Rounding::Nearest || body_.typeOf(inst.args[0]) != Type::B32)
    return false;
  if (body_.isConstant(inst.args[0]) && body_.isConstant(inst.args[1])) return false;
  for (size_t i = 0; i < inst.args.size(); ++i) {
    const Value arg = inst.args[i];
    if (body_.isConstant(arg) ? of(arg) < kNormal : demandOn(inst, i) > kMostDemanded) return false;
  }
  return true;
}

// A term that nearly cancels a constant is about as large, so its last digit is not far below the constant's.
int Grains::besideConstant(const Inst& inst) const {
  int grain = kFinest;
  for (size_t i = inst.op == Op::Fma ? 2 : 0; inst.op != Op::FMul && i < inst.args.size(); ++i) {
    if (body_.isConstant(inst.args[i]))
      grain = std::max(grain, exponentOf(body_.bitsOfConstant(inst.args[i])) - 2 * kFractionBits - 4);
  }
  return grain;
}

int Grains::ofResult(const Inst& inst) const {
  int least = kCoarsest;
  for (size_t i = inst.op == Op::Select ? 1 : 0; i < inst.args.size(); ++i) least = std::min(least, of(inst.args[i]));
  switch (inst.op) {
    case Op::FMul:
    case Op::Fma:
    case Op::FAdd:
      return std::max(
          {isGuarded(inst) ? kNormal : kFinest, besideConstant(inst), inst.op == Op::FAdd ? least : kFinest});
    case Op::Phi:
    case Op::Select:
    case Op::FNeg:
    case Op::FAbs:
    case Op::FMin:
    case Op::FMax: return least;
    case Op::SToFloat:
    case Op::UToFloat:
    case Op::FRound: return 0;
    case Op::Load: return sharedIsChecked_ && inst.space == ir::Space::Shared ? kGrainOfFactors : kFinest;
    case Op::FConvert: return body_.typeOf(inst.args[0]) == Type::B16 ? -24 : kFinest;
    default: return kFinest;
  }
}

}  // namespace rewarp::codegen::spirv
