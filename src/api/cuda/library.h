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
using runtime::GreenContext;
using runtime::Stream;

template <>
struct Resolver<Device> {
  static Device* resolve(uint64_t ordinal) { return &runtime::deviceAt(static_cast<int>(ordinal)); }
};

/// Null stands for the current context, and a green context for its primary one. The context is usable.
template <>
struct Resolver<Context> {
  static std::shared_ptr<Context> resolve(uint64_t handle);
};

template <>
struct Resolver<GreenContext> {
  static std::shared_ptr<GreenContext> resolve(uint64_t handle) {
    return lookUp<GreenContext>(handle, Status::InvalidContext);
  }
};

/// Null for any other handle. Null stands for the current context.
std::shared_ptr<GreenContext> greenContextOf(CUcontext handle);
/// The context that a handle names, or that a green context belongs to, in whatever state. Null if there is none.
std::shared_ptr<Context> findContext(CUcontext handle);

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

/// The green context that work given to the stream now belongs to, or null.
inline GreenContext* greenContextFor(const Stream& stream) {
  return stream.kind() == Stream::Kind::Legacy ? runtime::currentGreenContext() : stream.green.get();
}

/// The stream of a call that takes none.
inline std::shared_ptr<Stream> implicitStream() { return Resolver<Stream>::resolve(0); }

/// As Resolver<Function>, for a context other than the current one.
std::shared_ptr<Function> functionIn(Context& context, uint64_t handle);

inline void requireFlags(uint64_t flags, uint64_t known) { require((flags & ~known) == 0, "only known flags"); }

/// For the codes that only this library gives.
inline Status statusOf(CUresult code) { return static_cast<Status>(code); }

/// A device here is a single locality domain, so a location that names the domain names the device.
inline bool isDevice(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE || location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN;
}

/// The device that a location names. Host memory is served by the ambient device.
/// CUDA's functions differ in the status that they give for a device that does not exist.
Device& deviceOf(const CUmemLocation& location, Status ifMissing = Status::InvalidValue);

Access accessOf(CUmemAccess_flags flags);
CUmemAccess_flags flagsOf(Access access);

/// Throws for every other way of sharing memory.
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
