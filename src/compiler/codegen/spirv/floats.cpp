// A driver may flush subnormals, round a fused multiply-add twice, and miss a quotient by 2.5 units in the last place.
// Each operation therefore has up to three forms, and takes the first that is right:
//
//   - the driver's own instruction, called *raw* here;
//   - a few raw instructions that are right for ordinary operands, with a branch to a slower form for the others;
//   - the same operation in a wider format, or in integers (soft_float.h).

#include <algorithm>

#include "compiler/codegen/spirv/arithmetic.h"
#include "compiler/codegen/spirv/soft_float.h"
#include "compiler/ir/immediates.h"

namespace rewarp::codegen::spirv {
namespace {

using ir::Inst;
using ir::Op;
using ir::Rounding;
using ir::Term;
using ir::Type;
using Terms = std::vector<Term>;

Term raw(Op op, const Terms& operands, const ir::Attributes& attributes = {}) {
  std::vector<ir::Value> args;
  for (const Term& operand : operands) args.push_back(operand.value());
  return operands[0].with(operands[0].builder().emit(op, args, attributes));
}

Term rawConvert(Op op, Term x, Type to) { return x.with(x.builder().emitAs(to, op, {x.value()})); }
Term rawCompare(Term x, Term y, uint64_t outcomes) { return raw(Op::FCompare, {x, y}, {.imm = outcomes}); }
Term negated(Term x) { return x.apply(Op::FNeg); }
Term absolute(Term x) { return x.apply(Op::FAbs); }
Term sum(Term x, Term y) { return x.apply(Op::FAdd, y); }
Term difference(Term x, Term y) { return sum(x, negated(y)); }
Term product(Term x, Term y) { return x.apply(Op::FMul, y); }
Term fused(Term x, Term y, Term z) { return raw(Op::Fma, {x, y, z}); }
Term powerLike(Term x, int exponent) { return x.like(formatOf(x).powerOfTwo(exponent)); }

/// Zero or subnormal.
Term isTiny(Term x) { return (x & formatOf(x).infinity()) == 0; }
Term isSubnormal(Term x) { return magnitudeOf(x) - 1 < formatOf(x).leastNormal() - 1; }
Term flushed(Term x) { return select(isTiny(x), signOf(x), x); }

/// Whether the bits of a positive number are not from 2^lowest up to 2^highest.
Term isOutside(Term bits, int lowest, int highest) {
  const FloatFormat format = formatOf(bits);
  return bits - format.powerOfTwo(lowest) >= format.powerOfTwo(highest) - format.powerOfTwo(lowest);
}

/// From this exponent up, a number is too coarse to be changed by adding a subnormal, or to leave one as its error.
int safeExponent(Term x) { return 4 + static_cast<int>(formatOf(x).fractionBits) - formatOf(x).bias(); }
Term isExtreme(Term x) { return isOutside(magnitudeOf(x), safeExponent(x), formatOf(x).bias() - 1); }

/// What rounding took from `total`, the sum of x and y (Knuth's two-sum).
Term errorOfSum(Term x, Term y, Term total) {
  const Term shareOfY = difference(total, x);
  return sum(difference(x, difference(total, shareOfY)), difference(y, shareOfY));
}

/// Turns a result that was rounded to nearest into a directed one, given where the exact result lies.
Term redirected(Term nearest, Term negative, Term exactIsBelow, Term exactIsAbove, Rounding rounding) {
  const Term inward = nearest - select(negative, exactIsAbove, exactIsBelow).as(nearest.type());
  const Term outward = nearest + select(negative, exactIsBelow, exactIsAbove).as(nearest.type());
  if (rounding == Rounding::Zero) return inward;
  return rounding == Rounding::Down ? select(negative, outward, inward) : select(negative, inward, outward);
}

/// A whole number below 2^fractionBits, times 2^exponent. It is the fraction of a float whose last place is that large.
Term scaledCount(Term count, int exponent) {
  const Term base = powerLike(count, exponent + static_cast<int>(formatOf(count).fractionBits));
  return difference(base | count, base);
}

/// The inverse, rounding to nearest.
Term countOf(Term x, int exponent) {
  const Term base = powerLike(x, exponent + static_cast<int>(formatOf(x).fractionBits));
  return sum(absolute(x), base) - base;
}

constexpr int kLeastSingle = -149, kLift = 24;

/// A tiny single times 2^24, which is normal.
Term lifted(Term x) { return scaledCount(magnitudeOf(x), kLeastSingle + kLift) | signOf(x); }

/// A single times 2^-24, which may be subnormal.
Term lowered(Term x) {
  const Term becomesTiny = magnitudeOf(x) < powerLike(x, kLift - 126);
  return select(becomesTiny, countOf(x, kLeastSingle + kLift) | signOf(x), product(x, powerLike(x, -kLift)));
}

/// For a driver whose approximations flush in any mode.
Term approximateWithSubnormals(Op op, Term x) {
  const Term tiny = isTiny(x), lift = x.like(0x41c00000);  // 24.0
  const auto atLifted = [&] { return select(tiny, lifted(x), x).apply(op); };
  switch (op) {
    case Op::ApproxRcp: {
      const Term huge = magnitudeOf(x) >= powerLike(x, 126);
      const Term result = select(huge, product(x, powerLike(x, -kLift)), select(tiny, lifted(x), x)).apply(op);
      return select(huge, lowered(result), select(tiny, product(result, powerLike(x, kLift)), result));
    }
    case Op::ApproxSqrt:
    case Op::ApproxRsqrt: {
      const Term result = atLifted();
      return select(tiny, product(result, powerLike(x, op == Op::ApproxSqrt ? -kLift / 2 : kLift / 2)), result);
    }
    case Op::ApproxLog2: {
      const Term result = atLifted();
      return select(tiny, difference(result, lift), result);
    }
    case Op::ApproxExp2: {
      const Term underflows = rawCompare(x, x.like(0xc2fc0000), ir::kLess);  // -126.0
      const Term result = select(underflows, sum(x, lift), x).apply(op);
      return select(underflows, lowered(result), result);
    }
    default: return x.apply(op);
  }
}

class FloatRules {
 public:
  /// With a var for `doubt`, rare operands only set that.
  FloatRules(const Target& target, ir::Var doubt) : target_(target), doubt_(doubt) {}

