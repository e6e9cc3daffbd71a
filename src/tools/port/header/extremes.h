// The fused minima and maxima of dynamic programming (DPX), on a word or on each of its halves.
// Needs: base
// Keeps: __vi{max,min}{_s32_relu,_s16x2_relu} __vi{max3,min3,addmax,addmin}_{s32,s16x2}{,_relu}
// Keeps: __vi{max3,min3,addmax,addmin}_{u32,u16x2} __vib{max,min}_{s32,u32,s16x2,u16x2}
#ifdef __HIPCC__
// `result` is an expression of a, b and c, which are the operands or one half of each.
#define REWARP_ON_WORD(name, T, result) \
  __host__ __device__ inline T name(const T a, const T b, [[maybe_unused]] const T c = 0) { return result; }
#define REWARP_ON_HALVES(name, T, result)                                                              \
  __host__ __device__ inline unsigned name(const unsigned x, const unsigned y, const unsigned z = 0) { \
    const auto half = [](T a, T b, [[maybe_unused]] T c) -> unsigned short { return result; };         \
    return half(x, y, z) | unsigned(half(x >> 16, y >> 16, z >> 16)) << 16;                            \
  }
#define REWARP_SIGNED_FORMS(name, suffix, result) \
  REWARP_ON_WORD(name##_s32##suffix, int, result) REWARP_ON_HALVES(name##_s16x2##suffix, short, result)
#define REWARP_ALL_FORMS(name, result)                            \
  REWARP_SIGNED_FORMS(name, , result)                             \
  REWARP_SIGNED_FORMS(name, _relu, rewarp::maxOf<int>(result, 0)) \
  REWARP_ON_WORD(name##_u32, unsigned, result) REWARP_ON_HALVES(name##_u16x2, unsigned short, result)
// These also say whether the first operand won.
#define REWARP_WITH_FLAGS(name, sign, T, wins)                                                                    \
  __host__ __device__ inline T int __vib##name##_##sign##32(const T int a, const T int b, bool* first) {          \
    return (*first = a wins b) ? a : b;                                                                           \
  }                                                                                                               \
  __host__ __device__ inline unsigned __vib##name##_##sign##16x2(unsigned a, unsigned b, bool* high, bool* low) { \
    return unsigned(__vib##name##_##sign##32((T short)(a >> 16), (T short)(b >> 16), high)) << 16 |               \
           (__vib##name##_##sign##32((T short)a, (T short)b, low) & 0xffff);                                      \
  }
#define REWARP_EXTREMES(name, wins)                                                            \
  namespace rewarp {                                                                           \
  template <class T>                                                                           \
  __host__ __device__ inline T name##Of(T a, T b) {                                            \
    return a wins b ? a : b;                                                                   \
  }                                                                                            \
  }                                                                                            \
  REWARP_SIGNED_FORMS(__vi##name, _relu, rewarp::maxOf<int>(rewarp::name##Of(a, b), 0))        \
  REWARP_ALL_FORMS(__vi##name##3, rewarp::name##Of(rewarp::name##Of(a, b), c))                 \
  REWARP_ALL_FORMS(__viadd##name, rewarp::name##Of(decltype(c)(unsigned(a) + unsigned(b)), c)) \
  REWARP_WITH_FLAGS(name, s, signed, wins) REWARP_WITH_FLAGS(name, u, unsigned, wins)
REWARP_EXTREMES(max, >=)
REWARP_EXTREMES(min, <=)
#endif
