#pragma once

#include <library_types.h>

#include <algorithm>

#include "api/boundary.h"
#include "math/host.h"
#include "math/portable/matrix.h"

// What the front ends of the maths libraries share.
namespace rewarp::api {

using math::Matrix;
using math::Region;
using math::Scalar;
using math::Type;

/// A library's handle.
struct Session : Object {
  static constexpr const char* kNoun = "library handle";

  Session() { math::enterContext(); }

  /// Reads a factor now, or later if the pointer mode says that it is on the device.
  Scalar scalar(const void* address, Type type) const;

  math::Stream stream = nullptr;
  bool scalarsOnDevice = false;
};

Scalar hostScalar(const void* address, Type type);
Scalar deviceScalar(const void* address, Type type);

/// Throws NotSupported for the types that we have no arithmetic for.
Type typeOf(cudaDataType type);

/// The bodies of the functions that create and destroy a T, whose handle is a C.
template <class T, class C>
void create(C& handle) {
  handle = handleOf(*publish<T>());
}

template <class T>
void destroy(T& object) {
  withdraw(object.handle());
}

/// As `destroy`, but null is accepted.
template <class T>
void destroyIfAny(const void* handle) {
  if (handle != nullptr) destroy(*resolve<T>(handle));
}

/// The number that ends this library's soname. The build defines it.
int majorVersion();

/// The release of NVIDIA's library that a soname of ours stands for.
struct Version {
  int major, minor, patch;

  int property(libraryPropertyType type) const;
};

/// For the CUDA release of that major version: 12090 for 12.9.
int runtimeVersion(int major);

// Checked views of the caller's column-major matrices.
Matrix matrixOf(const void* data, Type type, int64_t rows, int64_t columns, int64_t leading);
Region regionOf(const void* data, Type type, int64_t rows, int64_t columns, int64_t leading);
Region arrayRegion(const void* data, Type type, int64_t count, int64_t batches = 1);
Region strided(Region region, int64_t batches, int64_t stride);
Region indirect(Region region, int64_t batches);

// The libraries agree on the numbers of these choices. Each throws for a number that is none of them.
char operationLetter(int operation);  ///< 'N', 'T' or 'C'.
char triangleLetter(int fillMode);    ///< 'L' or 'U'.
char sideLetter(int side);            ///< 'L' or 'R'.
bool isUnit(int diagonal);

/// Keeps one triangle of a matrix, with `band` diagonals beside the main one.
Matrix triangleOf(Matrix matrix, int fillMode, math::Structure structure, int64_t band = math::kUnbounded);

/// op(A), which is `rows` by `columns`.
Matrix operandOf(int operation, const void* data, Type type, int64_t rows, int64_t columns, int64_t leading);

namespace detail {

template <auto kBody, char kLetter>
struct Typed;

template <class Returned, class... Wanted, Returned (*kBody)(Type, Wanted...), char kLetter>
struct Typed<kBody, kLetter> {
  static constexpr Type kType = kLetter == 'S'   ? Type::F32
                                : kLetter == 'D' ? Type::F64
                                : kLetter == 'C' ? Type::C32
                                : kLetter == 'Z' ? Type::C64
                                                 : Type::F16;
  static Returned call(Wanted... arguments) { return kBody(kType, arguments...); }
};

}  // namespace detail

/// A body whose first parameter is the type that BLAS names by a letter, with that parameter filled in.
template <auto kBody, char kLetter>
constexpr auto typed = detail::Typed<kBody, kLetter>::call;

}  // namespace rewarp::api
