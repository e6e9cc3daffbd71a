#include "driver/runtime/memory.h"

#include <cstring>

#include "api/cuda/library.h"
#include "driver/runtime/capture.h"
#include "driver/runtime/limits.h"
#include "driver/runtime/mapping.h"
#include "support/bits.h"

// Allocation, registration, and what can be asked about a pointer.
namespace rewarp::api {
namespace {

using runtime::addressOf;
using runtime::Allocation;
using runtime::findAllocation;
using runtime::MemoryKind;
using runtime::Origin;
using runtime::pointerTo;

Address allocate(size_t bytes, MemoryKind kind, unsigned flags = 0) {
  Context& context = currentContext();
  runtime::refuseUnsafeCall("allocating memory");
  return bytes != 0 ? runtime::allocate(context, bytes, kind, flags) : 0;
}

void cuMemGetInfo_v2(size_t* free, size_t* total) {
  const Device& device = currentContext().device();
  storeIfWanted(free, device.backend().freeBytes());
  storeIfWanted(total, device.info().memoryBytes);
}

void cuMemAlloc_v2(CUdeviceptr& out, size_t bytes) {
  require(bytes != 0, "a size above zero");
  out = allocate(bytes, MemoryKind::Device);
}

void cuMemAllocPitch_v2(CUdeviceptr& out, size_t& pitch, size_t width, size_t height, unsigned elementBytes) {
  require(elementBytes == 4 || elementBytes == 8 || elementBytes == 16, "elements of 4, 8 or 16 bytes");
  require(width != 0 && height != 0, "a size above zero");
  const size_t padded = alignUp(width, runtime::kAllocationAlignment);
  if (padded < width || height > SIZE_MAX / padded) fail(Status::OutOfMemory, "the size overflows");
  out = allocate(padded * height, MemoryKind::Device);
  pitch = padded;
}

void cuMemAllocManaged(CUdeviceptr& out, size_t bytes, unsigned flags) {
  require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, "global or host attachment");
  require(bytes != 0, "a size above zero");
  out = allocate(bytes, MemoryKind::Managed, flags);
}

void cuMemHostAlloc(void*& out, size_t bytes, unsigned flags) {
  requireFlags(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED);
  out = pointerTo(allocate(bytes, MemoryKind::Pinned, flags));
}

void cuMemAllocHost_v2(void*& out, size_t bytes) { cuMemHostAlloc(out, bytes, 0); }

/// Freeing waits for the device, so it is also where a kernel's output and failure come to light.
void finishFreeing() {
  Context* context = runtime::currentContextOrNull();
  if (context != nullptr && context->active()) context->finishSynchronization();
}

void cuMemFree_v2(CUdeviceptr address) {
  if (address == 0) return;
  runtime::refuseUnsafeCall("freeing memory");
  runtime::freeDeviceMemory(address, nullptr);
  finishFreeing();
}

void cuMemFreeHost(void* pointer) {
  if (pointer == nullptr) return;
  runtime::refuseUnsafeCall("freeing memory");
  runtime::freeHostMemory(addressOf(pointer));
  finishFreeing();
}

void cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned flags) {
  requireFlags(flags, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_IOMEMORY |
                          CU_MEMHOSTREGISTER_READ_ONLY);
  require(pointer != nullptr && bytes != 0, "some memory");
  runtime::refuseUnsafeCall("registering memory");
  runtime::registerHostMemory(currentContext(), addressOf(pointer), bytes, flags);
}

void cuMemHostUnregister(void* pointer) {
  require(pointer != nullptr, "a pointer, not null");
  runtime::unregisterHostMemory(addressOf(pointer));
}

