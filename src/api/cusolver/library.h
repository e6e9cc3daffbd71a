#pragma once

#include <cusolverDn.h>

#include "api/maths.h"
#include "math/lapack.h"

// The typed functions take the type of their letter first. The X functions take a type with each array, 64-bit sizes,
// and two workspaces. No routine uses the caller's workspace: see workspace.cpp.
namespace rewarp::api {

inline Region squareOf(const void* data, Type type, int64_t n, int64_t leading) {
  return regionOf(data, type, n, n, leading);
}

/// The type that all of a routine's arrays, and its arithmetic, must share.
inline Type sameType(cudaDataType type, std::initializer_list<cudaDataType> others) {
  for (const cudaDataType other : others) require(other == type, "matrices and arithmetic of the same type");
  return typeOf(type);
}

}  // namespace rewarp::api
