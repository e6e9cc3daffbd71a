// Arithmetic with a stated rounding. HIP leaves these functions out, or lets the compiler fuse them.
// Each takes the nearest result, finds the sign of its error exactly, and steps to the neighbour if the mode says so.
// Needs: base
// Replaces: __{f,d}{add,sub,mul,div,rcp,sqrt}_r{n,z,d,u} __fmaf_r{z,d,u}
#ifdef __HIPCC__
namespace rewarp {

enum Rounding { rn, rz, rd, ru };

// `error` has the sign of the exact result minus `nearest`.
template <Rounding Mode, class T, class Error>
REWARP_DEVICE T directed(T nearest, Error error) {
  const bool down = error < 0 && (Mode == rd || (Mode == rz && nearest > 0));
  const bool up = error > 0 && (Mode == ru || (Mode == rz && nearest < 0));
  return down || up ? nextafter(nearest, T(down ? -__builtin_inff() : __builtin_inff())) : nearest;
}

template <class T>
REWARP_DEVICE T errorOfSum(T a, T b, T sum) {
#pragma clang fp contract(off)
  if (isinf(sum)) return isinf(a) || isinf(b) ? 0 : -sum;
  return fabs(a) >= fabs(b) ? b - (sum - a) : a - (sum - b);
}

template <Rounding Mode, class T>
REWARP_DEVICE T add(T a, T b) {
#pragma clang fp contract(off)
  const T sum = a + b;
  if (Mode == rd && sum == 0) return -(-a - b);
  return directed<Mode>(sum, errorOfSum(a, b, sum));
}

// Scaling the operands to about 1 keeps the error from underflowing.
template <Rounding Mode, class T>
REWARP_DEVICE T mul(T a, T b) {
#pragma clang fp contract(off)
  int scaleA, scaleB;
  const T product = a * b, unitA = frexp(a, &scaleA), unitB = frexp(b, &scaleB);
  return directed<Mode>(product, fma(unitA, unitB, -ldexp(product, -scaleA - scaleB)));
}

template <Rounding Mode, class T>
REWARP_DEVICE T div(T a, T b) {
  int scaleA, scaleB;
  const T quotient = a / b, unitA = frexp(a, &scaleA), unitB = frexp(b, &scaleB);
  return directed<Mode>(quotient, fma(-ldexp(quotient, scaleB - scaleA), unitB, unitA) * unitB);
}

template <Rounding Mode, class T>
REWARP_DEVICE T squareRoot(T a) {
  int scale;
  const T root = T(__builtin_sqrt(double(a))), unit = frexp(root, &scale);
  return directed<Mode>(root, fma(-unit, unit, ldexp(a, -2 * scale)));
}

template <Rounding Mode>
REWARP_DEVICE float fusedMultiplyAdd(float a, float b, float c) {
  const double sum = add<Mode>(double(a) * double(b), double(c));
  return Mode == rn ? fmaf(a, b, c) : directed<Mode>(float(sum), sum - double(float(sum)));
}

}  // namespace rewarp

#define REWARP_ROUNDED(letter, T, mode)                                                              \
  REWARP_DEVICE T rewarp_##letter##add_##mode(T a, T b) { return rewarp::add<rewarp::mode>(a, b); }  \
  REWARP_DEVICE T rewarp_##letter##sub_##mode(T a, T b) { return rewarp::add<rewarp::mode>(a, -b); } \
  REWARP_DEVICE T rewarp_##letter##mul_##mode(T a, T b) { return rewarp::mul<rewarp::mode>(a, b); }  \
  REWARP_DEVICE T rewarp_##letter##div_##mode(T a, T b) { return rewarp::div<rewarp::mode>(a, b); }  \
  REWARP_DEVICE T rewarp_##letter##rcp_##mode(T a) { return rewarp::div<rewarp::mode>(T(1), a); }    \
  REWARP_DEVICE T rewarp_##letter##sqrt_##mode(T a) { return rewarp::squareRoot<rewarp::mode>(a); }
#define REWARP_MODE(mode)                                             \
  REWARP_ROUNDED(f, float, mode)                                      \
  REWARP_ROUNDED(d, double, mode)                                     \
  REWARP_DEVICE float rewarp_fmaf_##mode(float a, float b, float c) { \
    return rewarp::fusedMultiplyAdd<rewarp::mode>(a, b, c);           \
  }
REWARP_MODE(rn)
REWARP_MODE(rz)
REWARP_MODE(rd)
REWARP_MODE(ru)
#undef REWARP_MODE
#undef REWARP_ROUNDED
#endif
