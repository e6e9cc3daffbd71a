// Conversions with a stated rounding, where HIP's round to nearest or do not saturate.
// Needs: overloads
// Keeps: __{float,double}2{,u}{int,ll}_r{n,z,d,u} __{,u}{int,ll}2float_r{z,d,u} __{,u}ll2double_r{z,d,u}
// Keeps: __double2float_r{z,d,u}
#ifdef __HIPCC__
#define REWARP_TO(From, name, Integer, mode)                                  \
  REWARP_DEVICE REWARP_PREFERRED Integer __##From##2##name##_##mode(From a) { \
    return rewarp::toInteger<Integer, rewarp::mode>(a);                       \
  }
#define REWARP_FROM(To, name, Integer, mode)                                           \
  REWARP_DEVICE REWARP_PREFERRED To __##name##2##To##_##mode(Integer a) {              \
    return rewarp::directed<rewarp::mode>(To(a), rewarp::errorOfConversion(a, To(a))); \
  }
#define REWARP_BOTH_WAYS(name, Integer, mode) \
  REWARP_TO(float, name, Integer, mode)       \
  REWARP_TO(double, name, Integer, mode)      \
  REWARP_FROM(float, name, Integer, mode) REWARP_FROM(double, name, Integer, mode)
#define REWARP_CONVERSIONS_IN(mode)                                        \
  REWARP_BOTH_WAYS(int, int, mode)                                         \
  REWARP_BOTH_WAYS(uint, unsigned, mode)                                   \
  REWARP_BOTH_WAYS(ll, long long, mode)                                    \
  REWARP_BOTH_WAYS(ull, unsigned long long, mode)                          \
  REWARP_DEVICE REWARP_PREFERRED float __double2float_##mode(double a) {   \
    return rewarp::directed<rewarp::mode>(float(a), a - double(float(a))); \
  }
REWARP_CONVERSIONS_IN(rn)
REWARP_CONVERSIONS_IN(rz)
REWARP_CONVERSIONS_IN(rd)
REWARP_CONVERSIONS_IN(ru)
#endif
