// Maths functions that HIP lacks, or that differ from CUDA's at the edges of their range.
// Needs: overloads
// Keeps: __fma_r{z,d,u} __fmaf_ieee_r{n,z,d,u} fdivide __tanhf __fns __frsqrt_rn __powf __saturatef
// Keeps: {l,ll}{rint,round}{,f} {ilogb,jn,yn,cyl_bessel_i1}{,f} tgammaf
#ifdef __HIPCC__
// No wider type shows the error of a fused product of doubles, so this one changes the hardware's rounding mode.
#ifdef __GFX9__
#define REWARP_SET_ROUNDING(field) "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), " #field "\ns_nop 1\n"
#else
#define REWARP_SET_ROUNDING(field) "s_round_mode " #field "\n"
#endif
#define REWARP_FUSED_IN(mode, field)                                                                                \
  REWARP_DEVICE REWARP_PREFERRED double __fma_##mode(double a, double b, double c) {                                \
    asm(REWARP_SET_ROUNDING(field) "v_fma_f64 %0, %1, %2, %0\n" REWARP_SET_ROUNDING(0) : "+v"(c) : "v"(a), "v"(b)); \
    return c;                                                                                                       \
  }                                                                                                                 \
  REWARP_DEVICE REWARP_PREFERRED float __fmaf_ieee_##mode(float a, float b, float c) {                              \
    return rewarp_fmaf_##mode(a, b, c);                                                                             \
  }
REWARP_FUSED_IN(rn, 0)
REWARP_FUSED_IN(ru, 5)
REWARP_FUSED_IN(rd, 10)
REWARP_FUSED_IN(rz, 15)

REWARP_DEVICE REWARP_PREFERRED double fdivide(double a, double b) { return a / b; }
REWARP_DEVICE REWARP_PREFERRED float __tanhf(float a) { return tanhf(a); }

REWARP_DEVICE REWARP_PREFERRED float __frsqrt_rn(float a) { return float(1 / __builtin_sqrt(double(a))); }
REWARP_DEVICE REWARP_PREFERRED float __powf(float a, float b) { return __builtin_amdgcn_exp2f(b * __log2f(a)); }
REWARP_DEVICE REWARP_PREFERRED float __saturatef(float a) { return a > 1 ? 1 : a > 0 ? a : 0; }

// The place of the `offset`th set bit from `base` on, upwards or downwards. An offset of 0 looks at `base` alone.
REWARP_DEVICE REWARP_PREFERRED unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return mask >> base % 32 & 1 ? base % 32 : ~0u;
  const int step = offset < 0 ? -1 : 1;
  for (unsigned place = base % 32; place < 32; place += step) {
    if (mask >> place & 1 && (offset -= step) == 0) return place;
  }
  return ~0u;
}

namespace rewarp {

// The usual recurrence is stable only while the order is below x. Beyond that, the ratios of neighbouring orders are
// found from far above.
REWARP_DEVICE double besselJ(int order, double x) {
  if (order < 0 || x != x) return __builtin_nan("");
  double lower = j0(x), upper = j1(x);
  int known = 1;
  for (; known < order && known < fabs(x); ++known) {
    const double next = 2 * known / x * upper - lower;
    lower = upper, upper = next;
  }
  double ratio = 0;
  for (int n = order + 20 + int(sqrt(40.0 * order)); known < order && n > known; --n) {
    ratio = x / (2 * n - x * ratio);
    if (n <= order) upper *= ratio;
  }
  return order == 0 ? lower : upper;
}

REWARP_DEVICE double besselY(int order, double x) {
  double lower = y0(x), upper = y1(x);
  for (int known = 1; known < order && !isinf(upper); ++known) {
    const double next = 2 * known / x * upper - lower;
    lower = upper, upper = next;
  }
  return order < 0 ? __builtin_nan("") : order == 0 ? lower : upper;
}

}  // namespace rewarp

#define REWARP_MATHS(T, f)                                                                                        \
  REWARP_DEVICE REWARP_PREFERRED long lrint##f(T a) { return rewarp::toInteger<long, rewarp::rn>(a); }            \
  REWARP_DEVICE REWARP_PREFERRED long long llrint##f(T a) { return rewarp::toInteger<long long, rewarp::rn>(a); } \
  REWARP_DEVICE REWARP_PREFERRED long lround##f(T a) { return lrint##f(round(a)); }                               \
  REWARP_DEVICE REWARP_PREFERRED long long llround##f(T a) { return llrint##f(round(a)); }                        \
  REWARP_DEVICE REWARP_PREFERRED int ilogb##f(T a) {                                                              \
    return a != a ? ~__INT_MAX__ : rewarp::toInteger<int, rewarp::rz>(logb(a));                                   \
  }                                                                                                               \
  REWARP_DEVICE REWARP_PREFERRED T jn##f(int order, T a) { return T(rewarp::besselJ(order, a)); }                 \
  REWARP_DEVICE REWARP_PREFERRED T yn##f(int order, T a) { return T(rewarp::besselY(order, a)); }                 \
  REWARP_DEVICE REWARP_PREFERRED T cyl_bessel_i1##f(T a) { return T(copysign(__ocml_i1_f64(fabs(a)), double(a))); }
REWARP_MATHS(double, )
REWARP_MATHS(float, )
REWARP_MATHS(float, f)
REWARP_DEVICE REWARP_PREFERRED float tgammaf(float a) { return float(tgamma(double(a))); }
#endif
