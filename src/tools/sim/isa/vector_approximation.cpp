// Operations that hardware only approximates. Results here are within its stated error, but are not its bits.
#include <cmath>
#include <numbers>

#include "tools/sim/isa/vector_op.h"

namespace rewarp::sim {
namespace {

double reciprocal(double a) { return 1 / a; }
double reciprocalRoot(double a) { return 1 / std::sqrt(a); }
double root(double a) { return std::sqrt(a); }
double power(double a) { return std::exp2(a); }
double logarithm(double a) { return std::log2(a); }

/// The argument counts whole turns. Folding it into a quarter turn keeps the zeros exact.
double sine(double turns) {
  const double near = std::remainder(turns, 1);
  return std::sin(2 * std::numbers::pi * (std::fabs(near) > 0.25 ? std::copysign(0.5, near) - near : near));
}
double cosine(double turns) { return sine(0.25 - std::fabs(std::remainder(turns, 1))); }

float flushed(float a) { return std::fpclassify(a) == FP_SUBNORMAL ? std::copysign(0.0F, a) : a; }

template <double (*kFunction)(double)>
constexpr auto kHalf = [](Half a) -> Half { return kFunction(a); };
// These flush denormals whatever the mode.
template <double (*kFunction)(double)>
constexpr auto kSingle = [](float a) { return flushed(static_cast<float>(kFunction(flushed(a)))); };
// Hardware promises only 2^29 units in the last place. Dropping bits shows up code that does not refine the result.
// The last bit stays: without it, refining 1 / 0x1.fffffffffffffp0 gets stuck on a tie.
template <double (*kFunction)(double)>
constexpr auto kDouble = [](double a) {
  const double exact = kFunction(a);
  return std::isnormal(exact) ? std::bit_cast<double>(std::bit_cast<uint64_t>(exact) & ~(lowBits(25) << 1)) : exact;
};

// The binary fraction of 2 / pi.
constexpr uint64_t kTwoOverPi[] = {0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
                                   0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
                                   0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
                                   0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
                                   0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab, 0xf0cfbc209af4361d};

/// 53 bits of 2 / pi, scaled, for reducing the argument `a` of a trigonometric function.
double segmentOfTwoOverPi(double a, uint32_t segment) {
  constexpr int kBitsInHardware = 1201;
  const int exponent = static_cast<int>(bitField(std::bit_cast<uint64_t>(a), 52, 11));
  const int first = static_cast<int>(segment & 31) * 53 + std::max(exponent - 1077, 0);
  uint64_t bits = 0;
  for (int i = first; i < first + 53; ++i) {
    bits = bits << 1 | (i < kBitsInHardware ? kTwoOverPi[i / 64] >> (63 - i % 64) & 1 : 0);
  }
  return std::ldexp(static_cast<double>(bits), -53 - first + (exponent >= 1968 ? 128 : 0));
}

constexpr VectorOp kOps[] = {
    op("rcp_f16", kHalf<reciprocal>),
    op("rcp_f32 rcp_iflag_f32", kSingle<reciprocal>),
    op("rcp_f64", kDouble<reciprocal>),
    op("rsq_f16", kHalf<reciprocalRoot>),
    op("rsq_f32", kSingle<reciprocalRoot>),
    op("rsq_f64", kDouble<reciprocalRoot>),
    op("sqrt_f16", kHalf<root>),
    op("sqrt_f32", kSingle<root>),
    op("sqrt_f64", kDouble<root>),
    op("exp_f16", kHalf<power>),
    op("exp_f32", kSingle<power>),
    op("log_f16", kHalf<logarithm>),
    op("log_f32", kSingle<logarithm>),
    op("sin_f16", kHalf<sine>),
    op("sin_f32", [](float a) { return static_cast<float>(sine(a)); }),
    op("cos_f16", kHalf<cosine>),
    op("cos_f32", [](float a) { return static_cast<float>(cosine(a)); }),
    op("trig_preop_f64", [](double a, uint32_t b) { return segmentOfTwoOverPi(a, b); }),
};

}  // namespace

std::span<const VectorOp> approximationOps() { return kOps; }

}  // namespace rewarp::sim
