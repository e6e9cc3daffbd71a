#include "driver/runtime/pool.h"

#include <bit>

#include "api/cuda/library.h"
#include "driver/runtime/capture.h"
#include "driver/runtime/graph_memory.h"
#include "driver/runtime/interprocess.h"
#include "driver/runtime/mapping.h"

// Stream-ordered allocation.
namespace rewarp::api {

using runtime::Pool;

template <>
struct Resolver<Pool> {
  static std::shared_ptr<Pool> resolve(uint64_t handle) { return lookUp<Pool>(handle, Status::InvalidValue); }
};

namespace {

using runtime::GraphMemory;
using runtime::MemoryKind;

MemoryKind kindOf(const CUmemLocation& location, CUmemAllocationType type) {
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED) return MemoryKind::Managed;
  require(type == CU_MEM_ALLOCATION_TYPE_PINNED, "pinned or managed memory");
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? MemoryKind::Device : MemoryKind::Pinned;
}

/// Managed memory need not say where it prefers to be.
Device& homeOf(const CUmemLocation& location, CUmemAllocationType type) {
  const bool anywhere = type == CU_MEM_ALLOCATION_TYPE_MANAGED && location.type == CU_MEM_LOCATION_TYPE_NONE;
  return anywhere ? ambientDevice() : deviceOf(location);
}

void cuMemAllocFromPoolAsync(CUdeviceptr& out, size_t bytes, Pool& pool, Stream& stream) {
  out = 0;
  if (bytes == 0) return;
  if (!stream.capturing()) {
    out = pool.allocate(stream, bytes);
    return;
  }
  if (pool.properties().kind != MemoryKind::Device) fail(Status::NotSupported, "graphs allocate only device memory");
  runtime::captureAfter(stream, [&](std::span<const runtime::Edge> dependencies) {
    auto memory = GraphMemory::create(*pool.properties().device, bytes, dependencies);
    out = memory->address();
    return runtime::AllocateOperation{std::move(memory)};
  });
}

void cuMemAllocAsync(CUdeviceptr& out, size_t bytes, Stream& stream) {
  cuMemAllocFromPoolAsync(out, bytes, *runtime::currentPool(stream.device(), MemoryKind::Device), stream);
}

void cuMemFreeAsync(CUdeviceptr address, Stream& stream) {
  if (address == 0) return;
  if (!stream.capturing()) return runtime::freeDeviceMemory(address, &stream);
  runtime::captureAfter(stream, [&](auto) { return runtime::ReleaseOperation{GraphMemory::claim(address)}; });
}

void cuMemPoolCreate(CUmemoryPool& out, const CUmemPoolProps& given) {
  const Pool::Properties properties{&homeOf(given.location, given.allocType), kindOf(given.location, given.allocType),
                                    given.handleTypes != CU_MEM_HANDLE_TYPE_NONE, given.maxSize};
  if (properties.shareable) {
    requireDescriptorHandle(given.handleTypes);
    if (properties.kind != MemoryKind::Device) fail(Status::NotSupported, "only pools of device memory can be shared");
    runtime::virtualMemoryOf(*properties.device);
  }
  out = handleOf(*Pool::create(properties));
}

void cuMemPoolDestroy(Pool& pool) { pool.destroy(); }

void cuMemPoolTrimTo(Pool& pool, size_t bytes) { pool.trim(bytes); }

bool& switchFor(Pool::State& state, CUmemPool_attribute attribute) {
  if (attribute == CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES) return state.followEvents;
  if (attribute == CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC) return state.opportunistic;
  require(attribute == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, "an attribute that allows this");
  return state.internalDependencies;
}

void cuMemPoolGetAttribute(Pool& pool, CUmemPool_attribute attribute, void* value) {
  require(value != nullptr, "somewhere to put the attribute");
  auto* number = static_cast<uint64_t*>(value);
  pool.withState([&](Pool::State& state) {
    switch (attribute) {
      case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: *number = state.releaseThreshold; break;
      case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: *number = state.reserved.current; break;
      case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: *number = state.reserved.high; break;
      case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: *number = state.used.current; break;
      case CU_MEMPOOL_ATTR_USED_MEM_HIGH: *number = state.used.high; break;
      default: *static_cast<int*>(value) = switchFor(state, attribute);
    }
  });
}

void cuMemPoolSetAttribute(Pool& pool, CUmemPool_attribute attribute, void* value) {
  require(value != nullptr, "a value, not null");
  const auto* number = static_cast<const uint64_t*>(value);
  const auto reset = [&](runtime::Gauge& gauge) {
    require(*number == 0, "zero for a high-water mark");
    gauge.high = gauge.current;
  };
  pool.withState([&](Pool::State& state) {
    switch (attribute) {
      case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: state.releaseThreshold = *number; break;
      case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: reset(state.reserved); break;
      case CU_MEMPOOL_ATTR_USED_MEM_HIGH: reset(state.used); break;
      default: switchFor(state, attribute) = *static_cast<const int*>(value) != 0;
    }
  });
}

/// The place that holds a pool's memory can always use it.
bool isHome(const Pool& pool, const CUmemLocation& location) {
  const MemoryKind kind = pool.properties().kind;
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) return kind != MemoryKind::Device;
  return kind == MemoryKind::Managed || (kind == MemoryKind::Device && &deviceOf(location) == pool.properties().device);
}