/// What kernels of the allocation's device may do with it.
Access accessTo(const Allocation& allocation) {
  if (allocation.origin == Origin::Mapping) return runtime::accessAt(allocation.address, *allocation.device);
  const bool readOnly =
      allocation.origin == Origin::Registered && (allocation.flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0;
  return readOnly ? Access::Read : Access::ReadWrite;
}

/// NVIDIA's driver answers for any mapping that can be used as it does for pinned memory.
bool passesForPinned(const Allocation& allocation) {
  if (allocation.origin == Origin::Mapping) return accessTo(allocation) != Access::None;
  return allocation.kind == MemoryKind::Pinned;
}

void cuMemHostGetDevicePointer_v2(CUdeviceptr& out, void* pointer, unsigned flags) {
  requireFlags(flags, 0);
  const auto allocation = findAllocation(addressOf(pointer));
  require(allocation && passesForPinned(*allocation), "pinned memory");
  out = allocation->deviceAddress + (addressOf(pointer) - allocation->address);
}

void cuMemHostGetFlags(unsigned& flags, void* pointer) {
  const auto allocation = findAllocation(addressOf(pointer));
  require(allocation && (passesForPinned(*allocation) || allocation->kind == MemoryKind::Managed), "pinned memory");
  flags = CU_MEMHOSTALLOC_DEVICEMAP;
  if (allocation->origin == Origin::Mapping) flags |= CU_MEMHOSTALLOC_PORTABLE;
  if (allocation->origin == Origin::Registered) flags |= allocation->flags & CU_MEMHOSTREGISTER_PORTABLE;
  if (allocation->origin == Origin::Plain && allocation->kind == MemoryKind::Pinned) flags |= allocation->flags;
}

void cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  if (base == nullptr && bytes == nullptr) return;
  const auto allocation = findAllocation(address);
  if (!allocation || accessTo(*allocation) == Access::None) {
    fail(Status::NotFound, "{:#x} is not inside an allocation that the device can use", address);
  }
  storeIfWanted(base, allocation->address);
  storeIfWanted(bytes, allocation->bytes);
}

/// Inside a reservation, mapped or not, CUDA's "range" is the whole of it.
std::pair<Address, size_t> rangeOf(const Allocation& allocation, Address address) {
  if (allocation.origin == Origin::Mapping || allocation.bytes == 0) return runtime::reservationAt(address);
  return {allocation.address, allocation.bytes};
}

template <class T>
bool put(void* out, T value) {
  std::memcpy(out, &value, sizeof value);
  return true;
}

CUmemorytype memoryTypeOf(const Allocation& allocation) {
  return allocation.kind == MemoryKind::Pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

/// Writes the attribute, or its null value if there is none. Returns whether there was one.
bool readPointerAttribute(void* out, CUpointer_attribute attribute, Address address, const Allocation* found) {
  require(out != nullptr, "somewhere to put the attribute");
  static const Allocation& none = *new Allocation({});
  const bool known = found != nullptr;
  const Allocation& allocation = known ? *found : none;
  const uint64_t offset = address - allocation.address;
  const bool onHost = allocation.kind != MemoryKind::Device;
  const bool canShare = known && allocation.device->backend().virtualMemory() != nullptr;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return put(out, allocation.contextHandle) && known;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return put<unsigned>(out, known ? memoryTypeOf(allocation) : 0) && known;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: {
      const bool usable = known && accessTo(allocation) != Access::None;
      return put(out, usable ? allocation.deviceAddress + offset : 0) && usable;
    }
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return put(out, onHost || !known ? allocation.hostAddress + offset : 0) && onHost;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: return put<unsigned>(out, allocation.synchronousCopies) && known;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID: return put(out, known ? allocation.id : 0) && known;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return put<unsigned>(out, allocation.kind == MemoryKind::Managed) && known;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put<int>(out, known ? allocation.device->ordinal() : CU_DEVICE_INVALID) && known;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return put<unsigned>(out, canShare && !onHost && allocation.origin == Origin::Plain) && known;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return put(out, rangeOf(allocation, address).first) && known;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return put(out, rangeOf(allocation, address).second) && known;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR: return put(out, allocation.address) && known;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: return put(out, allocation.bytes) && known;
    case CU_POINTER_ATTRIBUTE_MAPPED: return put<unsigned>(out, known) && known;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return put<uint64_t>(out, allocation.origin == Origin::Mapping ? allocation.flags : 0) && known;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return put<unsigned>(out, flagsOf(known ? accessTo(allocation) : Access::None)) && known;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return put(out, allocation.pool) && known;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE: return put<unsigned>(out, false) && known;
    case CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL: return put<int>(out, -1) && known;
    default: reject("a known attribute");
  }
}

Status cuPointerGetAttribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  return readPointerAttribute(out, attribute, address, findAllocation(address).get()) ? Status::Ok
                                                                                      : Status::InvalidValue;
}

void cuPointerGetAttributes(unsigned count, CUpointer_attribute& attributes, void*& outs, CUdeviceptr address) {
  require(count != 0, "at least one attribute");
  const auto allocation = findAllocation(address);
  for (unsigned i = 0; i < count; ++i) readPointerAttribute((&outs)[i], (&attributes)[i], address, allocation.get());
}

void cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  require(value != nullptr && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, "an attribute that can be set");
  runtime::allocationCovering(address, 1)->synchronousCopies = *static_cast<const unsigned*>(value) != 0;
}

}  // namespace
}  // namespace rewarp::api

#include "memory.exports"
