#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/sim/isa/vector_op.h"

namespace rewarp::sim {
namespace {

/// Truncates and saturates. A NaN gives zero.
template <class Integer>
Integer toInteger(double value) {
  using Limits = std::numeric_limits<Integer>;
  return std::isnan(value) ? 0 : static_cast<Integer>(std::clamp<double>(value, Limits::min(), Limits::max()));
}

template <class To, class From>
constexpr auto kToInteger = [](From a) { return toInteger<To>(a); };
template <class To, class From>
constexpr auto kToFloat = [](From a) { return static_cast<To>(static_cast<double>(a)); };
template <unsigned kByte>
constexpr auto kFromByte = [](uint32_t a) { return static_cast<float>(bitField(a, kByte * 8, 8)); };

uint32_t pack(uint16_t low, uint16_t high) { return low | uint32_t{high} << 16; }

template <class Integer>
constexpr auto kPackNormalized = [](float a, float b) {
  const auto convert = [](double value) {
    const double lowest = std::is_signed_v<Integer> ? -1 : 0;
    return toInteger<Integer>(
        __builtin_roundeven(std::clamp(value, lowest, 1.0) * std::numeric_limits<Integer>::max()));
  };
  return pack(convert(a), convert(b));
};

constexpr VectorOp kOps[] = {
    op("cvt_f32_i32", kToFloat<float, int32_t>),
    op("cvt_f32_u32", kToFloat<float, uint32_t>),
    op("cvt_f64_i32", kToFloat<double, int32_t>),
    op("cvt_f64_u32", kToFloat<double, uint32_t>),
    op("cvt_f16_i16", kToFloat<Half, int16_t>),
    op("cvt_f16_u16", kToFloat<Half, uint16_t>),
    op("cvt_f32_f64", kToFloat<float, double>),
    op("cvt_f64_f32", kToFloat<double, float>),
    op("cvt_f16_f32", kToFloat<Half, float>),
    op("cvt_f32_f16 cvt_hi_f32_f16", kToFloat<float, Half>),
    op("cvt_i32_f32", kToInteger<int32_t, float>),
    op("cvt_u32_f32", kToInteger<uint32_t, float>),
    op("cvt_i32_f64", kToInteger<int32_t, double>),
    op("cvt_u32_f64", kToInteger<uint32_t, double>),
    op("cvt_i16_f16", kToInteger<int16_t, Half>),
    op("cvt_u16_f16", kToInteger<uint16_t, Half>),
    op("cvt_flr_i32_f32 cvt_floor_i32_f32", [](float a) { return toInteger<int32_t>(std::floor(a)); }),
    op("cvt_rpi_i32_f32 cvt_nearest_i32_f32", [](float a) { return toInteger<int32_t>(std::floor(a + 0.5)); }),
    op("cvt_f32_ubyte0", kFromByte<0>),
    op("cvt_f32_ubyte1", kFromByte<1>),
    op("cvt_f32_ubyte2", kFromByte<2>),
    op("cvt_f32_ubyte3", kFromByte<3>),
    op("cvt_pkrtz_f16_f32 cvt_pk_rtz_f16_f32",
       [](float a, float b) { return pack(halfTowardZero(a), halfTowardZero(b)); }),
    op("cvt_pknorm_i16_f32 cvt_pk_norm_i16_f32", kPackNormalized<int16_t>),
    op("cvt_pknorm_u16_f32 cvt_pk_norm_u16_f32", kPackNormalized<uint16_t>),
    op("pack_b32_f16", [](HalfBits a, HalfBits b) { return pack(a.bits, b.bits); }),
};

}  // namespace

std::span<const VectorOp> conversionOps() { return kOps; }

}  // namespace rewarp::sim