  Term expand(const Inst& inst, Terms operands, Type result) const {
    if (!inst.flush) return exact(inst, operands, result);
    if (hardwareFlushes(inst, operands)) return raw(inst.op, operands, {.imm = inst.imm});
    if (flushesAsFma(inst, operands[0])) {
      const Term a = operands[0], b = operands[1];
      return inst.op == Op::FAdd ? fused(a, powerLike(a, 0), b) : fused(a, b, a.like(formatOf(a).sign()));
    }
    const bool converts = inst.op == Op::FConvert;
    const bool fromInteger = inst.op == Op::SToFloat || inst.op == Op::UToFloat;
    // A subnormal single is zero as a half or an integer anyway, and a half is never subnormal as a single.
    const bool toInteger = inst.op == Op::FloatToS || inst.op == Op::FloatToU;
    const bool withHalf =
        converts && inst.rounding == Rounding::Nearest && (result == Type::B16 || operands[0].type() == Type::B16);
    if (fromInteger || toInteger || withHalf) return exact(inst, operands, result);
    const auto flush = [&](Term x) { return converts && x.type() != Type::B32 ? x : flushed(x); };
    for (Term& operand : operands) operand = inst.op == Op::ApproxExp2 ? operand : flush(operand);
    const Term value = inst.op >= Op::ApproxRcp ? operands[0].apply(inst.op) : exact(inst, operands, result);
    const bool mayUnderflow = inst.op != Op::FCompare && inst.op != Op::FNeg && inst.op != Op::FAbs &&
                              inst.op != Op::FMin && inst.op != Op::FMax && inst.op != Op::FRound &&
                              inst.op != Op::ApproxSqrt && inst.op != Op::ApproxRsqrt && inst.op != Op::ApproxLog2;
    return mayUnderflow ? flush(value) : value;
  }

 private:
  Term unless(Term rare, Term usual, const std::function<Term()>& otherwise) const {
    if (doubt_ == ir::kNone) return ir::unless(rare, usual, otherwise);
    ir::Builder& b = rare.builder();
    b.write(doubt_, (rare.with(b.read(doubt_)) | rare).value());
    return usual;
  }

  const FloatSupport& support(Term x) const { return target_.floats(x.type()); }
  bool keeps(Term x) const { return support(x).keepsSubnormals || target_.quickFloats; }
  bool keeps(Op op, Term x) const {
    return op == Op::Fma ? support(x).fmaKeepsSubnormals || target_.quickFloats : keeps(x);
  }

