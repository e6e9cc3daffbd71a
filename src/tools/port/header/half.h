// Functions on half-precision and bfloat numbers that HIP lacks.
// Needs: base
// Replaces: __double2half __floats2bfloat162_rn __float2bfloat162_rn __h{add,sub,mul}{,2}_rn __hfma{,2}_relu
// Replaces: __{int,uint,short,ushort}2bfloat16_rn __bfloat162{int,uint}_r{n,z,d,u} __float2bfloat16_rz
// Replaces: __half2{,u}{short,int,ll}_r{n,d,u} __{,u}{short,int,ll}2half_r{z,d,u}
// When: #half
// Keeps: atomicAdd
#ifdef __HIPCC__
#ifndef __HIPCC_RTC__
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#endif

__host__ __device__ inline __half rewarp_double2half(double value) { return __half_raw{_Float16(value)}; }
__host__ __device__ inline __hip_bfloat162 rewarp_floats2bfloat162_rn(float low, float high) {
  return __hip_bfloat162(__float2bfloat16(low), __float2bfloat16(high));
}
__host__ __device__ inline __hip_bfloat162 rewarp_float2bfloat162_rn(float value) {
  return rewarp_floats2bfloat162_rn(value, value);
}
REWARP_DEVICE __hip_bfloat16 rewarp_float2bfloat16_rz(float value) {
  return __ushort_as_bfloat16(value != value ? 0x7fff : __float_as_uint(value) >> 16);
}
// The lowest bit of the float records any bit that it cannot hold, so that rounding twice does no harm.
REWARP_DEVICE __hip_bfloat16 rewarp_uint2bfloat16_rn(unsigned value) {
  return __float2bfloat16(float(value >> 24 ? (value & ~255u) | ((value & 255) != 0) << 8 : value));
}
REWARP_DEVICE __hip_bfloat16 rewarp_int2bfloat16_rn(int value) {
  return value < 0 ? __hneg(rewarp_uint2bfloat16_rn(0u - value)) : rewarp_uint2bfloat16_rn(value);
}
#define rewarp_short2bfloat16_rn rewarp_int2bfloat16_rn
#define rewarp_ushort2bfloat16_rn rewarp_uint2bfloat16_rn

#define REWARP_TO_INTEGER(mode)                                                                           \
  REWARP_DEVICE int rewarp_bfloat162int_##mode(__hip_bfloat16 a) { return __float2int_##mode(float(a)); } \
  REWARP_DEVICE unsigned rewarp_bfloat162uint_##mode(__hip_bfloat16 a) { return __float2uint_##mode(float(a)); }
REWARP_TO_INTEGER(rn)
REWARP_TO_INTEGER(rz)
REWARP_TO_INTEGER(rd)
REWARP_TO_INTEGER(ru)
#undef REWARP_TO_INTEGER

// HIP has these, but ignores the rounding. A float holds exactly every integer that does not overflow a half.
#define REWARP_CONVERSIONS(name, T, least, most, mode, round)                                                        \
  REWARP_DEVICE T rewarp_half2##name##_##mode(__half a) {                                                            \
    const float whole = round(__half2float(a));                                                                      \
    return whole != whole ? 0 : whole <= float(least) ? least : whole >= float(most) ? most : static_cast<T>(whole); \
  }                                                                                                                  \
  REWARP_DEVICE __half rewarp_##name##2half_##mode(T a) { return __float2half_##mode(float(a)); }
#define REWARP_EACH_MODE(...)                 \
  REWARP_CONVERSIONS(__VA_ARGS__, rn, rintf)  \
  REWARP_CONVERSIONS(__VA_ARGS__, rz, truncf) \
  REWARP_CONVERSIONS(__VA_ARGS__, rd, floorf) REWARP_CONVERSIONS(__VA_ARGS__, ru, ceilf)
REWARP_EACH_MODE(short, short, -32768, 32767)
REWARP_EACH_MODE(ushort, __UINT16_TYPE__, 0, 65535)
REWARP_EACH_MODE(int, int, ~__INT_MAX__, __INT_MAX__)
REWARP_EACH_MODE(uint, unsigned, 0, ~0u)
REWARP_EACH_MODE(ll, __INT64_TYPE__, ~__INT64_MAX__, __INT64_MAX__)
REWARP_EACH_MODE(ull, __UINT64_TYPE__, 0, ~0ull)
#undef REWARP_EACH_MODE
#undef REWARP_CONVERSIONS

namespace rewarp {

// Hides a value from the optimizer, which then cannot fuse the operation that made it with the next.
template <class T>
REWARP_DEVICE T unfused(T value) {
  unsigned bits = 0;
  __builtin_memcpy(&bits, static_cast<void*>(&value), sizeof value);
  asm("" : "+v"(bits));
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T>
REWARP_DEVICE T addInWord(T* address, T value) {
  unsigned* word = reinterpret_cast<unsigned*>(size_t(address) & ~size_t(3));
  const unsigned shift = size_t(address) % 4 * 8, mask = ~0u >> (32 - 8 * sizeof(T)) << shift;
  for (unsigned seen = __atomic_load_n(word, __ATOMIC_RELAXED), expected = ~seen;;) {
    unsigned bits = seen >> shift;
    T old, sum;
    __builtin_memcpy(static_cast<void*>(&old), &bits, sizeof old);
    sum = old + value;
    __builtin_memcpy(&bits, static_cast<void*>(&sum), sizeof sum);
    expected = seen;
    seen = atomicCAS(word, expected, (expected & ~mask) | (bits << shift & mask));
    if (seen == expected) return old;
  }
}

}  // namespace rewarp

#define REWARP_UNFUSED(name)                                                  \
  template <class T>                                                          \
  REWARP_DEVICE T rewarp_##name##_rn(T a, T b) {                              \
    return rewarp::unfused(__##name(rewarp::unfused(a), rewarp::unfused(b))); \
  }
REWARP_UNFUSED(hadd)
REWARP_UNFUSED(hsub)
REWARP_UNFUSED(hmul)
REWARP_UNFUSED(hadd2)
REWARP_UNFUSED(hsub2)
REWARP_UNFUSED(hmul2)
#undef REWARP_UNFUSED

template <class T>
REWARP_DEVICE T rewarp_hfma_relu(T a, T b, T c) {
  const T result = __hfma(a, b, c);
  return float(result) < 0 ? T(0.0f) : result;
}
template <class T>
REWARP_DEVICE T rewarp_hfma2_relu(T a, T b, T c) {
  using Half = decltype(a.x);
  return T(rewarp_hfma_relu<Half>(a.x, b.x, c.x), rewarp_hfma_relu<Half>(a.y, b.y, c.y));
}

// These are templates so that HIP's own functions, where it has them, are preferred.
#define REWARP_ATOMIC_ADD(T)                       \
  template <class = void>                          \
  REWARP_DEVICE T atomicAdd(T* address, T value) { \
    return rewarp::addInWord(address, value);      \
  }
REWARP_ATOMIC_ADD(__half)
REWARP_ATOMIC_ADD(__half2)
REWARP_ATOMIC_ADD(__hip_bfloat16)
REWARP_ATOMIC_ADD(__hip_bfloat162)
#undef REWARP_ATOMIC_ADD
#endif
