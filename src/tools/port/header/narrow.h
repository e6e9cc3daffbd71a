// CUDA's arithmetic on halves and bfloats, for the host and the device. HIP lacks much of it, and rounds, compares or
// converts some of the rest differently. HIP's types stay, and these overloads are preferred to its own.
// Needs: overloads
// Replaces: __half{,2}_raw
// Keeps: __h{add,sub,mul}{,2}{_rn,_sat} __h{add2,sub,sub2,mul,mul2} __hfma{,2}{,_sat,_relu} __h{,2}div
// Keeps: __h{neg,abs,isnan}{,2} __hisinf __hcmadd
// Keeps: __h{min,max}{,2}{,_nan} __h{eq,ne,lt,le,gt,ge}{,u}{,2,2_mask} __hb{eq,ne,lt,le,gt,ge}{,u}2
// Keeps: h{,2}{ceil,floor,rint,trunc,sqrt,rsqrt,rcp,exp,exp2,exp10,log,log2,log10,sin,cos,tanh,tanh_approx}
// Keeps: __{half,bfloat16}2{,u}{short,int,ll}_r{n,z,d,u} __{half,bfloat16}2{,u}char_rz __double2{half,bfloat16}
// Keeps: __{float,short,ushort,int,uint,ll,ull}2{half,bfloat16}_r{n,z,d,u} __float{,s,2}2{half,bfloat16}2_rn
// Keeps: __{,u}short_as_{half,bfloat16} __{half,bfloat16}_as_{,u}short make_bfloat162 __low2bfloat16{,2}
#ifdef __HIPCC__
#ifndef __HIPCC_RTC__
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#endif

#define REWARP_ANYWHERE_PREFERRED __host__ __device__ inline REWARP_PREFERRED

namespace rewarp {

// A number is computed in its wide type: _Float16 for a half, and float for a bfloat.
__host__ __device__ inline _Float16 wide(__half a) { return __builtin_bit_cast(_Float16, a); }
__host__ __device__ inline float wide(__hip_bfloat16 a) {
  return __builtin_bit_cast(float, unsigned(__builtin_bit_cast(unsigned short, a)) << 16);
}
__host__ __device__ inline __half narrow(_Float16 a) { return __builtin_bit_cast(__half, a); }
__host__ __device__ inline __hip_bfloat16 narrow(float a) {
  const unsigned bits = __builtin_bit_cast(unsigned, a);
  return __builtin_bit_cast(__hip_bfloat16,
                            (unsigned short)(a != a ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16));
}

// The neighbour of `nearest` that is odd, unless the result was exact. Rounding that again is like rounding only once.
__host__ __device__ inline float toOdd(float nearest, double error) {
  const unsigned bits = __builtin_bit_cast(unsigned, nearest);
  const bool steps = (error < 0 || error > 0) && bits % 2 == 0;
  return __builtin_bit_cast(float, steps ? bits + ((error < 0) == (bits >> 31) ? 1 : -1) : bits);
}
__host__ __device__ inline float oddFloat(float a) { return a; }
__host__ __device__ inline float oddFloat(double a) { return toOdd(float(a), a - double(float(a))); }
template <class Integer>
__host__ __device__ inline float oddFloat(Integer a) {
  return toOdd(float(a), errorOfConversion(a, float(a)));
}

template <class T, Rounding Mode>
__host__ __device__ inline T rounded(float a) {
  const T nearest = narrow(decltype(wide(T()))(a));
  const float got = wide(nearest);
  const bool tooLarge = __builtin_fabsf(got) > __builtin_fabsf(a), tooSmall = __builtin_fabsf(got) < __builtin_fabsf(a);
  const bool outwards = Mode == (a < 0 ? rd : ru);
  const int step = Mode == rn ? 0 : outwards ? tooSmall : -tooLarge;
  return __builtin_bit_cast(T, (unsigned short)(__builtin_bit_cast(unsigned short, nearest) + step));
}

__host__ __device__ inline _Float16 fused(_Float16 a, _Float16 b, _Float16 c) {
#ifdef __HIP_DEVICE_COMPILE__
  return __builtin_fmaf16(a, b, c);
#else
  return _Float16(oddFloat(double(a) * double(b) + double(c)));
#endif
}
__host__ __device__ inline float fused(float a, float b, float c) {
  // The product of two bfloats is exact in a float, unless it is tiny or huge.
  const float sum = __builtin_fmaf(a, b, c);
  const bool productIsLarger = __builtin_fabsf(a * b) > __builtin_fabsf(c);
  return toOdd(sum, productIsLarger ? __builtin_fmaf(a, b, -sum) + c : __builtin_fmaf(a, b, c - sum));
}

// Hides a value from the optimizer, which then cannot fuse the operation that made it with the next.
template <class T>
__host__ __device__ inline T alone(T value) {
#ifdef __HIP_DEVICE_COMPILE__
  asm("" : "+v"(value));
#endif
  return value;
}

template <class T>
__host__ __device__ inline T toUnitRange(T a) {
  return a > 1 ? 1 : a > 0 ? a : 0;
}

// A number wins over a NaN, and -0 is less than +0.
template <class T>
__host__ __device__ inline T greater(T a, T b) {
  return b != b || a > b || (a == b && __builtin_signbit(float(b))) ? a : b;
}

}  // namespace rewarp

