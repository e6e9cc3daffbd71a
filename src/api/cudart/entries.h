#pragma once

#include <span>
#include <type_traits>

#include "api/cudart/call.h"
#include "api/cudart/registry.h"

// What the generated file defines, and what it needs.
namespace rewarp::cudart {

struct Entry {
  unsigned number;  ///< CUPTI's.
  const char* name;
  void* address;
};

struct ErrorName {
  cudaError_t code;
  const char *name, *description;
};

std::span<const Entry> entries();
std::span<const ErrorName> errorNames();

template <class T>
constexpr size_t sizeOfTarget() {
  using Target = std::remove_pointer_t<T>;
  if constexpr (std::is_pointer_v<T> && std::is_object_v<Target> && requires { sizeof(Target); }) {
    return sizeof(Target);
  } else {
    return 0;
  }
}

/// Whether the driver could take an argument of the runtime's type for one of its own.
template <class Own, class Other>
constexpr bool kAlike = sizeof(Own) == sizeof(Other) && (sizeOfTarget<Own>() == sizeOfTarget<Other>() ||
                                                         sizeOfTarget<Own>() == 0 || sizeOfTarget<Other>() == 0);

}  // namespace rewarp::cudart

// On Windows, entries are found only through the table.
#ifdef _WIN32
#define REWARP_ENTRY(result, name) static result __stdcall name##Entry
#define REWARP_ADDRESS(name) reinterpret_cast<void*>(name##Entry)
#else
#define REWARP_ENTRY(result, name) extern "C" __attribute__((visibility("default"))) result name
#define REWARP_ADDRESS(name) reinterpret_cast<void*>(::name)
#endif
