#include "support/windows/inject.h"

#include <winternl.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <vector>

#include "support/bits.h"
#include "support/windows/system.h"

namespace rewarp::windows {
namespace {

void check(bool succeeded, const char* action) {
  if (!succeeded) throw std::runtime_error(std::string("cannot ") + action + ": " + lastSystemError());
}

/// In an order in which each comes after those of ours that it imports.
std::vector<std::wstring> librariesIn(const std::wstring& folder) {
  std::vector<std::wstring> paths;
  WIN32_FIND_DATAW entry;
  const HANDLE search = FindFirstFileW((folder + L"\\*.dll").c_str(), &entry);
  check(search != INVALID_HANDLE_VALUE, "list them");
  do {
    paths.insert(wcscmp(entry.cFileName, L"nvcuda.dll") == 0 ? paths.begin() : paths.end(),
                 folder + L"\\" + entry.cFileName);
  } while (FindNextFileW(search, &entry));
  FindClose(search);
  return paths;
}

/// In the system's code page. A folder that it cannot spell may have a short name that it can.
std::optional<std::string> spell(const std::wstring& path) {
  if (GetACP() == CP_UTF8) return narrow(path);
  const size_t slash = path.rfind(L'\\');
  const std::wstring folder = path.substr(0, slash);
  const std::wstring shortened =
      filledBy([&](wchar_t* out, DWORD size) { return GetShortPathNameW(folder.c_str(), out, size); });
  for (const std::wstring& spelling : {path, (shortened.empty() ? folder : shortened) + path.substr(slash)}) {
    char name[MAX_PATH];
    BOOL lossy = FALSE;
    if (WideCharToMultiByte(CP_ACP, WC_NO_BEST_FIT_CHARS, spelling.c_str(), -1, name, sizeof name, nullptr, &lossy) !=
            0 &&
        !lossy)
      return name;
  }
  return std::nullopt;
}

class Target {
 public:
  explicit Target(HANDLE process) : process_(process) {
    constexpr uint64_t kImageBaseField = 0x10;
    PROCESS_BASIC_INFORMATION facts{};
    nativeFunction<decltype(NtQueryInformationProcess)>("NtQueryInformationProcess")(process, ProcessBasicInformation,
                                                                                     &facts, sizeof facts, nullptr);
    peb_ = reinterpret_cast<uint64_t>(facts.PebBaseAddress);
    base_ = read<uint64_t>(peb_ + kImageBaseField);
    const uint64_t optional =
        base_ + read<IMAGE_DOS_HEADER>(base_).e_lfanew + offsetof(IMAGE_NT_HEADERS64, OptionalHeader);
    const auto header = read<IMAGE_OPTIONAL_HEADER64>(optional);
    imageBytes_ = header.SizeOfImage;
    const bool wide = header.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC;
    directories_ = optional + (wide ? offsetof(IMAGE_OPTIONAL_HEADER64, DataDirectory)
                                    : offsetof(IMAGE_OPTIONAL_HEADER32, DataDirectory));
    BOOL emulated = FALSE;
    check(IsWow64Process(process, &emulated), "tell its bitness");
    slotBytes_ = emulated ? 4 : 8;
  }

  bool is32Bit() const { return slotBytes_ == 4; }

  /// The loader ignores the imports of such a .NET program.
  bool hasOnlyManagedCode() const {
    const DWORD address = directory(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).VirtualAddress;
    return address != 0 && (read<IMAGE_COR20_HEADER>(base_ + address).Flags & COMIMAGE_FLAGS_ILONLY) != 0;
  }