  bool flushesAsFma(const Inst& inst, Term x) const {
    return (inst.op == Op::FAdd || inst.op == Op::FMul) && inst.rounding == Rounding::Nearest &&
           x.type() == Type::B32 && support(x).fmaFlushes && support(x).fuses && !support(x).flushes;
  }

  /// A driver may drop an operation that changes nothing but subnormals, such as multiplying by one.
  bool hardwareFlushes(const Inst& inst, const Terms& operands) const {
    const FloatSupport& singles = target_.singles;
    if (inst.op >= Op::ApproxRcp && inst.op <= Op::ApproxCos)
      return singles.flushes || singles.approximationsThatFlush.contains(inst.op);
    if (operands[0].type() != Type::B32 || !(inst.op == Op::Fma ? singles.fmaFlushes : singles.flushes)) return false;
    const auto hasOperand = [&](uint64_t magnitude) {
      return std::ranges::any_of(
          operands, [&](Term x) { return x.isConstant() && (x.bitsOfConstant() & 0x7fffffff) == magnitude; });
    };
    if (inst.rounding != Rounding::Nearest) return false;
    switch (inst.op) {
      case Op::FAdd: return !hasOperand(0);
      case Op::FMul: return !hasOperand(0x3f800000);
      case Op::Fma: return target_.singles.fuses || target_.quickFloats;
      case Op::FMin:
      case Op::FMax: return target_.ordersZeros;
      case Op::FCompare: return true;
      default: return false;
    }
  }

  Term exact(const Inst& inst, const Terms& operands, Type result) const {
    const Term x = operands[0];
    switch (inst.op) {
      case Op::FAdd:
      case Op::FMul:
      case Op::Fma:
        return inst.rounding == Rounding::Nearest ? nearest(inst.op, operands)
                                                  : directed(inst.op, operands, inst.rounding);
      case Op::FDiv: return divide(x, operands[1], inst.rounding);
      case Op::FSqrt: return squareRoot(x, inst.rounding);
      case Op::FNeg: return x ^ formatOf(x).sign();
      case Op::FAbs: return magnitudeOf(x);
      case Op::FMin:
      case Op::FMax:
        if (target_.ordersZeros && support(x).exists && keeps(x)) return raw(inst.op, operands);
        return soft::extremum(x, operands[1], inst.op == Op::FMin);
      case Op::FRound: return roundToWhole(x, inst.rounding);
      case Op::FCompare: return compare(x, operands[1], inst.imm);
      case Op::FConvert:
        if (result > x.type()) return widen(x, result);
        return inst.rounding == Rounding::Nearest ? narrow(x, result) : soft::convert(x, result, inst.rounding);
      case Op::FloatToS:
      case Op::FloatToU: return toInteger(inst.op, x, result);
      case Op::SToFloat:
      case Op::UToFloat: return fromInteger(inst.op, x, result, inst.rounding);
      default: {
        const bool keepsSubnormals = target_.quickFloats || support(x).approximationsThatKeep.contains(inst.op);
        return keepsSubnormals ? x.apply(inst.op) : approximateWithSubnormals(inst.op, x);
      }
    }
  }

  Term widen(Term x, Type to) const {
    if (x.type() == to) return x;
    if (x.type() == Type::B16) return widen(singleOfHalf(x), to);
    if (!target_.doubles.exists) return soft::convert(x, to, Rounding::Nearest);
    const Term usual = rawConvert(Op::FConvert, x, to);
    if (target_.singles.keepsSubnormals) return usual;
    return select(isTiny(x), scaledCount(magnitudeOf(x).as(to), kLeastSingle) | signOf(x).as(to) << 32, usual);
  }

  Term singleOfHalf(Term x) const {
    if (target_.halves.exists) return rawConvert(Op::FConvert, x, Type::B32);
    const Term magnitude = magnitudeOf(x).as(Type::B32), moved = magnitude << 13;
    const Term finite = select(isTiny(x), scaledCount(magnitude, -24), moved + ((127 - 15) << 23));
    return select(magnitude >= 0x7c00, moved | 0x7f800000, finite) | signOf(x).as(Type::B32) << 16;
  }

