#include "support/draws.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rewarp {
namespace {

/// How the names of their files start.
constexpr std::string_view kVendors[] = {"libLLVM",           "libamd_comgr.", "libamdhip64.",
                                         "libhsa-runtime64.", "librocblas.",   "libhipblaslt.",
                                         "libMIOpen.",        "librccl.",      "libvulkan_"};

std::atomic<unsigned> ownState = 1;

void seedOwn(unsigned seed) { ownState = seed; }

// Threads that race may draw the same number, which none of these libraries minds.
long drawOwn() {
  unsigned state = ownState;
  const int number = rand_r(&state);
  ownState = state;
  return number;
}

void* replacementFor(std::string_view symbol) {
  if (symbol == "srand" || symbol == "srandom") return reinterpret_cast<void*>(seedOwn);
  return symbol == "rand" || symbol == "random" ? reinterpret_cast<void*>(drawOwn) : nullptr;
}

/// A library in memory, whose calls of other libraries go through a table of addresses.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const dl_phdr_info& file) : base_(file.dlpi_addr) {
    for (const ElfW(Phdr) & segment : std::span(file.dlpi_phdr, file.dlpi_phnum)) {
      if (segment.p_type == PT_DYNAMIC) dynamic_ = reinterpret_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr);
      if (segment.p_type == PT_GNU_RELRO) {
        sealedStart_ = pageOf(base_ + segment.p_vaddr);
        sealedEnd_ = pageOf(base_ + segment.p_vaddr + segment.p_memsz);
      }
    }
  }

  void replaceDraws() const {
    if (dynamic_ == nullptr) return;
    replaceIn(relocations(DT_JMPREL, DT_PLTRELSZ));
    // The first ones are many, and name no symbol.
    replaceIn(relocations(DT_RELA, DT_RELASZ).subspan(entry(DT_RELACOUNT)));
  }

 private:
  static uintptr_t pageOf(uintptr_t address) { return address - address % getpagesize(); }

  /// Zero if there is none. glibc has added the base to the addresses among them.
  uintptr_t entry(ElfW(Sxword) tag) const {
    const ElfW(Dyn)* each = dynamic_;
    while (each->d_tag != DT_NULL && each->d_tag != tag) ++each;
    return each->d_tag == tag ? each->d_un.d_val : 0;
  }

  std::span<const ElfW(Rela)> relocations(ElfW(Sxword) start, ElfW(Sxword) bytes) const {
    return {reinterpret_cast<const ElfW(Rela)*>(entry(start)), entry(bytes) / sizeof(ElfW(Rela))};
  }

  void replaceIn(std::span<const ElfW(Rela)> table) const {
    const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(entry(DT_SYMTAB));
    const auto* names = reinterpret_cast<const char*>(entry(DT_STRTAB));
    for (const ElfW(Rela) & relocation : table) {
      const ElfW(Sym) & symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      void* const replacement = symbol.st_shndx == SHN_UNDEF ? replacementFor(names + symbol.st_name) : nullptr;
      if (replacement != nullptr) write(base_ + relocation.r_offset, replacement);
    }
  }

  void write(uintptr_t slot, void* value) const {
    void* const page = reinterpret_cast<void*>(pageOf(slot));
    const bool isSealed = slot >= sealedStart_ && slot < sealedEnd_;
    if (isSealed && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
    std::atomic_ref(*reinterpret_cast<void**>(slot)) = value;
    if (isSealed) mprotect(page, 1, PROT_READ);
  }

  const uintptr_t base_;
  const ElfW(Dyn) * dynamic_ = nullptr;
  uintptr_t sealedStart_ = 0, sealedEnd_ = 0;  ///< The pages that the loader makes read-only after filling them.
};

bool isVendors(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(kVendors, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

// Opening a library again waits until another thread has finished loading it, and keeps it loaded.
void giveVendorsOwnDraws() {
  std::vector<std::pair<std::string, LoadedLibrary>> found;
  const auto note = [](dl_phdr_info* file, size_t, void* list) {
    if (isVendors(file->dlpi_name)) static_cast<decltype(found)*>(list)->emplace_back(file->dlpi_name, *file);
    return 0;
  };
  dl_iterate_phdr(note, &found);
  for (const auto& [path, library] : found) {
    if (dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr) continue;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    library.replaceDraws();
  }
}

void startVendor(const std::function<void()>& start) {
  static std::mutex mutex;
  alignas(int32_t) static char otherState[128];
  struct Exchange {
    ~Exchange() {
      giveVendorsOwnDraws();
      setstate(programs);
    }

    char* const programs = initstate(1, otherState, sizeof otherState);
  };
  const std::lock_guard lock(mutex);
  const Exchange exchange;
  start();
}

}  // namespace rewarp
