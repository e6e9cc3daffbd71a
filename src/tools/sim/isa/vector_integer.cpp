#include <algorithm>
#include <limits>

#include "tools/sim/isa/bit_functions.h"
#include "tools/sim/isa/vector_op.h"

namespace rewarp::sim {
namespace {

using I16 = int16_t;
using U16 = uint16_t;
using I32 = int32_t;
using U32 = uint32_t;
using I64 = int64_t;
using U64 = uint64_t;

template <class T>
T saturate(I64 value) {
  return std::clamp<I64>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

I64 signed24(U32 bits) { return static_cast<I32>(bits << 8) >> 8; }
U64 unsigned24(U32 bits) { return bits & 0xffffff; }
U32 distance(U32 a, U32 b) { return a > b ? a - b : b - a; }
Flagged<U32> carrying(U64 sum) { return {static_cast<U32>(sum), sum >> 32 != 0}; }

template <class T>
constexpr auto kMin = [](T a, T b) { return std::min(a, b); };
template <class T>
constexpr auto kMax = [](T a, T b) { return std::max(a, b); };
template <class T>
constexpr auto kMin3 = [](T a, T b, T c) { return std::min(std::min(a, b), c); };
template <class T>
constexpr auto kMax3 = [](T a, T b, T c) { return std::max(std::max(a, b), c); };
template <class T>
constexpr auto kMinMax = [](T a, T b, T c) { return std::max(std::min(a, b), c); };
template <class T>
constexpr auto kMaxMin = [](T a, T b, T c) { return std::min(std::max(a, b), c); };
template <class T>
constexpr auto kMedian = [](T a, T b, T c) { return std::max(std::min(a, b), std::min(std::max(a, b), c)); };
template <class T>
constexpr auto kSaturatingAdd = [](T a, T b) { return saturate<T>(I64{a} + b); };
template <class T>
constexpr auto kSaturatingSub = [](T a, T b) { return saturate<T>(I64{a} - b); };
template <class T, class Sum = T>
constexpr auto kSaturatingMad = [](T a, T b, Sum c) { return saturate<Sum>(I64{a} * b + c); };
template <class T, class Amount>
constexpr auto kShiftLeft = [](Amount n, T a) -> T { return a << (n & (sizeof(T) * 8 - 1)); };
template <class T, class Amount>
constexpr auto kShiftRight = [](Amount n, T a) -> T { return a >> (n & (sizeof(T) * 8 - 1)); };

U32 permuteBytes(U32 high, U32 low, U32 selectors) {
  const U64 bytes = U64{high} << 32 | low;
  U32 result = 0;
  for (unsigned i = 0; i < 32; i += 8) {
    const U32 selector = bitField(selectors, i, 8);
    // 8 to 11 repeat the sign of a 16-bit word, 12 is zero, and anything higher is all ones.
    const U32 byte = selector < 8    ? bitField(bytes, selector * 8, 8)
                     : selector < 12 ? bitField(bytes, (selector - 8) * 16 + 15, 1) * 0xff
                                     : (selector > 12) * 0xffU;
    result |= byte << i;
  }
  return result;
}

U32 sumDistances(U32 a, U32 b, unsigned width) {
  U32 sum = 0;
  for (unsigned i = 0; i < 32; i += width) sum += distance(bitField(a, i, width), bitField(b, i, width));
  return sum;
}

U32 averageBytes(U32 a, U32 b, U32 rounding) {
  U32 result = 0;
  for (unsigned i = 0; i < 32; i += 8)
    result |= (bitField(a, i, 8) + bitField(b, i, 8) + (rounding >> i & 1)) >> 1 << i;
  return result;
}

constexpr VectorOp kOps[] = {
    op("mov_b32 accvgpr_read_b32 accvgpr_write_b32 accvgpr_mov_b32", [](U32 a) { return a; }),
    op("mov_b16", [](U16 a) { return a; }),
    op("mov_b64", [](U64 a) { return a; }),
    op("cndmask_b32", [](U32 a, U32 b, bool c) { return c ? b : a; }),
    op("cndmask_b16", [](U16 a, U16 b, bool c) { return c ? b : a; }),

    op("add_u32 add_nc_u32 add_i32 add_nc_i32", [](U32 a, U32 b) { return a + b; }),
    op("sub_u32 sub_nc_u32 sub_i32 sub_nc_i32", [](U32 a, U32 b) { return a - b; }),
    op("subrev_u32 subrev_nc_u32", [](U32 a, U32 b) { return b - a; }),
    op("add_u16 add_nc_u16 add_i16 add_nc_i16", [](U16 a, U16 b) -> U16 { return a + b; }),
    op("sub_u16 sub_nc_u16 sub_i16 sub_nc_i16", [](U16 a, U16 b) -> U16 { return a - b; }),
    op("subrev_u16", [](U16 a, U16 b) -> U16 { return b - a; }),
    op("add_u32+clamp add_nc_u32+clamp", kSaturatingAdd<U32>),
    op("add_i32+clamp add_nc_i32+clamp", kSaturatingAdd<I32>),
    op("add_u16+clamp add_nc_u16+clamp", kSaturatingAdd<U16>),
    op("add_i16+clamp add_nc_i16+clamp", kSaturatingAdd<I16>),
    op("sub_u32+clamp sub_nc_u32+clamp", kSaturatingSub<U32>),
    op("sub_i32+clamp sub_nc_i32+clamp", kSaturatingSub<I32>),
    op("sub_u16+clamp sub_nc_u16+clamp", kSaturatingSub<U16>),
    op("sub_i16+clamp sub_nc_i16+clamp", kSaturatingSub<I16>),
    op("subrev_u32+clamp subrev_nc_u32+clamp", [](U32 a, U32 b) { return b - std::min(a, b); }),
    op("add_co_u32", [](U32 a, U32 b) { return Flagged<U32>{a + b, a + b < a}; }),
    op("sub_co_u32", [](U32 a, U32 b) { return Flagged<U32>{a - b, a < b}; }),
    op("subrev_co_u32", [](U32 a, U32 b) { return Flagged<U32>{b - a, b < a}; }),
    op("addc_co_u32 add_co_ci_u32", [](U32 a, U32 b, bool c) { return carrying(U64{a} + b + c); }),
    op("subb_co_u32 sub_co_ci_u32", [](U32 a, U32 b, bool c) { return carrying(U64{a} - b - c); }),
    op("subbrev_co_u32 subrev_co_ci_u32", [](U32 a, U32 b, bool c) { return carrying(U64{b} - a - c); }),
    op("add3_u32", [](U32 a, U32 b, U32 c) { return a + b + c; }),
    op("xad_u32", [](U32 a, U32 b, U32 c) { return (a ^ b) + c; }),
    op("lshl_add_u32", [](U32 a, U32 b, U32 c) { return (a << (b & 31)) + c; }),
    op("lshl_add_u64", [](U64 a, U32 b, U64 c) { return (a << (b & 7)) + c; }),
    op("add_lshl_u32", [](U32 a, U32 b, U32 c) { return (a + b) << (c & 31); }),

    op("mul_lo_u32", [](U32 a, U32 b) { return a * b; }),
    op("mul_lo_u16", [](U16 a, U16 b) -> U16 { return U32{a} * b; }),
    op("mul_hi_u32", [](U32 a, U32 b) -> U32 { return U64{a} * b >> 32; }),
    op("mul_hi_i32", [](I32 a, I32 b) -> U32 { return I64{a} * b >> 32; }),
    op("mul_u32_u24", [](U32 a, U32 b) -> U32 { return unsigned24(a) * unsigned24(b); }),
    op("mul_i32_i24", [](U32 a, U32 b) -> U32 { return signed24(a) * signed24(b); }),
    op("mul_hi_u32_u24", [](U32 a, U32 b) -> U32 { return unsigned24(a) * unsigned24(b) >> 32; }),
    op("mul_hi_i32_i24", [](U32 a, U32 b) -> U32 { return signed24(a) * signed24(b) >> 32; }),
    op("mad_u32_u24", [](U32 a, U32 b, U32 c) -> U32 { return unsigned24(a) * unsigned24(b) + c; }),
    op("mad_i32_i24", [](U32 a, U32 b, U32 c) -> U32 { return signed24(a) * signed24(b) + c; }),
    op("mad_u32_u24+clamp", [](U32 a, U32 b, U32 c) { return saturate<U32>(unsigned24(a) * unsigned24(b) + c); }),
    op("mad_i32_i24+clamp", [](U32 a, U32 b, I32 c) { return saturate<I32>(signed24(a) * signed24(b) + c); }),
    op("mad_u16 mad_i16 mad_legacy_u16 mad_legacy_i16", [](U16 a, U16 b, U16 c) -> U16 { return U32{a} * b + c; }),
    op("mad_u16+clamp", kSaturatingMad<U16>),
    op("mad_i16+clamp", kSaturatingMad<I16>),
    op("mad_u32_u16", [](U16 a, U16 b, U32 c) { return U32{a} * b + c; }),
    op("mad_i32_i16", [](I16 a, I16 b, U32 c) { return a * b + c; }),
    op("mad_u64_u32 mad_co_u64_u32",
       [](U32 a, U32 b, U64 c) { return Flagged<U64>{U64{a} * b + c, U64{a} * b + c < c}; }),
    op("mad_i64_i32 mad_co_i64_i32",
       [](I32 a, I32 b, I64 c) {
         const __int128_t sum = __int128_t{c} + I64{a} * b;
         return Flagged<U64>{static_cast<U64>(sum), sum < 0};
       }),
    op("sad_u32", [](U32 a, U32 b, U32 c) { return distance(a, b) + c; }),
    op("sad_u16", [](U32 a, U32 b, U32 c) { return sumDistances(a, b, 16) + c; }),
    op("sad_u8", [](U32 a, U32 b, U32 c) { return sumDistances(a, b, 8) + c; }),
    op("sad_hi_u8", [](U32 a, U32 b, U32 c) { return (sumDistances(a, b, 8) << 16) + c; }),
    op("lerp_u8", [](U32 a, U32 b, U32 c) { return averageBytes(a, b, c); }),

    op("min_u32", kMin<U32>),
    op("min_i32", kMin<I32>),
    op("min_u16", kMin<U16>),
    op("min_i16", kMin<I16>),
    op("max_u32", kMax<U32>),
    op("max_i32", kMax<I32>),
    op("max_u16", kMax<U16>),
    op("max_i16", kMax<I16>),
    op("min3_u32", kMin3<U32>),
    op("min3_i32", kMin3<I32>),
    op("min3_u16", kMin3<U16>),
    op("min3_i16", kMin3<I16>),
    op("max3_u32", kMax3<U32>),
    op("max3_i32", kMax3<I32>),
    op("max3_u16", kMax3<U16>),
    op("max3_i16", kMax3<I16>),
    op("med3_u32", kMedian<U32>),
    op("med3_i32", kMedian<I32>),
    op("med3_u16", kMedian<U16>),
    op("med3_i16", kMedian<I16>),
    op("minmax_u32", kMinMax<U32>),
    op("minmax_i32", kMinMax<I32>),
    op("maxmin_u32", kMaxMin<U32>),
    op("maxmin_i32", kMaxMin<I32>),

    op("not_b32", [](U32 a) { return ~a; }),
    op("and_b32", [](U32 a, U32 b) { return a & b; }),
    op("or_b32", [](U32 a, U32 b) { return a | b; }),
    op("xor_b32", [](U32 a, U32 b) { return a ^ b; }),
    op("xnor_b32", [](U32 a, U32 b) { return ~(a ^ b); }),
    op("not_b16", [](U16 a) -> U16 { return ~a; }),
    op("and_b16", [](U16 a, U16 b) -> U16 { return a & b; }),
    op("or_b16", [](U16 a, U16 b) -> U16 { return a | b; }),
    op("xor_b16", [](U16 a, U16 b) -> U16 { return a ^ b; }),
    op("or3_b32", [](U32 a, U32 b, U32 c) { return a | b | c; }),
    op("xor3_b32", [](U32 a, U32 b, U32 c) { return a ^ b ^ c; }),
    op("and_or_b32", [](U32 a, U32 b, U32 c) { return (a & b) | c; }),
    op("lshl_or_b32", [](U32 a, U32 b, U32 c) { return a << (b & 31) | c; }),
    op("lshlrev_b16", kShiftLeft<U16, U16>),
    op("lshlrev_b32", kShiftLeft<U32, U32>),
    op("lshlrev_b64", kShiftLeft<U64, U32>),
    op("lshrrev_b16", kShiftRight<U16, U16>),
    op("lshrrev_b32", kShiftRight<U32, U32>),
    op("lshrrev_b64", kShiftRight<U64, U32>),
    op("ashrrev_i16", kShiftRight<I16, U16>),
    op("ashrrev_i32", kShiftRight<I32, U32>),
    op("ashrrev_i64", kShiftRight<I64, U32>),

    op("bfe_u32", [](U32 a, U32 b, U32 c) { return a >> (b & 31) & ((1U << (c & 31)) - 1); }),
    op("bfe_i32", [](I32 a, U32 b, U32 c) -> U32 { return c & 31 ? signExtend(a >> (b & 31), c & 31) : 0; }),
    op("bfi_b32", [](U32 a, U32 b, U32 c) { return (a & b) | (~a & c); }),
    op("bfm_b32", [](U32 a, U32 b) { return ((1U << (a & 31)) - 1) << (b & 31); }),
    op("alignbit_b32", [](U32 a, U32 b, U32 c) -> U32 { return (U64{a} << 32 | b) >> (c & 31); }),
    op("alignbyte_b32", [](U32 a, U32 b, U32 c) -> U32 { return (U64{a} << 32 | b) >> (c & 3) * 8; }),
    op("perm_b32", [](U32 a, U32 b, U32 c) { return permuteBytes(a, b, c); }),
    op("bfrev_b32", [](U32 a) { return reverseBits(a); }),
    op("bcnt_u32_b32", [](U32 a, U32 b) { return std::popcount(a) + b; }),
    op("ffbh_u32 clz_i32_u32", [](U32 a) { return leadingZeros(a); }),
    op("ffbh_i32 cls_i32", [](U32 a) { return leadingSignBits(a); }),
    op("ffbl_b32 ctz_i32_b32", [](U32 a) { return trailingZeros(a); }),
    op("mbcnt_lo_u32_b32", [](U32 a, U32 b, LaneIndex lane) { return std::popcount(a & lowBits(lane.value)) + b; }),
    op("mbcnt_hi_u32_b32",
       [](U32 a, U32 b, LaneIndex lane) { return std::popcount(a & lowBits(lane.value) >> 32) + b; }),

    op("cvt_u32_u16", [](U16 a) -> U32 { return a; }),
    op("cvt_i32_i16", [](I16 a) -> I32 { return a; }),
    op("cvt_pk_u16_u32", [](U32 a, U32 b) { return saturate<U16>(a) | U32{saturate<U16>(b)} << 16; }),
    op("cvt_pk_i16_i32", [](I32 a, I32 b) { return U16(saturate<I16>(a)) | U32(saturate<I16>(b)) << 16; }),
    op("sat_pk_u8_i16", [](U32 a) -> U16 { return saturate<uint8_t>(I16(a)) | saturate<uint8_t>(I16(a >> 16)) << 8; }),
};

}  // namespace

std::span<const VectorOp> integerOps() { return kOps; }

}  // namespace rewarp::sim
