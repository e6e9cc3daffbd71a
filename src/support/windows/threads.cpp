#include "support/threads.h"

#include <algorithm>
#include <bit>

#include "support/environment.h"
#include "support/error.h"
#include "support/windows/system.h"

// After windows.h.
#include <xmmintrin.h>

namespace rewarp {

std::thread startThread(const char* name, std::function<void()> body) {
  try {
    return std::thread([name, body = std::move(body)] {
      using Describe = HRESULT WINAPI(HANDLE, const wchar_t*);
      if (auto* describe = GetProcAddress(GetModuleHandleW(L"kernelbase.dll"), "SetThreadDescription")) {
        reinterpret_cast<Describe*>(reinterpret_cast<void*>(describe))(GetCurrentThread(),
                                                                       windows::widen(name).c_str());
      }
      _mm_setcsr(_MM_MASK_MASK);
      body();
    });
  } catch (const std::system_error& error) {
    fail(Status::OperatingSystem, "cannot start a thread: {}", error.what());
  }
}

unsigned usableCores() {
  DWORD_PTR allowed = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  const uint64_t cores = allowed != all ? std::popcount(allowed) : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  return static_cast<unsigned>(std::clamp<uint64_t>(environmentNumber("REWARP_THREADS").value_or(cores), 1, 1024));
}

int currentCore() { return static_cast<int>(GetCurrentProcessorNumber()); }

// Windows gives each thread a core of its own to prefer.
void keepOffCore(std::thread& /*thread*/, int /*core*/) {}

void Doorbell::wakeAll() { WakeByAddressAll(&rings_); }

void Doorbell::sleepWhile(uint32_t seen) { WaitOnAddress(&rings_, &seen, sizeof seen, INFINITE); }

}  // namespace rewarp