// Each macro defines a function for single numbers of type T and one for their pairs, from an expression of the wide
// operands a, b and c.
#define REWARP_UNARY(T, name, name2, ...)            \
  REWARP_ANYWHERE_PREFERRED T name(const T x) {      \
    const auto a = rewarp::wide(x);                  \
    return rewarp::narrow(decltype(a)(__VA_ARGS__)); \
  }                                                  \
  REWARP_ANYWHERE_PREFERRED T##2 name2(const T##2 a) { return {name(a.x), name(a.y)}; }
#define REWARP_BINARY(T, name, name2, ...)                 \
  REWARP_ANYWHERE_PREFERRED T name(const T x, const T y) { \
    const auto a = rewarp::wide(x), b = rewarp::wide(y);   \
    return rewarp::narrow(decltype(a)(__VA_ARGS__));       \
  }                                                        \
  REWARP_ANYWHERE_PREFERRED T##2 name2(const T##2 a, const T##2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define REWARP_TERNARY(T, name, name2, ...)                                        \
  REWARP_ANYWHERE_PREFERRED T name(const T x, const T y, const T z) {              \
    const auto a = rewarp::wide(x), b = rewarp::wide(y), c = rewarp::wide(z);      \
    return rewarp::narrow(decltype(a)(__VA_ARGS__));                               \
  }                                                                                \
  REWARP_ANYWHERE_PREFERRED T##2 name2(const T##2 a, const T##2 b, const T##2 c) { \
    return {name(a.x, b.x, c.x), name(a.y, b.y, c.y)};                             \
  }
