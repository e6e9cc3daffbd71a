#pragma once

#include <windows.h>

#include <cstdint>

// Reading and changing the modules of this process.
namespace rewarp::windows {

template <class T>
void overwrite(T& place, const T& value) {
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(&place, &region, sizeof region);
  // Old linkers put tables beside code, which another thread may be running.
  const bool runs = (region.Protect & (PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY)) != 0;
  DWORD before = 0;
  if (!VirtualProtect(&place, sizeof place, runs ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &before)) return;
  place = value;
  VirtualProtect(&place, sizeof place, before, &before);
}

template <class T>
T* within(HMODULE module, size_t offset) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(module) + offset);
}

inline IMAGE_OPTIONAL_HEADER& headerOf(HMODULE module) {
  return within<IMAGE_NT_HEADERS>(module, within<IMAGE_DOS_HEADER>(module, 0)->e_lfanew)->OptionalHeader;
}

inline IMAGE_DATA_DIRECTORY& importsOf(HMODULE module) {
  return headerOf(module).DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT];
}

/// Calls `visit` with the name of each function that the module imports, and the slot that holds its address. The name
/// is null where the module does not keep it.
template <class Visit>
void forEachImport(HMODULE module, const Visit& visit) {
  const DWORD table = importsOf(module).VirtualAddress;
  for (auto* from = within<IMAGE_IMPORT_DESCRIPTOR>(module, table); table != 0 && from->Name != 0; ++from) {
    auto* slots = within<void*>(module, from->FirstThunk);
    for (size_t i = 0; slots[i] != nullptr; ++i) {
      const uintptr_t entry =
          from->OriginalFirstThunk != 0 ? within<uintptr_t>(module, from->OriginalFirstThunk)[i] : 0;
      visit(entry == 0 || IMAGE_SNAP_BY_ORDINAL(entry) ? nullptr : within<char>(module, entry + sizeof(WORD)),
            slots[i]);
    }
  }
}

/// Calls `visit` with the name of each export, and the slot that holds its offset.
template <class Visit>
void forEachExport(HMODULE module, const Visit& visit) {
  const DWORD table = headerOf(module).DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT].VirtualAddress;
  const auto& exports = *within<IMAGE_EXPORT_DIRECTORY>(module, table);
  for (DWORD i = 0; table != 0 && i < exports.NumberOfNames; ++i) {
    const WORD index = within<WORD>(module, exports.AddressOfNameOrdinals)[i];
    visit(within<char>(module, within<DWORD>(module, exports.AddressOfNames)[i]),
          within<DWORD>(module, exports.AddressOfFunctions)[index]);
  }
}

}  // namespace rewarp::windows
