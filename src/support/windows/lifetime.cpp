#include "support/lifetime.h"

#include <memory>

#include "support/error.h"
#include "support/windows/system.h"

namespace rewarp {
namespace {

// Our threads and handlers outlive any FreeLibrary, so the library must too.
[[gnu::constructor]] void stayLoaded() { windows::pinOwnModule(); }

struct Armed {
  void (*cleanUp)(void*);
  void* value;
};

// Unlike a library's notice of a thread's end, this runs without the loader's lock. It also runs at exit.
void WINAPI endThread(void* slot) {
  constexpr int kAmILastThread = 12;
  const std::unique_ptr<Armed> armed(static_cast<Armed*>(slot));
  ULONG last = 0;
  windows::nativeFunction<LONG WINAPI(HANDLE, int, void*, ULONG, ULONG*)>("NtQueryInformationThread")(
      GetCurrentThread(), kAmILastThread, &last, sizeof last, nullptr);
  if (armed && last == 0) armed->cleanUp(armed->value);
}

}  // namespace

uint32_t processId() { return GetCurrentProcessId(); }

uint64_t threadId() { return GetCurrentThreadId(); }

uint32_t systemThreadId() { return GetCurrentThreadId(); }

bool onlyThisThreadIsLeft() {
  static const auto shuttingDown = windows::nativeFunction<BOOLEAN WINAPI()>("RtlDllShutdownInProgress");
  return shuttingDown() != 0;
}

// Windows has no fork.
void afterFork(void (* /*handler*/)()) {}

ThreadCleanup::ThreadCleanup(void (*cleanUp)(void*)) : key_(FlsAlloc(endThread)), cleanUp_(cleanUp) {
  if (key_ == FLS_OUT_OF_INDEXES) fail(Status::OperatingSystem, "the process is out of thread keys");
}

void ThreadCleanup::arm(void* value) const {
  delete static_cast<Armed*>(FlsGetValue(key_));
  FlsSetValue(key_, new Armed{cleanUp_, value});
}

bool isMapped(const void* start, size_t bytes) {
  auto address = reinterpret_cast<uintptr_t>(start);
  if (bytes > UINTPTR_MAX / 2 || address > UINTPTR_MAX / 2) return false;
  for (const uintptr_t end = address + bytes; address < end;) {
    MEMORY_BASIC_INFORMATION region;
    if (VirtualQuery(reinterpret_cast<void*>(address), &region, sizeof region) == 0 || region.State != MEM_COMMIT)
      return false;
    address = reinterpret_cast<uintptr_t>(region.BaseAddress) + region.RegionSize;
  }
  return true;
}

}  // namespace rewarp
