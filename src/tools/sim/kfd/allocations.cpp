#include "tools/sim/kfd/allocations.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/bits.h"
#include "support/descriptor.h"
#include "support/error.h"
#include "support/pages.h"
#include "tools/sim/gpu.h"

namespace rewarp::sim {

Allocations::Allocations() : file_(memfd_create("rewarp-sim", MFD_CLOEXEC)) {
  if (file_ < 0) fail(Status::OperatingSystem, "cannot create the GPU's memory: {}", lastSystemError());
}

uint64_t Allocations::reserve(uint64_t size) {
  const uint64_t offset = nextOffset_;
  nextOffset_ += alignUp(size, 4096);
  if (ftruncate(file_, static_cast<off_t>(nextOffset_)) != 0) {
    fail(Status::OutOfMemory, "cannot grow the GPU's memory: {}", lastSystemError());
  }
  return offset;
}

uint64_t Allocations::allocate(uint64_t address, uint64_t size, uint32_t videoMemoryOf) {
  if (videoMemoryOf && size > availableOn(videoMemoryOf)) fail(Status::OutOfMemory, "the GPU's memory is full");
  const uint64_t offset = reserve(size);
  void* host = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, static_cast<off_t>(offset));
  if (host == MAP_FAILED) fail(Status::OutOfMemory, "cannot map {} bytes: {}", size, lastSystemError());
  used_[videoMemoryOf] += size;
  allocations_[nextHandle_] = {{address, size, static_cast<std::byte*>(host)}, offset, videoMemoryOf};
  allocations_[nextHandle_].share = {static_cast<uint32_t>(getpid()), static_cast<uint32_t>(file_),
                                     static_cast<uint32_t>(offset / kPageBytes),
                                     static_cast<uint32_t>(divideRoundingUp(size, kPageBytes))};
  return nextHandle_++;
}

uint64_t Allocations::import(uint64_t address, Share share) {
  const int file = open(format("/proc/{}/fd/{}", share.process, share.file).c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0)
    fail(Status::InvalidHandle, "cannot reach the memory of process {}: {}", share.process, lastSystemError());
  const uint64_t size = uint64_t{share.pages} * kPageBytes;
  void* host =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(share.firstPage) * kPageBytes);
  close(file);
  if (host == MAP_FAILED) fail(Status::OutOfMemory, "cannot map {} bytes", size);
  allocations_[nextHandle_] = {
      .region = {address, size, static_cast<std::byte*>(host)}, .share = share, .imported = true};
  return nextHandle_++;
}

int Allocations::newBuffer(uint64_t handle) {
  const Allocation& allocation = find(handle);
  const int buffer = memfd_create("rewarp-sim-buffer", MFD_CLOEXEC);
  if (pwrite(buffer, &allocation.share, sizeof(Share), 0) == sizeof(Share) &&
      ftruncate(buffer, static_cast<off_t>(allocation.region.size)) == 0)
    return buffer;
  close(buffer);
  fail(Status::OutOfMemory, "cannot create a file for shared memory");
}

Allocations::Share Allocations::shareIn(int buffer) {
  Share share;
  if (pread(buffer, &share, sizeof share, 0) != sizeof share) fail(Status::InvalidHandle, "{} is no buffer", buffer);
  return share;
}

uint64_t Allocations::pin(uint64_t address, uint64_t size, std::byte* host) {
  if (msync(host, size, MS_ASYNC) != 0) fail(Status::InvalidValue, "cannot pin memory that is not mapped");
  allocations_[nextHandle_] = {{address, size, host}};
  return nextHandle_++;
}

Allocations::Allocation& Allocations::find(uint64_t handle) {
  const auto found = allocations_.find(handle);
  if (found == allocations_.end()) fail(Status::InvalidHandle, "no allocation has the handle {}", handle);
  return found->second;
}

void Allocations::free(uint64_t handle) {
  const Allocation& allocation = find(handle);
  if (allocation.fileOffset || allocation.imported) munmap(allocation.region.host, allocation.region.size);
  if (allocation.fileOffset) {
    fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(allocation.fileOffset),
              static_cast<off_t>(allocation.region.size));
    used_[allocation.videoMemoryOf] -= allocation.region.size;
  }
  allocations_.erase(handle);
}

uint64_t Allocations::availableOn(uint32_t gpuId) { return kVideoMemoryBytes - used_[gpuId]; }

}  // namespace rewarp::sim