void cuMemPoolSetAccess(Pool& pool, const CUmemAccessDesc* descriptions, size_t count) {
  for (const CUmemAccessDesc& description : arrayOf(descriptions, count)) {
    const Device& device = deviceOf(description.location);
    const bool full = accessOf(description.flags) == Access::ReadWrite;
    if (isHome(pool, description.location)) {
      if (full) continue;
      fail(Status::InvalidDevice, "a pool's own device cannot lose access to it");
    }
    require(description.location.type == CU_MEM_LOCATION_TYPE_DEVICE, "a device as the location");
    if (pool.properties().kind == MemoryKind::Device && !device.reaches(*pool.properties().device)) {
      fail(Status::InvalidDevice, "device {} is not a peer", device.ordinal());
    }
    pool.withState([&](Pool::State& state) { state.access[device.ordinal()] = description.flags; });
  }
}

void cuMemPoolGetAccess(CUmemAccess_flags& flags, Pool& pool, CUmemLocation& location) {
  const int ordinal = deviceOf(location).ordinal();
  flags = static_cast<CUmemAccess_flags>(pool.withState([&](Pool::State& state) { return state.access[ordinal]; }));
  if (isHome(pool, location)) flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

void cuMemGetDefaultMemPool(CUmemoryPool& out, CUmemLocation& location, CUmemAllocationType type) {
  out = handleOf(*runtime::defaultPool(homeOf(location, type), kindOf(location, type)));
}

void cuMemGetMemPool(CUmemoryPool& out, CUmemLocation& location, CUmemAllocationType type) {
  out = handleOf(*runtime::currentPool(homeOf(location, type), kindOf(location, type)));
}

void cuMemSetMemPool(CUmemLocation& location, CUmemAllocationType type, Pool& pool) {
  const Pool::Properties& properties = pool.properties();
  require(properties.device == &homeOf(location, type) && properties.kind == kindOf(location, type),
          "a pool of that place and type");
  if (properties.imported) fail(Status::NotPermitted, "an imported pool cannot allocate");
  runtime::setCurrentPool(pool);
}

void cuDeviceGetDefaultMemPool(CUmemoryPool& out, Device& device) {
  out = handleOf(*runtime::defaultPool(device, MemoryKind::Device));
}

void cuDeviceGetMemPool(CUmemoryPool& out, Device& device) {
  out = handleOf(*runtime::currentPool(device, MemoryKind::Device));
}

void cuDeviceSetMemPool(Device& device, Pool& pool) {
  CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal()};
  cuMemSetMemPool(location, CU_MEM_ALLOCATION_TYPE_PINNED, pool);
}

// Each pointer's ticket is complete in itself, so the pool's handle is an empty file that only marks it as shared.
void cuMemPoolExportToShareableHandle(void* out, Pool& pool, CUmemAllocationHandleType type, unsigned long long flags) {
  requireFlags(flags, 0);
  require(out != nullptr && pool.properties().shareable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          "a pool that was created for that type of handle");
  *static_cast<int*>(out) = SharedFile(0).newDescriptor();
}

void cuMemPoolImportFromShareableHandle(CUmemoryPool& out, void* handle, CUmemAllocationHandleType type,
                                        unsigned long long flags) {
  requireFlags(flags, 0);
  requireDescriptorHandle(type);
  require(SharedFile::fromDescriptor(static_cast<int>(numberOf(handle))).bytes() == 0, "the handle of a pool");
  out = handleOf(*Pool::create({.device = &ambientDevice(), .imported = true}));
}

void cuMemPoolExportPointer(CUmemPoolPtrExportData& out, CUdeviceptr address) {
  const auto allocation = runtime::allocationCovering(address, 1);
  const auto pool = findAs<Pool>(allocation->pool);
  require(allocation->address == address && pool && pool->properties().shareable, "memory from a shareable pool");
  out = std::bit_cast<CUmemPoolPtrExportData>(runtime::exportMemory(*allocation));
}

void cuMemPoolImportPointer(CUdeviceptr& out, Pool& pool, CUmemPoolPtrExportData& data) {
  require(pool.properties().imported, "an imported pool");
  out = runtime::importPoolMemory(*pool.properties().device, pool.handle(), std::bit_cast<runtime::Ticket>(data));
}

}  // namespace
}  // namespace rewarp::api

#include "pool.exports"
