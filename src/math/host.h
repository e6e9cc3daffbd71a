#pragma once

#include <functional>
#include <vector>

#include "math/stream.h"

namespace rewarp::math {

/// A batch of column-major matrices in device memory, or a plain array. Sizes count elements. It may be absent.
struct Region {
  const void* data = nullptr;
  Type type = Type::U8;
  int64_t rows = 0, columns = 1, leading = rows, batches = 1, batchStride = leading * columns;
  bool indirect = false;  ///< `data` is an array of addresses.
  bool written = false;

  /// Valid only for the regions that `runOnHost` passes to its work.
  template <class T = void>
  T* at(int64_t batch = 0) const {
    if (data == nullptr) return nullptr;
    if (indirect) return static_cast<T*>(static_cast<void* const*>(data)[batch]);
    return reinterpret_cast<T*>(static_cast<char*>(const_cast<void*>(data)) + batch * batchStride * bytesOf(type));
  }

  bool empty() const { return rows == 0 || columns == 0 || batches == 0; }
};

inline Region written(Region region) {
  region.written = true;
  return region;
}

using Regions = std::vector<Region>;

/// Runs `work` on the host in stream order, with the regions where the host can reach them. On a GPU they are copied
/// to the host first, and those that are `written` are copied back.
void runOnHost(Stream stream, Regions regions, std::function<void(const Regions&)> work);

/// Calls `body` with a zero of the C++ type for F32, F64, C32 or C64.
template <class Body>
void withType(Type type, const Body& body) {
  switch (type) {
    case Type::F32: return body(float{});
    case Type::F64: return body(double{});
    case Type::C32: return body(Complex<float>{});
    default: return body(Complex<double>{});
  }
}

}  // namespace rewarp::math
