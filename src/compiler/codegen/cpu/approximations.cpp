// Branch-free series in single precision, so that they vectorise like any other arithmetic.

#include "compiler/codegen/cpu/approximations.h"

#include <iterator>
#include <limits>
#include <numbers>
#include <span>

#include "compiler/codegen/cpu/lower.h"
#include "compiler/ir/floats.h"
#include "compiler/ir/passes/edit.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;
using std::numbers::log2e, std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Adding this leaves a number's nearest integer in the low bits.
constexpr double kRounder = 0x1.8p23;

bool hasAvx512() { return hostProcessor().levelNumber >= 4; }

class Expander {
 public:
  explicit Expander(Builder& builder) : b_(builder) {}

  Value expand(const Inst& inst) {
    if (inst.op < Op::ApproxRcp || inst.op > Op::ApproxTanh) return kNone;
    const Value x = inst.args[0];
    const Attributes mode{.flush = inst.flush};
    switch (inst.op) {
      case Op::ApproxRcp: return b_.emit(Op::FDiv, {number(1), x}, mode);
      case Op::ApproxSqrt: return b_.emit(Op::FSqrt, {x}, mode);
      case Op::ApproxRsqrt: return hasAvx512() ? kNone : b_.emit(Op::FDiv, {number(1), b_.emit(Op::FSqrt, {x}, mode)});
      case Op::ApproxExp2: return exp2(x, inst.flush);
      case Op::ApproxLog2: return log2(x, inst.flush);
      case Op::ApproxSin: return sine(inst.flush ? b_.emit(Op::FMul, {x, number(1)}, mode) : x, false);
      case Op::ApproxCos: return sine(x, true);
      default: return tanh(x);
    }
  }

 private:
  Value number(double value) { return b_.word(bitsOfFloat(static_cast<float>(value))); }
  Value add(Value x, double c) { return b_.emit(Op::FAdd, {x, number(c)}); }
  Value multiply(Value x, Value y) { return b_.emit(Op::FMul, {x, y}); }
  Value fma(Value x, double c, Value y) { return b_.emit(Op::Fma, {x, number(c), y}); }
  Value compare(Value x, uint64_t outcomes, double c) {
    return b_.emit(Op::FCompare, {x, number(c)}, {.imm = outcomes});
  }

  /// NaN stays NaN.
  Value clamp(Value x, double low, double high) {
    x = b_.select(compare(x, kLess, low), number(low), x);
    return b_.select(compare(x, kGreater, high), number(high), x);
  }

  /// The constant term comes first.
  Value polynomial(Value x, std::span<const double> coefficients) {
    auto coefficient = std::rbegin(coefficients);
    Value sum = number(*coefficient);
    while (++coefficient != std::rend(coefficients)) sum = b_.emit(Op::Fma, {sum, x, number(*coefficient)});
    return sum;
  }

  Value powerOfTwo(Value exponent) { return b_.emitWith(Op::Shl, b_.emitWith(Op::Add, exponent, 127), 23); }

  Value exp2(Value x, bool flush) {
    const Value result = hasAvx512() ? b_.emit(Op::ApproxExp2, {x}) : expandExp2(x);
    return flush ? b_.select(compare(x, kLess, -126), number(0), result) : result;
  }

  Value expandExp2(Value argument) {
    const Value x = clamp(argument, -152, 129);
    const Value rounded = add(x, kRounder);
    const Value fraction = fma(add(rounded, -kRounder), -1, x);
    const Value power = polynomial(fraction, kExp2Series);
    // Two factors, because neither 2^128 nor a subnormal power has a plain exponent field.
    const Value whole = b_.emit(Op::Sub, {rounded, number(kRounder)});
    const Value half = b_.emitWith(Op::ShrS, whole, 1);
    return multiply(multiply(power, powerOfTwo(half)), powerOfTwo(b_.emit(Op::Sub, {whole, half})));
  }

  Value log2(Value x, bool flush) {
    const Value tiny = compare(b_.emit(Op::FAbs, {x}), kLess, 0x1p-126);
    const Value normal = flush ? x : b_.select(tiny, multiply(x, number(0x1p32)), x);
    // x = m * 2^e with m between the square roots of 1/2 and 2, and log m = 2 artanh((m - 1) / (m + 1)).
    Value exponent = b_.emitWith(Op::ShrS, b_.emit(Op::Sub, {normal, number(std::numbers::sqrt2 / 2)}), 23);
    const Value m = b_.emit(Op::Sub, {normal, b_.emitWith(Op::Shl, exponent, 23)});
    if (!flush) exponent = b_.select(tiny, b_.emitWith(Op::Sub, exponent, 32), exponent);
    const Value t = b_.emit(Op::FDiv, {add(m, -1), add(m, 1)});
    constexpr double c = 2 * log2e;
    const Value series = polynomial(multiply(t, t), std::array{c, c / 3, c / 5, c / 7, c / 9});
    Value result = b_.emit(Op::Fma, {t, series, b_.emitAs(Type::B32, Op::SToFloat, {exponent})});
    result = b_.select(compare(x, kEqual, kInfinity), x, result);
    result = b_.select(compare(x, kLess | kUnordered, 0), b_.word(0x7fffffff), result);
    return b_.select(flush ? tiny : compare(x, kEqual, 0), number(-kInfinity), result);
  }

  /// sin(k pi + r) is sin r for an even k and its negative for an odd one; a cosine has k - 1/2 in place of k.
  Value sine(Value x, bool cosine) {
    const Value rounded = add(fma(x, 1 / pi, number(cosine ? 0.5 : 0)), kRounder);
    const Value turns = add(add(rounded, -kRounder), cosine ? -0.5 : 0);
    constexpr double kPiHigh = static_cast<float>(pi);
    Value r = fma(turns, kPiHigh - pi, fma(turns, -kPiHigh, x));
    if (!cosine) r = b_.select(compare(turns, kEqual, 0), x, r);  // Keeps the sign of a zero.
    r = clamp(r, -2, 2);
    const Value series =
        polynomial(multiply(r, r), std::array{1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800});
    return b_.emit(Op::Xor, {clamp(multiply(r, series), -1, 1), b_.emitWith(Op::Shl, rounded, 31)});
  }

  Value tanh(Value x) {
    const Value size = b_.emit(Op::FAbs, {x});
    const Value inverse = b_.emit(Op::FDiv, {number(1), add(exp2(multiply(size, number(2 * log2e)), true), 1)});
    const Value large = b_.emit(Op::Or, {fma(inverse, -2, number(1)), b_.emitWith(Op::And, x, 0x80000000)});
    const Value small = multiply(x, polynomial(multiply(x, x), std::array{1., -1. / 3, 2. / 15}));
    return b_.select(compare(size, kLess, 0.125), small, large);
  }

  Builder& b_;
};

}  // namespace

void expandApproximations(ir::Function& function) {
  expandInstructions(function, [](Builder& builder, const Inst& inst) { return Expander(builder).expand(inst); });
}

}  // namespace rewarp::codegen::cpu
