#pragma once

#include <cstddef>
#include <type_traits>

#include "math/portable/element.h"

namespace rewarp::math {

/// Whether the host has OpenBLAS, or another LAPACK. The first call loads it.
bool hasFortran();

/// A routine of the host's BLAS or LAPACK, whose integers have 32 bits. Make it on the caller's thread: a thread of the
/// driver must not load libraries.
class Fortran {
 public:
  /// `name` lacks the letter of the type. Throws NotSupported if there is no such library.
  Fortran(Type type, const char* name);
  /// For routines whose name differs for complex types.
  Fortran(Type type, const char* real, const char* complex) : Fortran(type, isComplex(type) ? complex : real) {}

  /// Passes pointers as they are, and characters and integers by address.
  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    call(Passed<Arguments>{static_cast<Held<Arguments>>(arguments)}.address()...);
  }

 private:
  template <class T>
  using Held = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, char>, int, T>;

  template <class T>
  struct Passed {
    Held<T> value;

    const void* address() const {
      if constexpr (std::is_pointer_v<T>) return value;
      return &value;
    }
  };

  /// Fortran takes the length of each character argument after the others. No routine of ours has more than four.
  template <class... Addresses>
  void call(Addresses... addresses) const {
    reinterpret_cast<void (*)(Addresses..., size_t, size_t, size_t, size_t)>(function_)(addresses..., 1, 1, 1, 1);
  }

  void* function_;
};

}  // namespace rewarp::math