#define REWARP_TEST(T, name, ...)                                                         \
  REWARP_ANYWHERE_PREFERRED bool __h##name(const T x, const T y) {                        \
    const auto a = rewarp::wide(x), b = rewarp::wide(y);                                  \
    return __VA_ARGS__;                                                                   \
  }                                                                                       \
  REWARP_ANYWHERE_PREFERRED T##2 __h##name##2(const T##2 a, const T##2 b) {               \
    return {T(float(__h##name(a.x, b.x))), T(float(__h##name(a.y, b.y)))};                \
  }                                                                                       \
  REWARP_ANYWHERE_PREFERRED unsigned __h##name##2_mask(const T##2 a, const T##2 b) {      \
    return (__h##name(a.x, b.x) ? 0xffffu : 0) | (__h##name(a.y, b.y) ? 0xffff0000u : 0); \
  }                                                                                       \
  REWARP_ANYWHERE_PREFERRED bool __hb##name##2(const T##2 a, const T##2 b) {              \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                    \
  }
#define REWARP_COMPARISON(T, name, test) REWARP_TEST(T, name, test) REWARP_TEST(T, name##u, a != a || b != b || test)
#define REWARP_ARITHMETIC(T, name, symbol)                                                                   \
  REWARP_BINARY(T, __h##name, __h##name##2, a symbol b)                                                      \
  REWARP_BINARY(T, __h##name##_rn, __h##name##2_rn, rewarp::alone(rewarp::alone(a) symbol rewarp::alone(b))) \
  REWARP_BINARY(T, __h##name##_sat, __h##name##2_sat, rewarp::toUnitRange(a symbol b))
#define REWARP_FUNCTION(T, name, ...) REWARP_UNARY(T, h##name, h2##name, __VA_ARGS__)
#define REWARP_ON_DEVICE(T, name, function)                           \
  REWARP_DEVICE REWARP_PREFERRED T h##name(const T a) {               \
    return rewarp::rounded<T, rewarp::rn>(function(rewarp::wide(a))); \
  }                                                                   \
  REWARP_DEVICE REWARP_PREFERRED T##2 h2##name(const T##2 a) { return {h##name(a.x), h##name(a.y)}; }
#define REWARP_WITH_INTEGER(T, word, name, Integer, mode)                    \
  REWARP_ANYWHERE_PREFERRED Integer __##word##2##name##_##mode(const T a) {  \
    return rewarp::toInteger<Integer, rewarp::mode>(float(rewarp::wide(a))); \
  }                                                                          \
  REWARP_ANYWHERE_PREFERRED T __##name##2##word##_##mode(const Integer a) {  \
    return rewarp::rounded<T, rewarp::mode>(rewarp::oddFloat(a));            \
  }
#define REWARP_IN_MODE(T, word, mode)                                                                                \
  REWARP_ANYWHERE_PREFERRED T __float2##word##_##mode(const float a) { return rewarp::rounded<T, rewarp::mode>(a); } \
  REWARP_WITH_INTEGER(T, word, short, short, mode)                                                                   \
  REWARP_WITH_INTEGER(T, word, ushort, unsigned short, mode)                                                         \
  REWARP_WITH_INTEGER(T, word, int, int, mode)                                                                       \
  REWARP_WITH_INTEGER(T, word, uint, unsigned, mode)                                                                 \
  REWARP_WITH_INTEGER(T, word, ll, long long, mode)                                                                  \
  REWARP_WITH_INTEGER(T, word, ull, unsigned long long, mode)
#define REWARP_NARROW(T, word)                                                                                     \
  REWARP_ARITHMETIC(T, add, +)                                                                                     \
  REWARP_ARITHMETIC(T, sub, -)                                                                                     \
  REWARP_ARITHMETIC(T, mul, *)                                                                                     \
  REWARP_BINARY(T, __hdiv, __h2div, float(a) / float(b))                                                           \
  REWARP_TERNARY(T, __hfma, __hfma2, rewarp::fused(a, b, c))                                                       \
  REWARP_TERNARY(T, __hfma_sat, __hfma2_sat, rewarp::toUnitRange(rewarp::fused(a, b, c)))                          \
  REWARP_TERNARY(T, __hfma_relu, __hfma2_relu, rewarp::fused(a, b, c) <= 0 ? 0 : rewarp::fused(a, b, c))           \
  REWARP_BINARY(T, __hmax, __hmax2, rewarp::greater(a, b))                                                         \
  REWARP_BINARY(T, __hmin, __hmin2, -rewarp::greater(-a, -b))                                                      \
  REWARP_BINARY(T, __hmax_nan, __hmax2_nan, a != a || b != b ? a + b : rewarp::greater(a, b))                      \
  REWARP_BINARY(T, __hmin_nan, __hmin2_nan, a != a || b != b ? a + b : -rewarp::greater(-a, -b))                   \
  REWARP_UNARY(T, __hneg, __hneg2, -a)                                                                             \
  REWARP_UNARY(T, __habs, __habs2, __builtin_fabsf(a))                                                             \
  REWARP_FUNCTION(T, ceil, __builtin_ceilf(a))                                                                     \
  REWARP_FUNCTION(T, floor, __builtin_floorf(a))                                                                   \
  REWARP_FUNCTION(T, rint, __builtin_rintf(a))                                                                     \
  REWARP_FUNCTION(T, trunc, __builtin_truncf(a))                                                                   \
  REWARP_FUNCTION(T, sqrt, __builtin_sqrtf(a))                                                                     \
  REWARP_FUNCTION(T, rcp, 1 / float(a))                                                                            \
  REWARP_ON_DEVICE(T, rsqrt, rsqrtf)                                                                               \
  REWARP_ON_DEVICE(T, exp, expf)                                                                                   \
  REWARP_ON_DEVICE(T, exp2, exp2f)                                                                                 \
  REWARP_ON_DEVICE(T, exp10, exp10f)                                                                               \
  REWARP_ON_DEVICE(T, log, logf)                                                                                   \
  REWARP_ON_DEVICE(T, log2, log2f)                                                                                 \
  REWARP_ON_DEVICE(T, log10, log10f)                                                                               \
  REWARP_ON_DEVICE(T, sin, sinf)                                                                                   \
  REWARP_ON_DEVICE(T, cos, cosf)                                                                                   \
  REWARP_ON_DEVICE(T, tanh, tanhf)                                                                                 \
  REWARP_ON_DEVICE(T, tanh_approx, tanhf)                                                                          \
  REWARP_COMPARISON(T, eq, a == b)                                                                                 \
  REWARP_COMPARISON(T, ne, a < b || b < a)                                                                         \
  REWARP_COMPARISON(T, lt, a < b)                                                                                  \
  REWARP_COMPARISON(T, le, a <= b)                                                                                 \
  REWARP_COMPARISON(T, gt, a > b)                                                                                  \
  REWARP_COMPARISON(T, ge, a >= b)                                                                                 \
  REWARP_IN_MODE(T, word, rn)                                                                                      \
  REWARP_IN_MODE(T, word, rz)                                                                                      \
  REWARP_IN_MODE(T, word, rd)                                                                                      \
  REWARP_IN_MODE(T, word, ru)                                                                                      \
  REWARP_ANYWHERE_PREFERRED bool __hisnan(const T a) { return __hneu(a, a); }                                      \
  REWARP_ANYWHERE_PREFERRED T##2 __hisnan2(const T##2 a) { return __hneu2(a, a); }                                 \
  REWARP_ANYWHERE_PREFERRED int __hisinf(const T a) { return __builtin_isinf_sign(float(rewarp::wide(a))); }       \
  REWARP_ANYWHERE_PREFERRED T##2 __hcmadd(const T##2 a, const T##2 b, const T##2 c) {                              \
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};             \
  }                                                                                                                \
  REWARP_ANYWHERE_PREFERRED signed char __##word##2char_rz(const T a) {                                            \
    return rewarp::toInteger<signed char, rewarp::rz>(float(rewarp::wide(a)));                                     \
  }                                                                                                                \
  REWARP_ANYWHERE_PREFERRED unsigned char __##word##2uchar_rz(const T a) {                                         \
    return rewarp::toInteger<unsigned char, rewarp::rz>(float(rewarp::wide(a)));                                   \
  }                                                                                                                \
  REWARP_ANYWHERE_PREFERRED T __double2##word(const double a) { return __float2##word##_rn(rewarp::oddFloat(a)); } \
  REWARP_ANYWHERE_PREFERRED T##2 __floats2##word##2_rn(const float a, const float b) {                             \
    return {__float2##word##_rn(a), __float2##word##_rn(b)};                                                       \
  }                                                                                                                \
  REWARP_ANYWHERE_PREFERRED T##2 __float2##word##2_rn(const float a) { return __floats2##word##2_rn(a, a); }       \
  REWARP_ANYWHERE_PREFERRED T##2 __float22##word##2_rn(const float2 a) { return __floats2##word##2_rn(a.x, a.y); } \
  REWARP_ANYWHERE_PREFERRED T __short_as_##word(const short a) { return __builtin_bit_cast(T, a); }                \
  REWARP_ANYWHERE_PREFERRED T __ushort_as_##word(const unsigned short a) { return __builtin_bit_cast(T, a); }      \
  REWARP_ANYWHERE_PREFERRED short __##word##_as_short(const T a) { return __builtin_bit_cast(short, a); }          \
  REWARP_ANYWHERE_PREFERRED unsigned short __##word##_as_ushort(const T a) {                                       \
    return __builtin_bit_cast(unsigned short, a);                                                                  \
  }
