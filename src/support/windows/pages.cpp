#include "support/pages.h"

#include "support/bits.h"
#include "support/error.h"
#include "support/windows/system.h"

namespace rewarp {

Pages::Pages(size_t bytes, size_t guardBytes) : size_(alignUp(bytes, kPageBytes)) {
  for (size_t guard : {alignUp(guardBytes, kPageBytes), kPageBytes}) {
    void* range = VirtualAlloc(nullptr, size_ + 2 * guard, MEM_RESERVE, PAGE_NOACCESS);
    if (range == nullptr) continue;
    std::byte* data = static_cast<std::byte*>(range) + guard;
    if (size_ != 0 && VirtualAlloc(data, size_, MEM_COMMIT, PAGE_READWRITE) == nullptr) {
      VirtualFree(range, 0, MEM_RELEASE);
      break;
    }
    data_ = data;
    guardBytes_ = guard;
    return;
  }
  fail(Status::OutOfMemory, "cannot map {} bytes: {}", bytes, lastSystemError());
}

Pages::~Pages() {
  if (data_ != nullptr) VirtualFree(data_ - guardBytes_, 0, MEM_RELEASE);
}

void Pages::discard(size_t offset, size_t bytes) const { DiscardVirtualMemory(data_ + offset, bytes); }

void Pages::makeExecutable() {
  DWORD before = 0;
  if (!VirtualProtect(data_, size_, PAGE_EXECUTE_READ, &before)) {
    fail(Status::OperatingSystem, "cannot make memory executable: {}", lastSystemError());
  }
  FlushInstructionCache(GetCurrentProcess(), data_, size_);
}

uint64_t physicalMemoryBytes() {
  MEMORYSTATUSEX status{sizeof status};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

// A job can limit only the memory that is committed.
bool addressSpaceIsLimited() { return false; }

}  // namespace rewarp
