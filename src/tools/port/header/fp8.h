// CUDA's floats of 8 bits. HIP has them for few GPUs, and in version 6.2 only in another format.
// Needs: narrow
// Replaces: __nv_fp8{,x2,x4}_{e4m3,e5m2,storage_t} __nv_fp8_interpretation_t __nv_saturation_t
// Replaces: __NV_{E4M3,E5M2,NOSAT,SATFINITE} __nv_cvt_fp8_to_halfraw __nv_cvt_fp8x2_to_halfraw2
// Replaces: __nv_cvt_{float,double,halfraw,bfloat16raw}_to_fp8 __nv_cvt_{float,double,halfraw,bfloat16raw}2_to_fp8x2
#ifdef __HIPCC__
typedef unsigned char rewarp_nv_fp8_storage_t;
typedef unsigned short rewarp_nv_fp8x2_storage_t;
typedef unsigned rewarp_nv_fp8x4_storage_t;
enum rewarp_nv_fp8_interpretation_t { REWARP_NV_E4M3, REWARP_NV_E5M2 };
enum rewarp_nv_saturation_t { REWARP_NV_NOSAT, REWARP_NV_SATFINITE };

namespace rewarp {

using Fp8Format = rewarp_nv_fp8_interpretation_t;
constexpr unsigned kFp8Nan = 0x7f;

// Rounds to the nearest, and a tie to the even one. The code after the largest number is NaN in E4M3, and infinity in
// E5M2.
__host__ __device__ inline unsigned char toFp8(float a, rewarp_nv_saturation_t saturation, Fp8Format format) {
  if (a != a) return kFp8Nan;
  const bool isE4m3 = format == REWARP_NV_E4M3;
  const int fractionBits = isE4m3 ? 3 : 2, leastExponent = isE4m3 ? -6 : -14, largest = isE4m3 ? 0x7e : 0x7b;
  const float size = __builtin_fminf(__builtin_fabsf(a), 1e6f);
  const int ownExponent = int(__builtin_bit_cast(unsigned, size) >> 23) - 127;
  const int exponent = ownExponent < leastExponent ? leastExponent : ownExponent;
  // The steps include the leading one, which thus adds itself to the exponent's field.
  const int steps = int(__builtin_rintf(__builtin_ldexpf(size, fractionBits - exponent)));
  const int code = ((exponent - leastExponent) << fractionBits) + steps;
  const int limit = largest + (saturation == REWARP_NV_NOSAT);
  return (code < limit ? code : limit) | (__builtin_signbit(a) ? 0x80 : 0);
}

// A half holds every such number. E5M2 is its upper byte, and E4M3 has a bias that is less by 8.
__host__ __device__ inline __half fromFp8(unsigned char code, Fp8Format format) {
  const unsigned size = code & 0x7f, sign = (code & 0x80) << 8;
  if (format == REWARP_NV_E4M3 ? size == kFp8Nan : size > 0x7c) return __ushort_as_half(0x7fff);
  if (format == REWARP_NV_E5M2) return __ushort_as_half(code << 8);
  return __float2half_rn(float(wide(__ushort_as_half(sign | size << 7))) * 256);
}

// A float that rounds to 8 bits as the number itself does.
__host__ __device__ inline float beforeFp8(__half a) { return wide(a); }
__host__ __device__ inline float beforeFp8(__hip_bfloat16 a) { return wide(a); }
template <class Number, class = decltype(Number(1) / 2)>
__host__ __device__ inline float beforeFp8(Number a) {
  return oddFloat(a);
}

template <class Number>
__host__ __device__ inline unsigned short toFp8x2(Number low, Number high, rewarp_nv_saturation_t saturation,
                                                  Fp8Format format) {
  return toFp8(beforeFp8(low), saturation, format) | toFp8(beforeFp8(high), saturation, format) << 8;
}

template <Fp8Format Format>
struct Fp8 {
  unsigned char __x;
  Fp8() = default;
  template <class Number, class = decltype(beforeFp8(Number()))>
  explicit __host__ __device__ Fp8(Number a) : __x(toFp8(beforeFp8(a), REWARP_NV_SATFINITE, Format)) {}
  explicit __host__ __device__ operator __half() const { return fromFp8(__x, Format); }
  explicit __host__ __device__ operator float() const { return wide(fromFp8(__x, Format)); }
  explicit __host__ __device__ operator double() const { return float(*this); }
  explicit __host__ __device__ operator __hip_bfloat16() const { return narrow(float(*this)); }
  explicit __host__ __device__ operator bool() const { return (__x & 0x7f) != 0; }
  template <class Integer, class = decltype(Integer(1) << 1)>
  explicit __host__ __device__ operator Integer() const {
    return toInteger<Integer, rz>(float(*this));
  }
};

template <Fp8Format Format>
struct Fp8x2 {
  unsigned short __x;
  Fp8x2() = default;
  template <class Pair, class = decltype(Pair().y)>
  explicit __host__ __device__ Fp8x2(Pair a) : __x(toFp8x2(a.x, a.y, REWARP_NV_SATFINITE, Format)) {}
  explicit __host__ __device__ operator __half2() const { return {fromFp8(__x, Format), fromFp8(__x >> 8, Format)}; }
  explicit __host__ __device__ operator float2() const {
    return make_float2(wide(fromFp8(__x, Format)), wide(fromFp8(__x >> 8, Format)));
  }
};

template <Fp8Format Format>
struct Fp8x4 {
  unsigned __x;
  Fp8x4() = default;
  template <class Pair>
  explicit __host__ __device__ Fp8x4(Pair low, Pair high)
      : __x(Fp8x2<Format>(low).__x | unsigned(Fp8x2<Format>(high).__x) << 16) {}
  template <class Four, class = decltype(Four().w)>
  explicit __host__ __device__ Fp8x4(Four a)
      : __x(toFp8x2(a.x, a.y, REWARP_NV_SATFINITE, Format) | unsigned(toFp8x2(a.z, a.w, REWARP_NV_SATFINITE, Format))
                                                                 << 16) {}
  explicit __host__ __device__ operator float4() const {
    const auto at = [this](int byte) -> float { return wide(fromFp8(__x >> 8 * byte, Format)); };
    return make_float4(at(0), at(1), at(2), at(3));
  }
};

}  // namespace rewarp

