// A library is diverted by changing its table of exports, which serves GetProcAddress and whoever is loaded later, and
// the imports of the modules that the loader has already bound to it. The loader tells us of each module before that
// module's own code runs.
#include "loader/redirect/windows/divert.h"

#include <windows.h>
#include <winternl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "loader/redirect/entries.h"
#include "loader/redirect/windows/image.h"
#include "support/windows/system.h"

namespace rewarp::windows {
namespace {

struct Export {
  const char* name;
  void *original, *standIn;
};

struct Copy {
  HMODULE module = nullptr;  ///< Null while the place is free.
  std::vector<Export> exports;
};

auto& copies = *new std::array<Copy, kCopies>;
/// Nothing is loaded while it is held.
auto& mutex = *new std::mutex;

/// An export is a 32-bit offset from its module. In 64 bits, it therefore leads to a jump that lies near.
class Jumps {
 public:
  explicit Jumps(HMODULE module) : module_(module) {}

  /// Zero if there is no room.
  DWORD offsetOf(void* target) {
    const auto base = reinterpret_cast<uintptr_t>(module_);
    if constexpr (sizeof target == sizeof(DWORD)) return reinterpret_cast<uintptr_t>(target) - base;
    if (next_ == 0) {
      next_ = allocateAfter(GetCurrentProcess(), base, headerOf(module_).SizeOfImage, kRoom, PAGE_EXECUTE_READ);
      end_ = next_ + kRoom;
    }
    if (next_ == 0 || next_ == end_) return 0;
    const uintptr_t place = std::exchange(next_, next_ + sizeof(Jump));
    overwrite(*reinterpret_cast<Jump*>(place), Jump{.target = target});
    return static_cast<DWORD>(place - base);
  }

 private:
  struct Jump {
    uint8_t code[8] = {0xff, 0x25, 2};  // jmp [rip + 2], and two bytes of padding.
    void* target;
  };
  static constexpr size_t kRoom = 1024 * sizeof(Jump);

  HMODULE module_;
  uintptr_t next_ = 0, end_ = 0;
};

void rebind(HMODULE user) {
  for (const Copy& copy : copies) {
    if (copy.module == nullptr) continue;
    const auto start = reinterpret_cast<uintptr_t>(copy.module);
    forEachImport(user, [&](const char* name, void*& slot) {
      if (reinterpret_cast<uintptr_t>(slot) - start >= headerOf(copy.module).SizeOfImage) return;
      // A linker gives functions with the same code the same address.
      const auto found = std::ranges::find_if(copy.exports, [&](const Export& each) {
        return each.original == slot && (name == nullptr || std::strcmp(name, each.name) == 0);
      });
      if (found != copy.exports.end() && found->standIn != nullptr) overwrite(slot, found->standIn);
    });
  }
}

/// The caller holds the loader's lock.
std::vector<std::pair<HMODULE, const UNICODE_STRING*>> loadedModules() {
  std::vector<std::pair<HMODULE, const UNICODE_STRING*>> modules;
  LIST_ENTRY* head = &NtCurrentTeb()->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList;
  for (LIST_ENTRY* link = head->Flink; link != head; link = link->Flink) {
    const auto* entry = CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
    modules.emplace_back(static_cast<HMODULE>(entry->DllBase), &entry->FullDllName);
  }
  return modules;
}

std::string lowerCaseFileOf(const UNICODE_STRING& path) {
  std::string name = narrow({path.Buffer, path.Length / sizeof(wchar_t)});
  name.erase(0, name.find_last_of("\\/") + 1);
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return name;
}

void divert(HMODULE module, const std::string& file) {
  if (std::ranges::count(copies, module, &Copy::module) != 0) return;
  const auto copy = std::ranges::find(copies, nullptr, &Copy::module);
  if (copy == copies.end()) return say(file + " is not served: the program has loaded too many such libraries");
  Copy made{module};
  Jumps jumps(module);
  bool isComplete = true;
  forEachExport(module, [&](const char* name, DWORD& offset) {
    void* standIn = standInFor(static_cast<int>(copy - copies.begin()), file, name);
    made.exports.push_back({name, within<void>(module, offset), standIn});
    if (standIn == nullptr) return;
    const DWORD jump = jumps.offsetOf(standIn);
    if (jump != 0) overwrite(offset, jump);
    isComplete &= jump != 0;
  });
  if (!isComplete) say(file + " is not served: there is no free memory near it");
  {
    const std::lock_guard lock(mutex);
    *copy = std::move(made);
  }
  for (const auto& [user, path] : loadedModules()) rebind(user);
}

void noteLoaded(HMODULE module, const UNICODE_STRING& path) {
  const std::string file = lowerCaseFileOf(path);
  isDiverted(file) ? divert(module, file) : rebind(module);
}

/// LDR_DLL_NOTIFICATION_DATA.
struct Notice {
  ULONG flags;
  const UNICODE_STRING *path, *name;
  HMODULE module;
};

void CALLBACK takeNotice(ULONG reason, const Notice* notice, void* /*context*/) try {
  constexpr ULONG kLoaded = 1;
  if (reason == kLoaded) return noteLoaded(notice->module, *notice->path);
  const std::lock_guard lock(mutex);
  const auto copy = std::ranges::find(copies, notice->module, &Copy::module);
  if (copy != copies.end()) *copy = {};
} catch (const std::bad_alloc&) {
  // The library stays as it is, and what it makes is refused by name.
}

}  // namespace

void divertLibraries() {
  using Register = NTSTATUS WINAPI(ULONG, decltype(&takeNotice), void*, void**);
  void* registration = nullptr;
  nativeFunction<Register>("LdrRegisterDllNotification")(0, takeNotice, nullptr, &registration);
  for (const auto& [module, path] : loadedModules()) noteLoaded(module, *path);
}

void* originalOf(int copy, const char* name, bool (*matches)(const char*, const char*)) {
  const std::lock_guard lock(mutex);
  for (const Export& each : copies[copy].exports) {
    if (matches(each.name, name)) return each.original;
  }
  return nullptr;
}

void say(const std::string& text) {
  const std::string line = "rewarp: " + text + "\n";
  DWORD written = 0;
  WriteFile(GetStdHandle(STD_ERROR_HANDLE), line.data(), static_cast<DWORD>(line.size()), &written, nullptr);
}

}  // namespace rewarp::windows