  Term narrow(Term x, Type to) const {
    if (x.type() == to) return x;
    // Drivers go from doubles to halves through singles, which rounds twice.
    const bool direct = support(x).exists && target_.floats(to).exists && bitsOf(x.type()) == 2 * bitsOf(to);
    if (!direct) return soft::convert(x, to, Rounding::Nearest);
    const Term usual = rawConvert(Op::FConvert, x, to);
    if (target_.floats(to).keepsSubnormals) return usual;
    const Term tiny = countOf(x, kLeastSingle).as(to) | (signOf(x) >> 32).as(to);
    return select(magnitudeOf(x) < powerLike(x, -126), tiny, usual);
  }

  static Term inIntegers(Op op, const Terms& in, Rounding rounding) {
    if (op == Op::FAdd) return soft::fusedMultiplyAdd(in[0], powerLike(in[0], 0), in[1], rounding);
    return soft::fusedMultiplyAdd(in[0], in[1], op == Op::Fma ? in[2] : signOf(in[0] ^ in[1]), rounding);
  }

  /// The next format has over twice the precision, so a product is exact in it, and rounding a sum twice is harmless.
  /// That fails for the sum of a product, which is therefore first rounded to odd: to the neighbour whose last bit
  /// is 1.
  Term inWiderFormat(Op op, Terms in) const {
    const Type type = in[0].type(), wider = type == Type::B16 ? Type::B32 : Type::B64;
    if (type == Type::B64 || !target_.floats(wider).exists) return inIntegers(op, in, Rounding::Nearest);
    for (Term& operand : in) operand = widen(operand, wider);
    if (op != Op::Fma) return narrow(raw(op, in), type);
    const Term exactProduct = product(in[0], in[1]), total = sum(exactProduct, in[2]);
    const Term error = errorOfSum(exactProduct, in[2], total);
    const Term odd = (total - (total ^ error).isNegative().as(wider)) | 1;
    return narrow(select(rawCompare(error, error.like(0), ir::kLess | ir::kGreater), odd, total), type);
  }

  Term nearest(Op op, const Terms& in) const {
    const bool splits = op == Op::Fma && !support(in[0]).fuses && !target_.quickFloats;
    if (!support(in[0]).exists || splits) return inWiderFormat(op, in);
    const Term usual = raw(op, in);
    if (keeps(op, usual)) return usual;
    Term doubtful = magnitudeOf(usual) < powerLike(usual, safeExponent(usual));
    for (size_t i = 0; op != Op::FAdd && i < in.size(); ++i) doubtful = doubtful | isSubnormal(in[i]);
    return unless(doubtful, usual, [&] { return inWiderFormat(op, in); });
  }

  /// NVIDIA's mathematics has these in its common paths: `expf` rounds a small product down onto a large constant, and
  /// `roundf` adds a half toward zero.
  Term directed(Op op, const Terms& in, Rounding rounding) const {
    const auto slowly = [&] { return inIntegers(op, in, rounding); };
    const Term a = in[0], b = in[1];
    if (op == Op::FMul || !support(a).exists || (op == Op::Fma && !support(a).fuses)) return slowly();
    const Term result = raw(op, in);
    // A result that is near a constant addend has that one's sign and size.
    const bool isNearConstant = op == Op::Fma && in[2].isConstant();
    const Term typical = isNearConstant ? in[2] : result;
    Term doubtful = isExtreme(typical);
    for (const Term factor : {a, b}) {
      if (!keeps(op, a))
        doubtful = doubtful | (op == Op::Fma ? isSubnormal(factor) : isExtreme(factor) & (factor != 0));
    }
    if (op == Op::FAdd) {
      const Term error = errorOfSum(a, b, result), zero = a.like(0);
      const Term below = rawCompare(error, zero, ir::kLess), above = rawCompare(error, zero, ir::kGreater);
      return unless(doubtful, redirected(result, result.isNegative(), below, above, rounding), slowly);
    }
    // Numbers within a factor of two have an exact difference. An error that underflows keeps its sign, and one that
    // is exactly zero is positive, so each direction gets its own.
    const Term c = in[2];
    const uint64_t doubling = formatOf(a).leastNormal();
    const Term below = fused(a, b, difference(c, result)).isNegative();
    const Term above = fused(negated(a), b, difference(result, c)).isNegative();
    return unless(doubtful | (result - c + doubling > 2 * doubling),
                  redirected(result, typical.isNegative(), below, above, rounding), slowly);
  }

