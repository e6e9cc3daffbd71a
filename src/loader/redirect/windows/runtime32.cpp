// What is diverted in a 32-bit process: NVIDIA's runtime, to ours. The functions that ours lacks stay NVIDIA's, and
// fail when they find no driver that they can use.
#include <windows.h>

#include <cstdlib>
#include <cstring>

#include "loader/redirect/windows/divert.h"

namespace rewarp::windows {
namespace {

constexpr const char* kStem = "cudart32_";

}  // namespace

bool isDiverted(const std::string& file) { return file.starts_with(kStem); }

void* standInFor(int /*copy*/, const std::string& file, const char* symbol) {
  // cudart32_65.dll is of CUDA 6.5, and cudart32_110.dll of any CUDA 11.
  const int release = std::atoi(file.c_str() + std::strlen(kStem));
  const HMODULE ours = GetModuleHandleW(L"rewarp-cudart.dll");
  const FARPROC find = ours != nullptr ? GetProcAddress(ours, "rewarpFindFunction") : nullptr;
  if (find == nullptr) return nullptr;
  return reinterpret_cast<void* (*)(const char*, int)>(reinterpret_cast<void*>(find))(
      symbol, release / 10 * 1000 + release % 10 * 10);
}

}  // namespace rewarp::windows