REWARP_NARROW(__half, half)
REWARP_NARROW(__hip_bfloat16, bfloat16)
REWARP_ANYWHERE_PREFERRED __hip_bfloat162 make_bfloat162(const __hip_bfloat16 a, const __hip_bfloat16 b) {
  return {a, b};
}
REWARP_ANYWHERE_PREFERRED __hip_bfloat16 __low2bfloat16(const __hip_bfloat162 a) { return a.x; }
REWARP_ANYWHERE_PREFERRED __hip_bfloat162 __low2bfloat162(const __hip_bfloat162 a) { return {a.x, a.x}; }

#define REWARP_OPERATOR(T, symbol, function)                                                     \
  REWARP_ANYWHERE_PREFERRED T operator symbol(const T& a, const T& b) { return function(a, b); } \
  REWARP_ANYWHERE_PREFERRED T& operator symbol## = (T & a, const T& b) { return a = function(a, b); }
#define REWARP_RELATION(T, symbol, function) \
  REWARP_ANYWHERE_PREFERRED bool operator symbol(const T& a, const T& b) { return function(a, b); }
#define REWARP_OPERATORS(T, all, two)        \
  REWARP_OPERATOR(T, +, __hadd##two)         \
  REWARP_OPERATOR(T, -, __hsub##two)         \
  REWARP_OPERATOR(T, *, __hmul##two)         \
  REWARP_OPERATOR(T, /, __h##two##div)       \
  REWARP_RELATION(T, ==, __h##all##eq##two)  \
  REWARP_RELATION(T, !=, __h##all##neu##two) \
  REWARP_RELATION(T, <, __h##all##lt##two)   \
  REWARP_RELATION(T, <=, __h##all##le##two)  \
  REWARP_RELATION(T, >, __h##all##gt##two)   \
  REWARP_RELATION(T, >=, __h##all##ge##two)  \
  REWARP_ANYWHERE_PREFERRED T operator-(const T& a) { return __hneg##two(a); }
#if !defined(__HIP_NO_HALF_OPERATORS__) && !defined(__CUDA_NO_HALF_OPERATORS__)
REWARP_OPERATORS(__half, , )
#endif
#if !defined(__HIP_NO_HALF_OPERATORS__) && !defined(__CUDA_NO_HALF2_OPERATORS__)
REWARP_OPERATORS(__half2, b, 2)
#endif
#ifndef __CUDA_NO_BFLOAT16_OPERATORS__
REWARP_OPERATORS(__hip_bfloat16, , )
#endif
#ifndef __CUDA_NO_BFLOAT162_OPERATORS__
REWARP_OPERATORS(__hip_bfloat162, b, 2)
#endif

// The members of CUDA's raw halves are bits. HIP's are numbers, or start with one.
struct alignas(2) rewarp_half_raw {
  unsigned short x;
  rewarp_half_raw() = default;
  __host__ __device__ constexpr rewarp_half_raw(unsigned short bits) : x(bits) {}
  __host__ __device__ rewarp_half_raw(const __half& number) : x(__half_as_ushort(number)) {}
  __host__ __device__ operator __half() const { return __ushort_as_half(x); }
};
struct alignas(4) rewarp_half2_raw {
  unsigned short x, y;
  rewarp_half2_raw() = default;
  __host__ __device__ constexpr rewarp_half2_raw(unsigned short low, unsigned short high) : x(low), y(high) {}
  __host__ __device__ rewarp_half2_raw(const __half2& pair)
      : x(__half_as_ushort(pair.x)), y(__half_as_ushort(pair.y)) {}
  __host__ __device__ operator __half2() const { return {__ushort_as_half(x), __ushort_as_half(y)}; }
};
#endif
