#pragma once

#include <exception>
#include <string>
#include <type_traits>

#include "loader/rtc/hooks.h"
#include "support/error.h"
#include "support/log.h"

/// Where a program asks NVIDIA's compilers for machine code, the cubin that it gets also holds the PTX. Programs keep
/// cubins in files, so each must run both here and on NVIDIA's GPUs.
namespace rewarp::rtc {

template <class T>
T argument(const RewarpCall& call, size_t index) {
  if constexpr (std::is_pointer_v<T>) {
    return static_cast<T>(call.arguments[index]);
  } else {
    return static_cast<T>(reinterpret_cast<uintptr_t>(call.arguments[index]));
  }
}

/// Calls a function of the program's own copy of the library.
template <class... Arguments>
int callReal(const RewarpCall& call, const char* name, Arguments... arguments) {
  void* function = call.findOriginal(call.copy, name);
  if (function == nullptr) fail(Status::NotFound, "the program's copy of the library has no function {}", name);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

/// Reads a result of `handle` through its pair of functions, such as nvrtcGetPTXSize and nvrtcGetPTX.
inline int readReal(const RewarpCall& call, void* handle, const std::string& getter, std::string& result) {
  size_t bytes = 0;
  if (const int code = callReal(call, (getter + "Size").c_str(), handle, &bytes)) return code;
  result.resize(bytes);
  return bytes == 0 ? 0 : callReal(call, getter.c_str(), handle, result.data());
}

/// Nothing may be thrown into the program.
template <class Body>
int guarded(int failure, const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    warn(error.what());
    return failure;
  }
}

}  // namespace rewarp::rtc
