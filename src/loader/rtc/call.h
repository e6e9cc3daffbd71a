#pragma once

#include <exception>
#include <string>
#include <type_traits>

#include "loader/rtc/hooks.h"
#include "support/format.h"
#include "support/library.h"
#include "support/log.h"

/// Run-time compilation. Where a program asks NVIDIA's compilers for machine code, it gets a cubin that holds its PTX.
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
  const std::string symbol = *call.version != '\0' ? format("__{}{}", name, call.version) : name;
  return Library(call.path).require<int(Arguments...)>(symbol.c_str())(arguments...);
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
