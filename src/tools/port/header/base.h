#if !defined(__HIP_PLATFORM_AMD__) && !defined(__HIP_PLATFORM_NVIDIA__)
#define __HIP_PLATFORM_AMD__
#endif
#ifndef __HIPCC_RTC__
#include <hip/hip_runtime.h>
#endif

#ifdef __HIPCC__
#define REWARP_DEVICE __device__ __forceinline__

namespace rewarp {

template <class To, class From>
REWARP_DEVICE To bitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "the sizes must agree");
  To to;
  __builtin_memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

// A parameter of this type takes no part in template argument deduction.
template <class T>
struct Given {
  using Type = T;
};

}  // namespace rewarp
#endif