  bool canRefine(Term x, Rounding rounding) const {
    return rounding == Rounding::Nearest && x.type() != Type::B16 && support(x).exists && support(x).fuses;
  }

  /// Vulkan's estimates have 22 bits in either format, and each step of refining doubles that.
  static int refinements(Term x) { return x.type() == Type::B64 ? 2 : 0; }

  /// Whether a number is so large that its remainders cannot be subnormal.
  static Term leavesNormalRemainders(Term x) {
    const FloatFormat format = formatOf(x);
    const int exponent = 2 * static_cast<int>(format.fractionBits) + 3 - format.bias();
    return rawCompare(x, powerLike(x, exponent), ir::kGreater | ir::kEqual);
  }

  struct Correction {
    Term result, isSure;
  };

  /// Rounds `estimate + remainder * slope`, where the slope is right to a few units in its last place. It tries one
  /// that is surely too small and one that is surely too large. Where both round alike, so does the exact result, and
  /// that is so for all but a few operands in a million. An infinity or a NaN on the way leaves it unsure.
  static Correction corrected(Term estimate, Term remainder, Term slope) {
    constexpr uint64_t kMargin = 32;
    const Term low = fused(remainder, slope - kMargin, estimate), high = fused(remainder, slope + kMargin, estimate);
    return {.result = low, .isSure = rawCompare(low, high, ir::kEqual)};
  }

  /// Where the driver's reciprocal takes many instructions to keep subnormals, and its inverse root takes one. A
  /// divisor whose square leaves the normal range gives an infinity or zero there, and so an unsure quotient.
  Term divideByInverseRoot(Term a, Term b) const {
    const Term reciprocal = product(b, b).apply(Op::ApproxRsqrt), estimate = product(absolute(a), reciprocal);
    const auto [quotient, isSure] = corrected(estimate, fused(negated(absolute(b)), estimate, absolute(a)), reciprocal);
    const Term isLarge = leavesNormalRemainders(absolute(a)) & leavesNormalRemainders(estimate);
    return unless(~(isSure & (isLarge | rawCompare(a, a.like(0), ir::kEqual))), quotient | signOf(a ^ b),
                  [&] { return soft::divide(a, b, Rounding::Nearest); });
  }

  Term divide(Term a, Term b, Rounding rounding) const {
    if (!canRefine(a, rounding)) {
      const bool takesEstimate = target_.quickFloats && support(a).exists && rounding == Rounding::Nearest;
      return takesEstimate ? a.apply(Op::FDiv, b) : soft::divide(a, b, rounding);
    }
    const FloatSupport& floats = support(a);
    if (!b.isConstant() && floats.keepsSubnormals && floats.approximationsThatKeep.contains(Op::ApproxRcp) &&
        floats.approximationsThatFlush.contains(Op::ApproxRsqrt))
      return divideByInverseRoot(a, b);
    const Term one = powerLike(a, 0);
    Term reciprocal = one.apply(Op::FDiv, b);
    for (int step = 0; step < refinements(a); ++step)
      reciprocal = fused(fused(negated(b), reciprocal, one), reciprocal, reciprocal);
    const Term estimate = product(a, reciprocal);
    const auto [quotient, isSure] = corrected(estimate, fused(negated(b), estimate, a), reciprocal);
    const Term isLarge = leavesNormalRemainders(absolute(a)) & leavesNormalRemainders(absolute(estimate));
    const Term isModerate = leavesNormalRemainders(absolute(b)) & leavesNormalRemainders(absolute(reciprocal));
    const Term isOrdinary = (isLarge | (magnitudeOf(a) == 0)) & isModerate;
    return unless(~(isSure & isOrdinary), quotient | signOf(estimate), [&] { return soft::divide(a, b, rounding); });
  }

