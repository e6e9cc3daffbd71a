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
  require(given.type == CU_MEM_ALLOCATION_TYPE_PINNED, "pinned memory");
  Device& device = deviceOf(given.location);
  const bool onHost = given.location.type != CU_MEM_LOCATION_TYPE_DEVICE;
  if (onHost && !device.info().sharesHostMemory) fail(Status::NotSupported, "only the device's memory can be mapped");
  return {&device, onHost ? MemoryKind::Pinned : MemoryKind::Device,
          given.requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE};
}

void cuMemGetAllocationGranularity(size_t& bytes, const CUmemAllocationProp& given,
                                   CUmemAllocationGranularity_flags which) {
  requireFlags(which, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  deviceOf(given.location);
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
  const Physical::Properties properties = propertiesOf(given);
  if (properties.shareable) requireDescriptorHandle(given.requestedHandleTypes);
  out = Physical::create(properties, bytes)->handle();
}

void cuMemRelease(Physical& physical) { physical.release(); }

void cuMemRetainAllocationHandle(CUmemGenericAllocationHandle& out, void* address) {
  const auto physical = runtime::physicalAt(numberOf(address));
  physical->retain();
  out = physical->handle();
}

void cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp& out, Physical& physical) {
  const auto& [device, kind, shareable] = physical.properties();
  out = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
         .requestedHandleTypes = shareable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE,
         .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->ordinal()}};
  if (kind != MemoryKind::Device) out.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
}

void cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, Physical& physical, unsigned long long flags) {
  requireFlags(flags, 0);
  runtime::mapRange(address, bytes, physical, offset);
}

void cuMemUnmap(CUdeviceptr address, size_t bytes) { runtime::unmapRange(address, bytes); }

void cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* descriptions, size_t count) {
  require(count != 0, "at least one location");
  for (const auto& [location, flags] : arrayOf(descriptions, count)) {
    runtime::setRangeAccess(address, bytes, deviceOf(location), accessOf(flags));
  }
}

void cuMemGetAccess(unsigned long long& flags, const CUmemLocation& location, CUdeviceptr address) {
  const Access access = runtime::accessAt(address, deviceOf(location));
  flags = access == Access::ReadWrite ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
          : access == Access::Read    ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                      : CU_MEM_ACCESS_FLAGS_PROT_NONE;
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
  out = publish<Physical>(Physical::Properties{&device, MemoryKind::Device, true}, std::move(backing))->handle();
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
