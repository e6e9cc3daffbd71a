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

}  // namespace

Pages::Pages(size_t bytes, size_t guardBytes) : size_(alignUp(bytes, systemPageBytes())) {
  const size_t wantedGuard = guardBytes > kPageBytes && addressSpaceIsLimited() ? kPageBytes : guardBytes;
  for (size_t guard : {alignUp(wantedGuard, systemPageBytes()), systemPageBytes()}) {
    void* range = mmap(nullptr, size_ + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED) continue;
    std::byte* data = static_cast<std::byte*>(range) + guard;
    if (mprotect(data, size_, PROT_READ | PROT_WRITE) != 0) {
      munmap(range, size_ + 2 * guard);
      break;
    }
    // Buffers between ordinary guards are there to be filled, and huge pages spare most of their faults.
    if (guardBytes == kPageBytes && size_ >= 2 * kHugePageBytes) madvise(data, size_, MADV_HUGEPAGE);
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