  Term squareRoot(Term x, Rounding rounding) const {
    if (!canRefine(x, rounding)) {
      const bool takesEstimate = target_.quickFloats && support(x).exists && rounding == Rounding::Nearest;
      return takesEstimate ? x.apply(Op::FSqrt) : soft::squareRoot(x, rounding);
    }
    const Term one = powerLike(x, 0);
    const auto halved = [](Term normal) { return normal - formatOf(normal).leastNormal(); };
    Term inverse = x.type() == Type::B32 ? x.apply(Op::ApproxRsqrt) : one.apply(Op::FDiv, x.apply(Op::FSqrt));
    for (int step = 0; step < refinements(x); ++step)
      inverse = fused(fused(negated(product(x, inverse)), inverse, one), halved(inverse), inverse);
    const Term estimate = product(x, inverse), isZero = magnitudeOf(x) == 0;
    const auto [root, isSure] = corrected(estimate, fused(negated(estimate), estimate, x), halved(inverse));
    return unless(~((isSure & leavesNormalRemainders(x)) | isZero), select(isZero, x, root),
                  [&] { return soft::squareRoot(x, rounding); });
  }

  Term roundToWhole(Term x, Rounding rounding) const {
    // Lavapipe rounds the double 1.5 to 1, and integers are as quick as most GPUs' doubles.
    if (x.type() != Type::B32) return soft::roundToWhole(x, rounding);
    const bool seesSubnormals = !keeps(x) && (rounding == Rounding::Down || rounding == Rounding::Up);
    const Term visible = seesSubnormals ? select(isSubnormal(x), x | formatOf(x).leastNormal(), x) : x;
    return raw(Op::FRound, {visible}, {.rounding = rounding}) | signOf(x);
  }

  Term compare(Term a, Term b, uint64_t outcomes) const {
    const auto isNormalConstant = [](Term x) {
      return x.isConstant() && (x.bitsOfConstant() & formatOf(x).infinity()) != 0;
    };
    const bool ignoresOrder = outcomes == ir::kUnordered || outcomes == (ir::kLess | ir::kEqual | ir::kGreater);
    const bool isRight = keeps(a) || ignoresOrder || isNormalConstant(a) || isNormalConstant(b);
    return support(a).exists && isRight ? rawCompare(a, b, outcomes) : soft::compare(a, b, outcomes);
  }

  Term toInteger(Op op, Term x, Type to) const {
    const bool isSigned = op == Op::FloatToS;
    if (x.type() == Type::B16) return toInteger(op, singleOfHalf(x), to);
    if (!support(x).exists) return soft::toInteger(x, isSigned, to);
    const int valueBits = static_cast<int>(bitsOf(to)) - isSigned;
    const Term limit = powerLike(x, valueBits);
    const Term inRange = rawCompare(isSigned ? absolute(x) : x, limit, ir::kLess);
    const Term counts = isSigned ? inRange : inRange & ~x.isNegative();
    const Term whole = rawConvert(op, select(counts, x, x.like(0)), to);
    const Term capped = select(rawCompare(x, limit, ir::kGreater | ir::kEqual), whole.like(lowBits(valueBits)), whole);
    if (!isSigned) return capped;
    const Term lowest = limit | formatOf(x).sign();
    return select(rawCompare(x, lowest, ir::kLess | ir::kEqual), whole.like(~lowBits(valueBits)), capped);
  }

  Term fromInteger(Op op, Term x, Type to, Rounding rounding) const {
    const bool isExact = to > x.type();
    // An integer that a single cannot hold is beyond a half's range, so going through one rounds once.
    if (to == Type::B16 && rounding == Rounding::Nearest) return narrow(fromInteger(op, x, Type::B32, rounding), to);
    if (target_.floats(to).exists && (isExact || (to == x.type() && rounding == Rounding::Nearest)))
      return rawConvert(op, x, to);
    return soft::fromInteger(x, op == Op::SToFloat, to, rounding);
  }