typedef rewarp::Fp8<REWARP_NV_E4M3> rewarp_nv_fp8_e4m3;
typedef rewarp::Fp8<REWARP_NV_E5M2> rewarp_nv_fp8_e5m2;
typedef rewarp::Fp8x2<REWARP_NV_E4M3> rewarp_nv_fp8x2_e4m3;
typedef rewarp::Fp8x2<REWARP_NV_E5M2> rewarp_nv_fp8x2_e5m2;
typedef rewarp::Fp8x4<REWARP_NV_E4M3> rewarp_nv_fp8x4_e4m3;
typedef rewarp::Fp8x4<REWARP_NV_E5M2> rewarp_nv_fp8x4_e5m2;

#define REWARP_TO_FP8(name, Number, Pair)                                            \
  __host__ __device__ inline unsigned char rewarp_nv_cvt_##name##_to_fp8(            \
      const Number a, rewarp_nv_saturation_t saturation, rewarp::Fp8Format format) { \
    return rewarp::toFp8(rewarp::beforeFp8(a), saturation, format);                  \
  }                                                                                  \
  __host__ __device__ inline unsigned short rewarp_nv_cvt_##name##2_to_fp8x2(        \
      const Pair a, rewarp_nv_saturation_t saturation, rewarp::Fp8Format format) {   \
    return rewarp::toFp8x2(a.x, a.y, saturation, format);                            \
  }
REWARP_TO_FP8(float, float, float2)
REWARP_TO_FP8(double, double, double2)
REWARP_TO_FP8(halfraw, __half, __half2)
REWARP_TO_FP8(bfloat16raw, __hip_bfloat16, __hip_bfloat162)
#undef REWARP_TO_FP8

__host__ __device__ inline rewarp_half_raw rewarp_nv_cvt_fp8_to_halfraw(unsigned char a, rewarp::Fp8Format format) {
  return rewarp::fromFp8(a, format);
}
__host__ __device__ inline rewarp_half2_raw rewarp_nv_cvt_fp8x2_to_halfraw2(unsigned short a,
                                                                            rewarp::Fp8Format format) {
  return __half2(rewarp::fromFp8(a, format), rewarp::fromFp8(a >> 8, format));
}
#endif
