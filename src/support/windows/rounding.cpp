// MinGW's own versions of these round twice, so they would not give a GPU's bits. Ours come first in the link.
#include <immintrin.h>

#include "support/library.h"
#include "support/processor.h"

namespace {

template <class Real>
__attribute__((target("fma"))) Real inHardware(Real a, Real b, Real c) {
  return __builtin_elementwise_fma(a, b, c);
}

template <class Real>
Real fused(const char* name, Real a, Real b, Real c) {
  using Function = Real(Real, Real, Real);
  static Function* const function = rewarp::hostProcessor().levelNumber >= 3
                                        ? inHardware<Real>
                                        : (new rewarp::Library("ucrtbase.dll"))->require<Function>(name);
  return function(a, b, c);
}

}  // namespace

extern "C" {
double fma(double a, double b, double c) { return fused("fma", a, b, c); }
float fmaf(float a, float b, float c) { return fused("fmaf", a, b, c); }
double sqrt(double a) { return _mm_cvtsd_f64(_mm_sqrt_pd(_mm_set_sd(a))); }
}
