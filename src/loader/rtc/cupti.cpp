// NVIDIA's profiling library needs private parts of its driver, and without them fails even to give its version. JAX
// takes that for a broken installation and falls back to its CPU back end. Every other call still fails by itself.

#include <cstdint>

#include "driver/runtime/limits.h"
#include "loader/rtc/call.h"

int rewarp_cuptiGetVersion(const RewarpCall* call) {
  constexpr int kInvalidParameter = 1;
  auto* version = rewarp::rtc::argument<uint32_t*>(*call, 0);
  if (version == nullptr) return kInvalidParameter;
  // CUPTI writes 13.5 as 130500, where the driver writes 13050.
  *version = rewarp::runtime::kDriverVersion * 10;
  return 0;
}
