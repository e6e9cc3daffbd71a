#pragma once

#include <cuda.h>

#include "api/boundary.h"
#include "driver/runtime/current.h"
#include "driver/runtime/stream.h"
#include "support/shared_memory.h"

// What every file of the driver library shares: how its handles become objects.
namespace rewarp::api {

using runtime::Address;
using runtime::ambientDevice;
using runtime::Context;
using runtime::currentContext;
using runtime::Device;
using runtime::Event;
using runtime::Function;
using runtime::Stream;

template <>
struct Resolver<Device> {
  static Device* resolve(uint64_t ordinal) { return &runtime::deviceAt(static_cast<int>(ordinal)); }
};

/// Null stands for the current context. The context is usable.
template <>
struct Resolver<Context> {
  static std::shared_ptr<Context> resolve(uint64_t handle);
};

/// Knows the default streams, and which of them the entry being called means by null. The stream's context is usable.
template <>
struct Resolver<Stream> {
  static std::shared_ptr<Stream> resolve(uint64_t handle);
};

/// A library's kernel stands for its function in the current context.
template <>
struct Resolver<Function> {
  static std::shared_ptr<Function> resolve(uint64_t handle);
};

/// The stream of a call that takes none.
inline std::shared_ptr<Stream> implicitStream() { return Resolver<Stream>::resolve(0); }

/// As Resolver<Function>, for a context other than the current one.
std::shared_ptr<Function> functionIn(Context& context, uint64_t handle);

inline void requireFlags(uint64_t flags, uint64_t known) { require((flags & ~known) == 0, "only known flags"); }

/// The device that a location names. Host memory is served by the ambient device.
Device& deviceOf(const CUmemLocation& location);

Access accessOf(CUmemAccess_flags flags);

/// Throws NotSupported for every other way of sharing memory.
void requireDescriptorHandle(CUmemAllocationHandleType type);

/// How a batch shares out attributes: each applies from the item at its start up to the next one's.
class Runs {
 public:
  Runs(const size_t* starts, size_t count, size_t items);

  size_t holding(size_t item) const;

 private:
  std::span<const size_t> starts_;
};

/// By its CUdevice_attribute. Zero for one that is unknown.
int attributeOf(Device& device, int number);

/// Truncates, and always ends with a NUL.
void copyText(char* out, size_t capacity, std::string_view text);

}  // namespace rewarp::api
