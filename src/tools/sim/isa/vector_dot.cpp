#include <algorithm>
#include <limits>

#include "tools/sim/isa/vector_op.h"

namespace rewarp::sim {
namespace {

template <unsigned kWidth, bool kSignedA, bool kSignedB>
int64_t dot(uint32_t a, uint32_t b) {
  int64_t sum = 0;
  for (unsigned i = 0; i < 32; i += kWidth) {
    sum += (kSignedA ? signExtend(a >> i, kWidth) : int64_t{bitField(a, i, kWidth)}) *
           (kSignedB ? signExtend(b >> i, kWidth) : int64_t{bitField(b, i, kWidth)});
  }
  return sum;
}

template <unsigned kWidth, bool kSignedA, bool kSignedB>
constexpr auto kDot =
    [](uint32_t a, uint32_t b, uint32_t c) -> uint32_t { return dot<kWidth, kSignedA, kSignedB>(a, b) + c; };

template <unsigned kWidth, bool kSigned, class Sum = std::conditional_t<kSigned, int32_t, uint32_t>>
constexpr auto kSaturatingDot = [](uint32_t a, uint32_t b, Sum c) -> Sum {
  using Limits = std::numeric_limits<Sum>;
  return std::clamp<int64_t>(dot<kWidth, kSigned, kSigned>(a, b) + c, Limits::min(), Limits::max());
};

double floatDot(float (*widen)(uint16_t), uint32_t a, uint32_t b) {
  return double{widen(a)} * widen(b) + double{widen(a >> 16)} * widen(b >> 16);
}

// For the "iu" instructions, the decoder appends whether each of the two operands is signed.
constexpr VectorOp kOps[] = {
    op("dot2_i32_i16 dot2c_i32_i16", kDot<16, true, true>),
    op("dot2_u32_u16", kDot<16, false, false>),
    op("dot4_i32_i8 dot4c_i32_i8 dot4_i32_iu8+11", kDot<8, true, true>),
    op("dot4_u32_u8 dot4_i32_iu8+00", kDot<8, false, false>),
    op("dot4_i32_iu8+10", kDot<8, true, false>),
    op("dot4_i32_iu8+01", kDot<8, false, true>),
    op("dot8_i32_i4 dot8c_i32_i4 dot8_i32_iu4+11", kDot<4, true, true>),
    op("dot8_u32_u4 dot8_i32_iu4+00", kDot<4, false, false>),
    op("dot8_i32_iu4+10", kDot<4, true, false>),
    op("dot8_i32_iu4+01", kDot<4, false, true>),
    op("dot2_i32_i16+clamp", kSaturatingDot<16, true>),
    op("dot2_u32_u16+clamp", kSaturatingDot<16, false>),
    op("dot4_i32_i8+clamp dot4_i32_iu8+11+clamp", kSaturatingDot<8, true>),
    op("dot4_u32_u8+clamp", kSaturatingDot<8, false>),
    op("dot2_f32_f16 dot2c_f32_f16 dot2acc_f32_f16",
       [](uint32_t a, uint32_t b, float c) { return static_cast<float>(floatDot(floatFromHalf, a, b) + c); }),
    op("dot2_f32_bf16 dot2acc_f32_bf16",
       [](uint32_t a, uint32_t b, float c) { return static_cast<float>(floatDot(floatFromBfloat, a, b) + c); }),
    op("dot2_f16_f16", [](uint32_t a, uint32_t b, Half c) -> Half { return floatDot(floatFromHalf, a, b) + c; }),
    op("dot2_bf16_bf16",
       [](uint32_t a, uint32_t b, Bfloat c) {
         return bfloatFrom(floatDot(floatFromBfloat, a, b) + floatFromBfloat(c.bits));
       }),
};

}  // namespace

std::span<const VectorOp> dotOps() { return kOps; }

}  // namespace rewarp::sim
