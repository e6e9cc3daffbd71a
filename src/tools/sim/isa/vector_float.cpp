// Floating-point arithmetic that is exactly defined. The host rounds as the wave's mode says.
#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/sim/isa/vector_op.h"

namespace rewarp::sim {
namespace {

/// The host's type for arithmetic on T.
template <class T>
using Host = std::conditional_t<std::is_same_v<T, Half>, double, T>;

enum class NanRule {
  QuietLoses,  ///< Up to gfx11: a quiet NaN gives way to a number, and a signalling one does not.
  Loses,
  Wins,
};

template <class T>
bool isSignalling(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return std::isnan(value) && !(std::bit_cast<Bits>(value) >> (std::numeric_limits<T>::digits - 2) & 1);
}

template <bool kLargest, NanRule kRule, class T>
T extreme(T a, T b) {
  if (std::isunordered(a, b)) {
    const bool nanWins =
        kRule == NanRule::Wins || (kRule == NanRule::QuietLoses && (isSignalling(a) || isSignalling(b)));
    return nanWins || (std::isnan(a) && std::isnan(b)) ? a + b : std::isnan(a) ? b : a;
  }
  const bool firstIsLess = a < b || (a == b && std::signbit(a));
  return firstIsLess == kLargest ? b : a;
}

constexpr bool kMin = false, kMax = true;

template <class T, bool kLargest, NanRule kRule>
constexpr auto kExtreme = [](T a, T b) -> T { return extreme<kLargest, kRule, Host<T>>(a, b); };
template <class T, bool kFirst, bool kSecond, NanRule kRule>
constexpr auto kExtreme3 =
    [](T a, T b, T c) -> T { return extreme<kSecond, kRule, Host<T>>(extreme<kFirst, kRule, Host<T>>(a, b), c); };
template <class T, NanRule kRule>
constexpr auto kMedian = [](T a, T b, T c) -> T {
  constexpr auto low = extreme<kMin, kRule, Host<T>>, high = extreme<kMax, kRule, Host<T>>;
  if (std::isunordered(Host<T>(a), Host<T>(b)) || std::isnan(Host<T>(c))) return low(low(a, b), c);
  return high(low(a, b), low(high(a, b), c));
};

template <class T>
constexpr auto kAdd = [](T a, T b) -> T { return a + b; };
template <class T>
constexpr auto kSub = [](T a, T b) -> T { return a - b; };
template <class T>
constexpr auto kMul = [](T a, T b) -> T { return a * b; };
template <class T>
constexpr auto kFma = [](T a, T b, T c) -> T { return std::fma(Host<T>(a), Host<T>(b), Host<T>(c)); };
template <class T>
constexpr auto kFloor = [](T a) -> T { return std::floor(Host<T>(a)); };
template <class T>
constexpr auto kCeil = [](T a) -> T { return std::ceil(Host<T>(a)); };
template <class T>
constexpr auto kTrunc = [](T a) -> T { return std::trunc(Host<T>(a)); };
template <class T>
constexpr auto kRoundEven = [](T a) -> T { return __builtin_roundeven(a); };
template <class T, int kDigits>
constexpr auto kFract = [](T a) -> T {
  constexpr Host<T> kBelowOne = 1 - Host<T>(1) / (uint64_t{1} << kDigits);
  return std::min<Host<T>>(a - std::floor(Host<T>(a)), kBelowOne);
};
// The wider type holds the product exactly, so a denormal result is rounded once.
template <class T, class Exponent>
constexpr auto kScale = [](T a, Exponent n) -> T {
  if constexpr (std::is_same_v<T, double>)
    return static_cast<double>(std::ldexp(static_cast<long double>(a), std::clamp(n, -4000, 4000)));
  return static_cast<Host<T>>(std::ldexp(static_cast<double>(a), std::clamp<int>(n, -400, 400)));
};
template <class T>
constexpr auto kMantissa = [](T a) -> T {
  int exponent = 0;
  return std::frexp(Host<T>(a), &exponent);
};
template <class T, class Exponent>
constexpr auto kExponent = [](T a) -> Exponent {
  int exponent = 0;
  if (std::isfinite(Host<T>(a))) std::frexp(Host<T>(a), &exponent);
  return exponent;
};

// Division is a sequence: scale both operands into a safe range, refine a reciprocal, undo the scaling, and mend the
// special cases. See V_DIV_SCALE, V_DIV_FMAS and V_DIV_FIXUP in the ISA manuals.
template <class T>
constexpr int kDivisionScale = sizeof(T) == 4 ? 64 : 128;

template <class T>
int biasedExponent(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return std::bit_cast<Bits>(std::fabs(value)) >> (std::numeric_limits<T>::digits - 1);
}

template <class T>
constexpr auto kDivisionScaled = [](T value, T denominator, T numerator) -> Flagged<T> {
  using Limits = std::numeric_limits<T>;
  if (numerator == 0 || denominator == 0) return {Limits::quiet_NaN(), false};
  const auto up = [&] { return std::ldexp(value, kDivisionScale<T>); };
  const auto down = [&] { return std::ldexp(value, -kDivisionScale<T>); };
  const bool tinyReciprocal = std::fabs(denominator) > 1 / Limits::min();
  const bool tinyQuotient = std::fabs(static_cast<long double>(numerator) / denominator) < Limits::min();
  if (biasedExponent(numerator) - biasedExponent(denominator) >= Limits::max_exponent * 3 / 4) {
    return {value == denominator ? up() : value, true};
  }
  if (biasedExponent(denominator) == 0) return {up(), false};
  if (tinyReciprocal && tinyQuotient) return {value == denominator ? down() : value, true};
  if (tinyReciprocal) return {down(), false};
  if (tinyQuotient) return {value == numerator ? up() : value, true};
  return {biasedExponent(numerator) <= (sizeof(T) == 4 ? 23 : 53) ? up() : value, false};
};

template <class T>
constexpr auto kDivisionFixup = [](T quotient, T denominator, T numerator) -> T {
  const Host<T> d = denominator, n = numerator, q = quotient;
  if (!std::isfinite(n) || !std::isfinite(d) || n == 0 || d == 0) return n / d;
  const Host<T> sign = std::signbit(n) != std::signbit(d) ? -1 : 1;
  if constexpr (!std::is_same_v<T, Half>) {
    using Limits = std::numeric_limits<T>;
    if (biasedExponent(n) - biasedExponent(d) < Limits::min_exponent - Limits::digits - 1) {
      return sign * Limits::denorm_min() / 4;
    }
    if (!std::isfinite(q)) return sign * Limits::max() * 2;
  }
  return std::copysign(q, sign);
};

template <class T>
constexpr auto kDivisionFma = [](T a, T b, T c, bool scaled) -> T {
  if (!scaled) return std::fma(a, b, c);
  const double factor = std::ldexp(1.0, std::fabs(c) >= 2 ? kDivisionScale<T> : -kDivisionScale<T>);
  return static_cast<T>((static_cast<__float128>(a) * b + c) * factor);
};

constexpr NanRule kOld = NanRule::QuietLoses, kNumber = NanRule::Loses, kNan = NanRule::Wins;

// The three-operand forms of one type under one rule. gfx12 renames them all.
#define EXTREMES3(T, rule, min, max, suffix)                                                              \
  op(min "3" suffix, kExtreme3<T, kMin, kMin, rule>), op(max "3" suffix, kExtreme3<T, kMax, kMax, rule>), \
      op(min max suffix, kExtreme3<T, kMin, kMax, rule>), op(max min suffix, kExtreme3<T, kMax, kMin, rule>)
#define EXTREMES(T, rule, min, max, suffix) \
  op(min suffix, kExtreme<T, kMin, rule>), op(max suffix, kExtreme<T, kMax, rule>)
#define COMMON(T, type, digits)                                                                                       \
  op("add" type, kAdd<T>), op("mul" type, kMul<T>), op("fma" type " fmac" type " fmaak" type " fmamk" type, kFma<T>), \
      op("floor" type, kFloor<T>), op("ceil" type, kCeil<T>), op("trunc" type, kTrunc<T>),                            \
      op("rndne" type, kRoundEven<T>), op("fract" type, kFract<T, digits>), op("frexp_mant" type, kMantissa<T>),      \
      op("div_fixup" type, kDivisionFixup<T>), EXTREMES(T, kOld, "min", "max", type),                                 \
      EXTREMES(T, kNumber, "min", "max", "_num" type), EXTREMES(T, kNan, "minimum", "maximum", type)
#define NARROW(T, type)                                                                                               \
  op("sub" type, kSub<T>), op("subrev" type, [](T a, T b) -> T { return b - a; }), op("med3" type, kMedian<T, kOld>), \
      op("med3_num" type, kMedian<T, kNumber>), EXTREMES3(T, kOld, "min", "max", type),                               \
      EXTREMES3(T, kNumber, "min", "max", "_num" type), EXTREMES3(T, kNan, "minimum", "maximum", type)

constexpr VectorOp kOps[] = {
    COMMON(Half, "_f16", 11),
    COMMON(float, "_f32", 24),
    COMMON(double, "_f64", 53),
    NARROW(Half, "_f16"),
    NARROW(float, "_f32"),
    op("mul_legacy_f32 mul_dx9_zero_f32", [](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; }),
    op("fma_legacy_f16", kFma<Half>),
    op("fma_mix_f32", kFma<float>),
    op("fma_mixlo_f16 fma_mixhi_f16", [](float a, float b, float c) -> Half { return std::fma(a, b, c); }),
    op("ldexp_f16", kScale<Half, int16_t>),
    op("ldexp_f32", kScale<float, int32_t>),
    op("ldexp_f64", kScale<double, int32_t>),
    op("frexp_exp_i16_f16", kExponent<Half, int16_t>),
    op("frexp_exp_i32_f32", kExponent<float, int32_t>),
    op("frexp_exp_i32_f64", kExponent<double, int32_t>),
    op("div_scale_f32", kDivisionScaled<float>),
    op("div_scale_f64", kDivisionScaled<double>),
    op("div_fmas_f32", kDivisionFma<float>),
    op("div_fmas_f64", kDivisionFma<double>),
};

#undef EXTREMES3
#undef EXTREMES
#undef COMMON
#undef NARROW

}  // namespace

std::span<const VectorOp> floatOps() { return kOps; }

}  // namespace rewarp::sim
