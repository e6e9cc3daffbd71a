#include "support/windows/system.h"

#include <algorithm>
#include <atomic>

#include "support/bits.h"

namespace rewarp::windows {

std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  wide.resize(size == 0 ? 0 : MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string narrow(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  const auto size = static_cast<int>(text.size());
  bytes.resize(
      size == 0 ? 0 : WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), 3 * size, nullptr, nullptr));
  return bytes;
}

std::wstring nativePath(const std::string& path) {
  const std::wstring given = widen(path);
  const std::wstring full =
      filledBy([&](wchar_t* out, DWORD size) { return GetFullPathNameW(given.c_str(), size, out, nullptr); });
  // Folders have a limit that is shorter by the length of an 8.3 name.
  if (full.size() < MAX_PATH - 12 || full.starts_with(LR"(\\?\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string portablePath(std::wstring_view path) {
  std::string text = narrow(path);
  std::ranges::replace(text, '\\', '/');
  if (text.starts_with("//?/UNC/")) return "/" + text.substr(7);
  return text.starts_with("//?/") ? text.substr(4) : text;
}

HMODULE pinOwnModule() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&pinOwnModule), &module);
  return module;
}

Descriptor openFile(const std::string& path, DWORD access, DWORD disposition, DWORD flags) {
  return own(CreateFileW(nativePath(path).c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                         nullptr, disposition, flags, nullptr));
}

Status lastStatus() {
  const DWORD error = GetLastError();
  const bool missing = error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND;
  return missing ? Status::FileNotFound : Status::OperatingSystem;
}

std::string uniqueName() {
  static std::atomic<unsigned> count = 0;
  LARGE_INTEGER now;
  QueryPerformanceCounter(&now);
  return std::to_string(GetCurrentThreadId()) + "-" + std::to_string(now.LowPart) + "-" + std::to_string(count++);
}

std::string temporaryFolder() {
  return portablePath(filledBy([](wchar_t* out, DWORD size) { return GetTempPathW(size, out); }));
}

uintptr_t allocateAfter(HANDLE process, uintptr_t base, size_t imageBytes, size_t bytes, DWORD protection) {
  constexpr uintptr_t kGranularity = 0x10000;
  MEMORY_BASIC_INFORMATION region;
  for (uintptr_t at = alignUp(base + imageBytes, kGranularity); at + bytes - base < INT32_MAX;) {
    auto* address = reinterpret_cast<void*>(at);
    if (VirtualQueryEx(process, address, &region, sizeof region) == 0) break;
    if (region.State == MEM_FREE &&
        VirtualAllocEx(process, address, bytes, MEM_RESERVE | MEM_COMMIT, protection) != nullptr)
      return at;
    at = alignUp(at + region.RegionSize, kGranularity);
  }
  return 0;
}

}  // namespace rewarp::windows
