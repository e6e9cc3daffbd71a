#include "support/pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/bits.h"
#include "support/descriptor.h"
#include "support/error.h"

namespace rewarp {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;

size_t systemPageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

/// Addresses of which the one at `offset` is aligned, or null.
std::byte* reserve(size_t bytes, size_t offset, size_t alignment) {
  const size_t slack = alignment - systemPageBytes();
  if (bytes + slack < bytes) return nullptr;
  void* range = mmap(nullptr, bytes + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) return nullptr;
  const size_t before = -(reinterpret_cast<size_t>(range) + offset) % alignment;
  std::byte* start = static_cast<std::byte*>(range) + before;
  if (before != 0) munmap(range, before);
  if (before != slack) munmap(start + bytes, slack - before);
  return start;
}

}  // namespace

Pages::Pages(size_t bytes, size_t guardBytes) : size_(alignUp(bytes, systemPageBytes())) {
  const size_t wantedGuard = guardBytes > kPageBytes && addressSpaceIsLimited() ? kPageBytes : guardBytes;
  // Buffers between ordinary guards are there to be filled, and huge pages spare most of their faults and TLB misses.
  const bool isHuge = guardBytes == kPageBytes && size_ >= 2 * kHugePageBytes;
  for (size_t guard : {alignUp(wantedGuard, systemPageBytes()), systemPageBytes()}) {
    std::byte* range = reserve(size_ + 2 * guard, guard, isHuge ? kHugePageBytes : systemPageBytes());
    if (range == nullptr) continue;
    std::byte* data = range + guard;
    if (mprotect(data, size_, PROT_READ | PROT_WRITE) != 0) {
      munmap(range, size_ + 2 * guard);
      break;
    }
    if (isHuge) madvise(data, size_, MADV_HUGEPAGE);
    data_ = data;
    guardBytes_ = guard;
    return;
  }
  fail(Status::OutOfMemory, "cannot map {} bytes: {}", bytes, lastSystemError());
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_ - guardBytes_, size_ + 2 * guardBytes_);
}

void Pages::discard(size_t offset, size_t bytes) const { madvise(data_ + offset, bytes, MADV_DONTNEED); }

void Pages::makeExecutable() {
  if (mprotect(data_, size_, PROT_READ | PROT_EXEC) != 0) {
    fail(Status::OperatingSystem, "cannot make memory executable: {}", lastSystemError());
  }
}

uint64_t physicalMemoryBytes() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * systemPageBytes(); }

bool addressSpaceIsLimited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace rewarp
