#pragma once

#include <windows.h>

#include <string>
#include <string_view>

#include "support/descriptor.h"
#include "support/status.h"

// Between Windows' types and ours. For use inside `support` and by Windows-only programs.
namespace rewarp::windows {

std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

/// Absolute, and free of the limit of 260 characters.
std::wstring nativePath(const std::string& path);
/// With forward slashes, and without the prefix that lifts that limit.
std::string portablePath(std::wstring_view path);

/// The result of a function that fills a buffer, or says how large it has to be.
template <class Fill>
std::wstring filledBy(Fill fill) {
  for (std::wstring text(MAX_PATH, L'\0');;) {
    const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
    if (length < text.size()) return text.substr(0, length);
    text.resize(2 * size_t{length});
  }
}

/// The file of a loaded library, or of the program for null.
inline std::wstring modulePath(HMODULE module) {
  return filledBy([&](wchar_t* out, DWORD size) { return GetModuleFileNameW(module, out, size); });
}

/// Keeps the library that holds this code loaded until the process ends, whatever FreeLibrary is asked. Gives its
/// handle.
HMODULE pinOwnModule();

inline HANDLE handleOf(const Descriptor& descriptor) { return LongToHandle(descriptor.number()); }
inline Descriptor own(HANDLE handle) { return Descriptor(handle == nullptr ? -1 : HandleToLong(handle)); }

/// Opens a file or folder, which others may still read, write, rename and delete.
Descriptor openFile(const std::string& path, DWORD access, DWORD disposition = OPEN_EXISTING,
                    DWORD flags = FILE_FLAG_BACKUP_SEMANTICS);

/// FileNotFound or OperatingSystem, for the last error.
Status lastStatus();

/// Different in each call and each process.
std::string uniqueName();
std::string temporaryFolder();

/// New memory of a process that lies after the image at `base`, within reach of its 32-bit offsets. Zero if there is
/// none.
uintptr_t allocateAfter(HANDLE process, uintptr_t base, size_t imageBytes, size_t bytes, DWORD protection);

/// A function of ntdll.dll, which no header declares. Null if it is missing.
template <class Function>
Function* nativeFunction(const char* name) {
  return reinterpret_cast<Function*>(reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name)));
}

}  // namespace rewarp::windows
