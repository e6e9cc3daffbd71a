#pragma once

#include <cusolverDn.h>

#include "api/maths.h"
#include "math/lapack.h"

namespace rewarp::api {

// LAPACK has its own workspace. Callers allocate what they are told, and not all of them expect zero.

/// The body of a query whose result is followed by `Rest`, and preceded by the handle and `Before`.
template <class... Before>
struct Workspace {
  template <class... Rest>
  static void elements(Type, Session&, Before..., int& count, Rest...) {
    count = 1;
  }

  template <class... Rest>
  static void bytes(Session&, Before..., size_t& onDevice, size_t& onHost, Rest...) {
    onDevice = onHost = 16;
  }
};

/// Stand for the parameters that a query ignores.
using Address = const void*;
using Number = int64_t;

inline Region squareOf(const void* data, Type type, int64_t n, int64_t leading) {
  return regionOf(data, type, n, n, leading);
}

inline Type sameType(cudaDataType type, std::initializer_list<cudaDataType> others) {
  for (const cudaDataType other : others) require(other == type, "matrices of the same type");
  return typeOf(type);
}

}  // namespace rewarp::api
