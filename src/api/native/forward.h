#pragma once

#include <cuda.h>

#include "api/trace.h"

namespace rewarp::api {

/// Null if NVIDIA's driver is missing or lacks it.
void* realFunction(const char* name) noexcept;

/// Puts our forwarder in place of the function that NVIDIA's driver has looked up, if we know its signature.
void intercept(const char* name, void** function, int version, cuuint64_t flags) noexcept;

template <class... Given>
CUresult forward(const char* name, void* real, Given... given) {
  const void* const arguments[] = {&given..., nullptr};
  const Entry entry{name};
  const Call call{entry, {arguments, sizeof...(Given)}, kShapes<Given...>};
  CallTrace trace(call);
  const CUresult code =
      real != nullptr ? reinterpret_cast<CUresult (*)(Given...)>(real)(given...) : CUDA_ERROR_NOT_FOUND;
  trace.finish(code);
  return code;
}

template <class... Rest>
CUresult forwardLookUp(const char* own, void* real, const char* name, void** function, int version, cuuint64_t flags,
                       Rest... rest) {
  const CUresult code = forward(own, real, name, function, version, flags, rest...);
  if (code == CUDA_SUCCESS) intercept(name, function, version, flags);
  return code;
}

}  // namespace rewarp::api