  /// Queued calls run once the loader has finished, and before the program starts.
  void queueLoad(HANDLE thread, const std::wstring& path) const {
    const size_t bytes = (path.size() + 1) * sizeof(wchar_t);
    const auto copy =
        reinterpret_cast<uint64_t>(VirtualAllocEx(process_, nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
    write(copy, path.c_str(), bytes);
    check(QueueUserAPC(reinterpret_cast<PAPCFUNC>(reinterpret_cast<void*>(LoadLibraryW)), thread, copy) != 0,
          "queue a call");
  }

  // The new table is: Displaced, descriptors for `paths`, the old descriptors, an empty one, and then for each path
  // two lists that ask for its first function, and its name.
  void prependImports(const std::vector<std::wstring>& paths) const {
    const Displaced displaced{.imports = directory(IMAGE_DIRECTORY_ENTRY_IMPORT)};
    std::vector<IMAGE_IMPORT_DESCRIPTOR> descriptors(paths.size());
    for (uint64_t at = base_ + displaced.imports.VirtualAddress; at != base_; at += sizeof descriptors[0]) {
      const auto descriptor = read<IMAGE_IMPORT_DESCRIPTOR>(at);
      if (descriptor.Name == 0) break;
      descriptors.push_back(descriptor);
    }
    descriptors.emplace_back();
    const size_t tableBytes = descriptors.size() * sizeof descriptors[0];
    const size_t recordBytes = alignUp(4 * slotBytes_ + 4 * MAX_PATH, 8),
                 first = alignUp(sizeof displaced + tableBytes, 8);
    const uint64_t block =
        allocateAfter(process_, base_, imageBytes_, first + paths.size() * recordBytes, PAGE_READWRITE);
    if (block == 0) throw std::runtime_error("it has no free memory near its image");
    for (size_t index = 0; index < paths.size(); ++index) {
      const uint64_t record = block + first + index * recordBytes,
                     firstOrdinal = uint64_t{1} << (8 * slotBytes_ - 1) | 1;
      const auto relative = [&](size_t slot) { return static_cast<DWORD>(record + slot * slotBytes_ - base_); };
      const std::string name = importName(paths[index]).substr(0, 4 * MAX_PATH - 1);
      write(record, &firstOrdinal, slotBytes_);
      write(record + 2 * slotBytes_, &firstOrdinal, slotBytes_);
      write(record + 4 * slotBytes_, name.data(), name.size());
      descriptors[index].OriginalFirstThunk = relative(0);
      descriptors[index].FirstThunk = relative(2);
      descriptors[index].Name = relative(4);
    }
    write(block, &displaced, sizeof displaced);
    write(block + sizeof displaced, descriptors.data(), tableBytes);
    // The loader unprotects the range of this directory, or else the section that holds the import table.
    if (directory(IMAGE_DIRECTORY_ENTRY_IAT).VirtualAddress == 0) {
      setDirectory(IMAGE_DIRECTORY_ENTRY_IAT, sectionAround(displaced.imports.VirtualAddress));
    }
    setDirectory(IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT, {});
    setDirectory(IMAGE_DIRECTORY_ENTRY_IMPORT,
                 {static_cast<DWORD>(block + sizeof displaced - base_), static_cast<DWORD>(tableBytes)});
  }

 private:
  template <class T>
  T read(uint64_t address) const {
    T value;
    check(ReadProcessMemory(process_, reinterpret_cast<void*>(address), &value, sizeof value, nullptr),
          "read its memory");
    return value;
  }

  void write(uint64_t address, const void* data, size_t bytes) const {
    check(WriteProcessMemory(process_, reinterpret_cast<void*>(address), data, bytes, nullptr), "write to its memory");
  }

  IMAGE_DATA_DIRECTORY directory(unsigned index) const {
    return read<IMAGE_DATA_DIRECTORY>(directories_ + index * sizeof(IMAGE_DATA_DIRECTORY));
  }

  void setDirectory(unsigned index, IMAGE_DATA_DIRECTORY value) const {
    const uint64_t address = directories_ + index * sizeof value;
    DWORD before = 0;
    check(VirtualProtectEx(process_, reinterpret_cast<void*>(address), sizeof value, PAGE_READWRITE, &before),
          "change its header");
    write(address, &value, sizeof value);
    VirtualProtectEx(process_, reinterpret_cast<void*>(address), sizeof value, before, &before);
  }

  IMAGE_DATA_DIRECTORY sectionAround(DWORD address) const {
    const uint64_t headers = base_ + read<IMAGE_DOS_HEADER>(base_).e_lfanew;
    const IMAGE_FILE_HEADER file = read<IMAGE_NT_HEADERS32>(headers).FileHeader;
    const uint64_t first = headers + offsetof(IMAGE_NT_HEADERS32, OptionalHeader) + file.SizeOfOptionalHeader;
    for (unsigned index = 0; index < file.NumberOfSections; ++index) {
      const auto section = read<IMAGE_SECTION_HEADER>(first + index * sizeof(IMAGE_SECTION_HEADER));
      if (address - section.VirtualAddress < section.SizeOfRawData)
        return {section.VirtualAddress, section.SizeOfRawData};
    }
    return {};
  }

  /// Whether `folder` is on the process's own PATH.
  bool searches(const std::wstring& folder) const {
    constexpr uint64_t kParametersField = 0x20, kEnvironmentField = 0x80, kEnvironmentBytesField = 0x3f0;
    const auto parameters = read<uint64_t>(peb_ + kParametersField);
    std::wstring block(read<uint64_t>(parameters + kEnvironmentBytesField) / sizeof(wchar_t), L'\0');
    check(ReadProcessMemory(process_, read<void*>(parameters + kEnvironmentField), block.data(),
                            block.size() * sizeof(wchar_t), nullptr),
          "read its environment");
    for (const wchar_t* entry = block.c_str(); entry < block.data() + block.size(); entry += wcslen(entry) + 1) {
      if (_wcsnicmp(entry, L"PATH=", 5) != 0) continue;
      std::wstring list = L';' + std::wstring(entry + 5) + L';';
      std::ranges::replace(list, L'/', L'\\');
      return list.find(L';' + folder + L';') != std::wstring::npos;
    }
    return false;
  }

  /// An import's name is in the system's code page, but PATH is not. So a folder that has no name in that code page is
  /// reached through PATH, on which the launcher has put our lib.
  std::string importName(const std::wstring& path) const {
    if (const auto name = spell(path)) return *name;
    const size_t lib = path.rfind(L"\\rewarp\\");
    if (lib != std::wstring::npos && searches(path.substr(0, lib))) return narrow(path.substr(lib + 1));
    throw std::runtime_error("Windows' loader cannot spell " + narrow(path) + ": move Rewarp to a short, plain path");
  }

  HANDLE process_;
  uint64_t peb_, base_, imageBytes_, directories_;
  size_t slotBytes_;
};

}  // namespace

std::string inject(HANDLE process, HANDLE thread, const std::wstring& folder) try {
  const Target target(process);
  const std::vector<std::wstring> paths = librariesIn(target.is32Bit() ? folder + L"\\x86" : folder);
  if (!target.hasOnlyManagedCode()) {
    target.prependImports(paths);
    return {};
  }
  if (target.is32Bit()) return "32-bit .NET programs are not supported";
  for (const std::wstring& path : paths) target.queueLoad(thread, path);
  return {};
} catch (const std::exception& error) {
  return error.what();
}

}  // namespace rewarp::windows
