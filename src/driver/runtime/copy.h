#pragma once

#include "driver/runtime/operation.h"

namespace rewarp::runtime {

/// Memory that an application names by handle and addresses by coordinates: the storage of an array.
class Pitched : public Object {
 public:
  static constexpr const char* kNoun = "array";

  Address address = 0;
  Extent extent;  ///< Layers and faces count as depth.
  size_t pitch = 0, elementBytes = 1;

  Region regionAt(size_t x, size_t y, size_t z) const {
    return {Region::Kind::Array, address, pitch, extent.height, x, y, z, handle()};
  }
};

/// What the application called: cuMemcpy, cuMemcpyAsync or a batch. CUDA's rules on when each returns depend on the
/// memory too.
enum class Completion : uint8_t {
  Synchronous,
  Asynchronous,
  Batched,     ///< Only a pageable source on its way to a device is read before the call returns.
  SourceRead,  ///< In a batch whose sources must be free for reuse when the call returns.
};

/// Each checks the work and submits it.
void submitCopy(Stream& stream, const CopyOperation& copy, Completion completion);
void submitFill(Stream& stream, const FillOperation& fill, Completion completion);

}  // namespace rewarp::runtime
