// What is diverted in a 64-bit process: the entries of NVRTC and nvJitLink that deal in machine code.
#include <windows.h>

#include "loader/redirect/entries.h"
#include "loader/redirect/windows/divert.h"

namespace rewarp::windows {

bool isDiverted(const std::string& file) { return file.starts_with("nvrtc64_") || file.starts_with("nvjitlink_"); }

void* standInFor(int copy, const std::string& /*file*/, const char* symbol) { return entryFor(copy, symbol); }

}  // namespace rewarp::windows

void* findOriginal(int copy, const char* name) { return rewarp::windows::originalOf(copy, name, isSymbolOf); }

// The launcher has had the program load it.
void* findHook(const char* symbol) {
  const HMODULE hooks = GetModuleHandleW(L"rewarp-jit.dll");
  if (hooks == nullptr) rewarp::windows::say("rewarp-jit.dll is missing: install Rewarp again");
  return hooks != nullptr ? reinterpret_cast<void*>(GetProcAddress(hooks, symbol)) : nullptr;
}