  const Target& target_;
  const ir::Var doubt_;
};

bool seesSubnormalSingles(const ir::Function& body, const Inst& inst) {
  if (!has(inst.op, ir::kFloat) || inst.op == Op::FNeg || inst.op == Op::FAbs) return false;
  if (inst.op >= Op::FloatToS && inst.op <= Op::UToFloat) return false;
  const Type from = body.typeOf(inst.args[0]), to = body.typeOf(inst.results[0]);
  return inst.op == Op::FConvert ? from != Type::B16 && to != Type::B16 : from == Type::B32;
}

/// Negations that feed arithmetic stay floats, since the hardware has those for free.
std::vector<bool> findBitwiseUses(const ir::Function& body) {
  std::vector<bool> bitwise(body.values.size());
  for (const ir::Block& block : body.blocks) {
    for (const Inst& inst : block.insts) {
      if (inst.op == Op::FAdd || inst.op == Op::FMul || inst.op == Op::Fma || inst.op == Op::FCompare) continue;
      for (const ir::Value arg : inst.args) bitwise[arg] = true;
    }
  }
  return bitwise;
}

/// How many of the operations that could see a subnormal single flush it, or do not.
size_t countSeeingSubnormals(const ir::Function& body, bool flush) {
  size_t count = 0;
  for (const ir::Block& block : body.blocks) {
    count += std::ranges::count_if(
        block.insts, [&](const Inst& inst) { return inst.flush == flush && seesSubnormalSingles(body, inst); });
  }
  return count;
}

}  // namespace

bool hasRareCases(const Inst& inst) {
  return inst.op == Op::FDiv || inst.op == Op::FSqrt ||
         ((inst.op == Op::FAdd || inst.op == Op::Fma) && inst.rounding != Rounding::Nearest);
}

bool mostlyFlushes(const ir::Function& body) {
  return countSeeingSubnormals(body, true) > countSeeingSubnormals(body, false);
}

void contractProducts(ir::Function& body, const Target& target) {
  struct Product {
    ir::Value a = ir::kNone, b = ir::kNone;
    bool flush = false, isNegated = false;
  };
  std::vector<Product> products(body.values.size());
  for (const ir::Block& block : body.blocks) {
    for (const Inst& inst : block.insts) {
      if (inst.op == Op::FMul && inst.contract) products[inst.results[0]] = {inst.args[0], inst.args[1], inst.flush};
      if (inst.op != Op::FNeg || inst.flush) continue;
      Product& negation = products[inst.results[0]] = products[inst.args[0]];
      negation.isNegated = !negation.isNegated;
    }
  }
  const auto isCheapToFuse = [&](const Inst& inst) {
    const FloatSupport& support = target.floats(body.typeOf(inst.args[0]));
    const bool needsGuard =
        support.keepsSubnormals && !support.fmaKeepsSubnormals && !inst.flush && !target.quickFloats;
    return support.fuses && !needsGuard;
  };
  ir::expand(body, [&](ir::Builder& b, const Inst& inst) -> ir::Expansion {
    if (inst.op == Op::Fma && inst.imm == ir::kExactProduct && !isCheapToFuse(inst)) {
      const ir::Value exact = b.emit(Op::FMul, {inst.args[0], inst.args[1]}, {.flush = inst.flush});
      return std::vector{b.emit(Op::FAdd, {exact, inst.args[2]}, {.flush = inst.flush})};
    }
    if (inst.op != Op::FAdd || !inst.contract || !isCheapToFuse(inst)) return {};
    for (size_t side = 0; side < 2; ++side) {
      const Product& product = products[inst.args[side]];
      if (product.a == ir::kNone || product.flush != inst.flush) continue;
      const ir::Value factor = product.isNegated ? b.emit(Op::FNeg, {product.a}) : product.a;
      return std::vector{b.emit(Op::Fma, {factor, product.b, inst.args[1 - side]}, {.flush = inst.flush})};
    }
    return {};
  });
}

void expandFloats(ir::Function& body, const Target& target, const Guesses& guesses) {
  const bool onlyFlushes = countSeeingSubnormals(body, false) == 0;
  const std::vector<bool> bitwise = findBitwiseUses(body);
  ir::expand(body, [&](ir::Builder& b, const Inst& inst) -> ir::Expansion {
    if (!has(inst.op, ir::kFloat)) return {};
    const Type result = b.typeOf(inst.results[0]);
    if ((inst.op == Op::FNeg || inst.op == Op::FAbs) && !bitwise[inst.results[0]] && target.floats(result).exists) {
      // A driver that flushes may do so here too. That is right if the instruction flushes, or no user could tell.
      const FloatSupport& support = target.floats(result);
      const bool usersFlush = result == Type::B32 && onlyFlushes;
      const bool keeps = support.keepsSubnormals && support.fmaKeepsSubnormals;
      if (usersFlush || (!inst.flush && (keeps || target.quickFloats))) return std::vector{b.emit(inst.op, inst.args)};
    }
    Terms operands;
    for (const ir::Value arg : inst.args) operands.emplace_back(b, arg);
    const FloatRules rules(target, guesses.results.contains(inst.results[0]) ? guesses.doubt : ir::kNone);
    return std::vector{rules.expand(inst, operands, result).value()};
  });
}

}  // namespace rewarp::codegen::spirv
