#include "support/threads.h"

#include <process.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "support/environment.h"
#include "support/error.h"
#include "support/windows/system.h"

// After windows.h.
#include <xmmintrin.h>

namespace rewarp {
namespace {

struct Start {
  const char* name;
  std::function<void()> body;
};

unsigned WINAPI runThread(void* argument) noexcept {
  const std::unique_ptr<Start> start(static_cast<Start*>(argument));
  using Describe = HRESULT WINAPI(HANDLE, const wchar_t*);
  if (auto* describe = GetProcAddress(GetModuleHandleW(L"kernelbase.dll"), "SetThreadDescription")) {
    reinterpret_cast<Describe*>(reinterpret_cast<void*>(describe))(GetCurrentThread(),
                                                                   windows::widen(start->name).c_str());
  }
  _mm_setcsr(_MM_MASK_MASK);
  start->body();
  return 0;
}

}  // namespace

Thread startThread(const char* name, std::function<void()> body, size_t stackBytes) {
  auto start = std::make_unique<Start>(name, std::move(body));
  const uintptr_t handle = _beginthreadex(nullptr, static_cast<unsigned>(stackBytes), runThread, start.get(),
                                          STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (handle == 0) fail(Status::OperatingSystem, "cannot start a thread: {}", lastSystemError());
  static_cast<void>(start.release());
  return Thread(handle);
}

void Thread::join() {
  WaitForSingleObject(reinterpret_cast<HANDLE>(handle_), INFINITE);
  detach();
}

void Thread::detach() { CloseHandle(reinterpret_cast<HANDLE>(std::exchange(handle_, 0))); }

unsigned usableCores() {
  DWORD_PTR allowed = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  const uint64_t cores = allowed != all ? std::popcount(allowed) : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  return static_cast<unsigned>(std::clamp<uint64_t>(environmentNumber("REWARP_THREADS").value_or(cores), 1, 1024));
}

int currentCore() { return static_cast<int>(GetCurrentProcessorNumber()); }

// Windows gives each thread a core of its own to prefer.
void Thread::keepOffCore(int /*core*/) const {}

void Doorbell::wakeAll() { WakeByAddressAll(&rings_); }

void Doorbell::sleepWhile(uint32_t seen) { WaitOnAddress(&rings_, &seen, sizeof seen, INFINITE); }

}  // namespace rewarp
