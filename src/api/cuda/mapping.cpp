#include "driver/runtime/mapping.h"

#include <bit>

#include "api/cuda/library.h"
#include "driver/runtime/interprocess.h"

// Virtual memory management, and sharing between processes.
namespace rewarp::api {

using runtime::Physical;

template <>
struct Resolver<Physical> {
  static std::shared_ptr<Physical> resolve(uint64_t handle) { return lookUp<Physical>(handle, Status::InvalidValue); }
};

namespace {

using runtime::MemoryKind;
using runtime::Ticket;

Physical::Properties propertiesOf(const CUmemAllocationProp& given) {
  require(given.location.type != CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT,
          "a location that is the same for every thread");
  Device& device = deviceOf(given.location, Status::InvalidDevice);
  require(given.type == CU_MEM_ALLOCATION_TYPE_PINNED, "pinned memory");
  const bool onHost = !isDevice(given.location), shareable = given.requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE;
  const bool forArrays = (given.allocFlags.usage & CU_MEM_CREATE_USAGE_TILE_POOL) != 0;
  require(!shareable || (!forArrays && given.location.type != CU_MEM_LOCATION_TYPE_HOST),
          "no sharing of a tile pool, or of host memory that names no NUMA node");
  if (shareable) requireDescriptorHandle(given.requestedHandleTypes);
  if (onHost && !device.info().sharesHostMemory) fail(Status::NotSupported, "only the device's memory can be mapped");
  return {.device = &device,
          .kind = onHost ? MemoryKind::Pinned : MemoryKind::Device,
          .shareable = shareable,
          .forArrays = forArrays};
}

void cuMemGetAllocationGranularity(size_t& bytes, const CUmemAllocationProp&, CUmemAllocationGranularity_flags which) {
  requireFlags(which, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  bytes = device::VirtualMemory::kGranularity;
}

void cuMemAddressReserve(CUdeviceptr& out, size_t bytes, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
  requireFlags(flags, 0);
  out = runtime::reserveRange(ambientDevice(), bytes, alignment, hint);
}

void cuMemAddressFree(CUdeviceptr address, size_t bytes) { runtime::freeRange(address, bytes); }

void cuMemCreate(CUmemGenericAllocationHandle& out, size_t bytes, const CUmemAllocationProp& given,
                 unsigned long long flags) {
  requireFlags(flags, 0);
  require(bytes != 0 && bytes % device::VirtualMemory::kGranularity == 0, "a multiple of the granularity");
  out = Physical::create(propertiesOf(given), bytes)->handle();
}

void cuMemRelease(Physical& physical) { physical.release(); }

void cuMemRetainAllocationHandle(CUmemGenericAllocationHandle& out, void* address) {
  const auto physical = runtime::physicalAt(numberOf(address));
  physical->retain();
  out = physical->handle();
}

void cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp& out, Physical& physical) {
  const auto& [device, kind, shareable, forArrays] = physical.properties();
  out = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
         .requestedHandleTypes = shareable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE,
         .location = {CU_MEM_LOCATION_TYPE_DEVICE, {device->ordinal()}}};
  if (kind != MemoryKind::Device) out.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA};
}

void cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, Physical& physical, unsigned long long flags) {
  requireFlags(flags, 0);
  runtime::mapRange(address, bytes, physical, offset);
}

void cuMemUnmap(CUdeviceptr address, size_t bytes) { runtime::unmapRange(address, bytes); }

void cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* descriptions, size_t count) {
  require(count != 0, "at least one location");
  for (const auto& [location, flags] : arrayOf(descriptions, count)) {
    runtime::setRangeAccess(address, bytes, deviceOf(location, Status::InvalidDevice), accessOf(flags));
  }
}

void cuMemGetAccess(unsigned long long& flags, const CUmemLocation& location, CUdeviceptr address) {
  flags = flagsOf(runtime::accessAt(address, deviceOf(location)));
}

void cuMemExportToShareableHandle(void* out, Physical& physical, CUmemAllocationHandleType type,
                                  unsigned long long flags) {
  requireFlags(flags, 0);
  require(out != nullptr && physical.properties().shareable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          "memory that was created for that type of handle");
  *static_cast<int*>(out) = physical.backing().newDescriptor();
}

void cuMemImportFromShareableHandle(CUmemGenericAllocationHandle& out, void* handle, CUmemAllocationHandleType type) {
  requireDescriptorHandle(type);
  Device& device = ambientDevice();
  auto backing = runtime::virtualMemoryOf(device).import(static_cast<int>(numberOf(handle)));
  out = publish<Physical>(Physical::Properties{.device = &device}, std::move(backing))->handle();
}

void cuIpcGetMemHandle(CUipcMemHandle& out, CUdeviceptr address) {
  const auto allocation = runtime::allocationCovering(address, 1);
  require(allocation->origin == runtime::Origin::Plain && allocation->kind == MemoryKind::Device,
          "memory from cuMemAlloc");
  out = std::bit_cast<CUipcMemHandle>(runtime::exportMemory(*allocation));
}

void cuIpcOpenMemHandle_v2(CUdeviceptr& out, CUipcMemHandle handle, unsigned flags) {
  requireFlags(flags, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  out = runtime::importMemory(currentContext(), std::bit_cast<Ticket>(handle));
}

void cuIpcCloseMemHandle(CUdeviceptr address) { runtime::closeMemory(address); }

void cuIpcGetEventHandle(CUipcEventHandle& out, Event& event) {
  out = std::bit_cast<CUipcEventHandle>(runtime::exportEvent(event));
}

void cuIpcOpenEventHandle(CUevent& out, CUipcEventHandle handle) {
  out = handleOf(*runtime::importEvent(currentContext(), std::bit_cast<Ticket>(handle)));
}

}  // namespace
}  // namespace rewarp::api

#include "mapping.exports"
