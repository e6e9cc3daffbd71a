// Memory that has several names: the kernel driver's requests for sharing it, and libdrm's functions for mapping it.
#include <linux/kfd_ioctl.h>

#include <cerrno>

#include "support/error.h"
#include "support/pages.h"
#include "tools/sim/kfd/driver.h"
#include "tools/sim/kfd/topology.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace rewarp::sim {
namespace {

using Share = Allocations::Share;

// The first is newer than Debian's headers. The others are only in AMD's own build of the driver.
constexpr unsigned long kExportBuffer = 0x24, kImportShare = 0x80, kExportShare = 0x81;

struct ExportBuffer {
  uint64_t handle;
  uint32_t flags, buffer;
};

struct ImportShare {
  uint64_t handle, address, fileOffset;
  Share share;
  uint32_t gpuId, flags;
};

struct ExportShare {
  uint64_t handle;
  Share share;
};

/// libdrm's handle of a buffer is that of an imported allocation.
template <class Use>
int withAllocations(const Use& use) try {
  const auto pause = Driver::instance().machine().pause();
  use(Driver::instance().allocations());
  return 0;
} catch (const Error&) {
  return -EINVAL;
}

}  // namespace

int Driver::controlSharing(unsigned long request, void* arguments) {
  const auto pause = machine_.pause();
  switch (request) {
    case kExportBuffer: {
      auto& given = *static_cast<ExportBuffer*>(arguments);
      given.buffer = allocations_.newBuffer(given.handle);
      return 0;
    }
    case _IOC_NR(AMDKFD_IOC_GET_DMABUF_INFO): {
      auto& given = *static_cast<kfd_ioctl_get_dmabuf_info_args*>(arguments);
      given.size = uint64_t{Allocations::shareIn(given.dmabuf_fd).pages} * kPageBytes;
      given.metadata_size = 0;
      given.gpu_id = kFirstGpuId;
      given.flags = KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
      return 0;
    }
    case _IOC_NR(AMDKFD_IOC_IMPORT_DMABUF): {
      auto& given = *static_cast<kfd_ioctl_import_dmabuf_args*>(arguments);
      given.handle = allocations_.import(given.va_addr, Allocations::shareIn(given.dmabuf_fd));
      return 0;
    }
    case kExportShare: {
      auto& given = *static_cast<ExportShare*>(arguments);
      given.share = allocations_.find(given.handle).share;
      return 0;
    }
    case kImportShare: {
      auto& given = *static_cast<ImportShare*>(arguments);
      given.handle = allocations_.import(given.address, given.share);
      // The runtime must be able to map it for the host. Beyond the end of the file, any use of that is a fault.
      given.fileOffset = uint64_t{1} << 60;
      return 0;
    }
    default: return ENOTTY;
  }
}

EXPORT int amdgpu_bo_import(void* /*device*/, int /*type*/, int buffer, uint64_t* handleAndSize) {
  return withAllocations([&](Allocations& allocations) {
    handleAndSize[0] = allocations.import(0, Allocations::shareIn(buffer));
    handleAndSize[1] = allocations.find(handleAndSize[0]).region.size;
  });
}

EXPORT int amdgpu_bo_free(uint64_t handle) {
  return withAllocations([&](Allocations& allocations) { allocations.free(handle); });
}

EXPORT int amdgpu_bo_export(uint64_t handle, int /*type*/, uint32_t* name) {
  *name = static_cast<uint32_t>(handle);
  return 0;
}

EXPORT int amdgpu_bo_va_op(uint64_t handle, uint64_t offset, uint64_t size, uint64_t address, uint64_t /*flags*/,
                           uint32_t operation) {
  constexpr uint32_t kMap = 1;
  return withAllocations([&](Allocations& allocations) {
    const AddressSpace::Region& whole = allocations.find(handle).region;
    AddressSpace& memory = Driver::instance().machine().memory();
    if (!whole.holds(offset, size)) fail(Status::InvalidValue, "the buffer is too small");
    operation == kMap ? memory.map({address, size, whole.host + offset}) : memory.unmap(address);
  });
}

// The runtime asks where the host could map a buffer. It cannot, so the answer is a page that no allocation has.
EXPORT int drmCommandWriteRead(int /*node*/, unsigned long command, void* data, unsigned long /*size*/) {
  constexpr unsigned long kFindOffset = 1;
  if (command != kFindOffset) return -EINVAL;
  *static_cast<uint64_t*>(data) = 0;
  return 0;
}

}  // namespace rewarp::sim
