// The part of the audit library that serves run-time compilation. A program keeps its own NVRTC, nvJitLink and ptxas,
// and only the few entries that deal in machine code are sent to librewarp-jit.so, which is loaded when first needed.
//
// Such a library is given a changed copy of its table of symbols before anything is bound to it. The loader's own
// means, la_symbind, misses calls compiled with -fno-plt and, before glibc 2.35, programs linked with -z now.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loader/redirect/audit.h"
#include "loader/redirect/entries.h"

static struct Copy {
  const struct link_map* library;
  const Elf64_Sym* originals;
  size_t count;
  bool isOpen;
} copies[kCopies];

static const char* helperPath(void) {
  static char path[PATH_MAX];
  if (path[0] == '\0') snprintf(path, sizeof path, "%slibrewarp-jit.so", ownFolder());
  return access(path, R_OK) == 0 ? path : NULL;
}

static void* findInHelper(const char* symbol) {
  void* helper = helperPath() != NULL ? dlmopen(LM_ID_BASE, helperPath(), RTLD_NOW) : NULL;
  return helper != NULL ? dlsym(helper, symbol) : NULL;
}

void* findHook(const char* symbol) {
  void* hook = findInHelper(symbol);
  if (hook == NULL) dprintf(STDERR_FILENO, "rewarp: cannot load librewarp-jit.so from %s\n", ownFolder());
  return hook;
}

/// Empty for one that the library does not define.
static const char* symbolAt(const struct Copy* copy, size_t index) {
  const Elf64_Sym* symbol = &copy->originals[index];
  return symbol->st_shndx != SHN_UNDEF ? (const char*)dynamicTable(copy->library, DT_STRTAB) + symbol->st_name : "";
}

void* findOriginal(int index, const char* name) {
  const struct Copy* copy = &copies[index];
  for (size_t i = 0; i < copy->count; ++i) {
    if (isSymbolOf(symbolAt(copy, i), name)) return (void*)(copy->library->l_addr + copy->originals[i].st_value);
  }
  return NULL;
}

/// Only the hash tables tell. In GNU's, the last chain ends at the last symbol, with a word whose low bit is set.
static size_t symbolCountOf(const struct link_map* library) {
  if (dynamicEntry(library, DT_GNU_HASH) == NULL) return ((const uint32_t*)dynamicTable(library, DT_HASH))[1];
  const uint32_t* header = dynamicTable(library, DT_GNU_HASH);
  const uint32_t bucketCount = header[0], firstHashed = header[1], filterWords = header[2];
  const uint32_t *buckets = header + 4 + 2 * (size_t)filterWords, *chains = buckets + bucketCount;
  uint32_t last = 0;
  for (uint32_t i = 0; i < bucketCount; ++i) last = buckets[i] > last ? buckets[i] : last;
  if (last == 0) return firstHashed;
  while ((chains[last - firstHashed] & 1) == 0) ++last;
  return last + 1;
}

static void divert(const struct link_map* library) {
  int index = 0;
  while (index < kCopies && copies[index].isOpen) ++index;
  Elf64_Dyn* table = dynamicEntry(library, DT_SYMTAB);
  // The loader has added the base to it unless it is read-only.
  if (index == kCopies || table->d_un.d_ptr < library->l_addr) return;
  const struct Copy copy = {
      .library = library, .originals = (const void*)table->d_un.d_ptr, .count = symbolCountOf(library), .isOpen = true};
  Elf64_Sym* changed = calloc(copy.count, sizeof *changed);
  if (changed == NULL) return;
  for (size_t i = 0; i < copy.count; ++i) {
    changed[i] = copy.originals[i];
    void* entry = entryFor(index, symbolAt(&copy, i));
    if (entry != NULL) changed[i].st_value = (uintptr_t)entry - library->l_addr;
  }
  copies[index] = copy;
  table->d_un.d_ptr = (uintptr_t)changed;
}

EXPORT unsigned int la_objopen(struct link_map* object, Lmid_t space, uintptr_t* cookie) {
  (void)cookie;
  if (space != LM_ID_BASE) return 0;
  makeRoomForTls(object);
  const char* name = fileName(object->l_name);
  const bool isNvrtc = startsWith(name, "libnvrtc") && !startsWith(name, "libnvrtc-builtins");
  const bool isServed = isNvrtc || startsWith(name, "libnvJitLink") || startsWith(name, "libcupti");
  if (isServed && helperPath() != NULL) divert(object);
  return 0;
}

// A cookie that no one has changed is the object's link map. The loader also calls this when the process ends, while
// other threads and destructors may still use the library, so the changed table is never freed.
EXPORT unsigned int la_objclose(uintptr_t* cookie) {
  for (struct Copy* copy = copies; copy < copies + kCopies; ++copy) {
    if ((uintptr_t)copy->library == *cookie) copy->isOpen = false;
  }
  return 0;
}

EXPORT void la_preinit(uintptr_t* cookie) {
  (void)cookie;
  static char path[PATH_MAX];
  if (realpath("/proc/self/exe", path) == NULL) return;
  // Triton brings a second copy, called ptxas-blackwell.
  const char* name = fileName(path);
  const bool isAssembler = strcmp(name, "ptxas") == 0 || startsWith(name, "ptxas-");
  if (!isAssembler && strcmp(name, "nvlink") != 0 && strcmp(name, "fatbinary") != 0) return;
  int (*standIn)(void) = findInHelper("rewarp_standInForTool");
  const int status = standIn != NULL ? standIn() : -1;
  if (status >= 0) _exit(status);
}
