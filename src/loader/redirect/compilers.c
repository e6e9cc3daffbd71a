// The part of the audit library that serves run-time compilation. A program keeps its own NVRTC, nvJitLink and ptxas,
// and only the few entries that deal in machine code are sent to librewarp-jit.so, which is loaded when first needed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loader/redirect/audit.h"
#include "loader/rtc/hooks.h"

// A process may hold several versions of each library, and an entry must know which one it stands for.
#define FOR_EACH_COPY(EACH) EACH(0) EACH(1) EACH(2) EACH(3) EACH(4) EACH(5) EACH(6) EACH(7)
enum { kCopies = 8 };

static struct Copy {
  uintptr_t cookie;
  char path[PATH_MAX], version[16];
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

static int forward(const char* symbol, struct RewarpCall call) {
  int (*hook)(const struct RewarpCall*) = findInHelper(symbol);
  if (hook != NULL) return hook(&call);
  dprintf(STDERR_FILENO, "rewarp: cannot load librewarp-jit.so from %s\n", ownFolder());
  return strstr(symbol, "nvrtc") != NULL ? kRewarpNvrtcFailed : kRewarpLinkFailed;
}

#define DEFINE_ENTRY(copy, name)                                                                                    \
  static int name##copy(void* a, void* b, void* c, void* d, void* e) {                                              \
    return forward("rewarp_" #name, (struct RewarpCall){copies[copy].path, copies[copy].version, {a, b, c, d, e}}); \
  }
#define DEFINE_ENTRIES(copy) REWARP_HOOKS(DEFINE_ENTRY, copy)
FOR_EACH_COPY(DEFINE_ENTRIES)

#define LIST_ENTRY(copy, name) {copy, #name, name##copy},
#define LIST_ENTRIES(copy) REWARP_HOOKS(LIST_ENTRY, copy)
static const struct Entry {
  int copy;
  const char* name;
  int (*function)(void*, void*, void*, void*, void*);
} entries[] = {FOR_EACH_COPY(LIST_ENTRIES)};

EXPORT unsigned int la_objopen(struct link_map* object, Lmid_t space, uintptr_t* cookie) {
  if (space == LM_ID_BASE) makeRoomForTls(object);
  const char* name = fileName(object->l_name);
  const bool isNvrtc = startsWith(name, "libnvrtc") && !startsWith(name, "libnvrtc-builtins");
  if (!isNvrtc && !startsWith(name, "libnvJitLink") && !startsWith(name, "libcupti")) return LA_FLG_BINDFROM;
  for (struct Copy* copy = copies; space == LM_ID_BASE && helperPath() != NULL && copy < copies + kCopies; ++copy) {
    if (copy->cookie != 0) continue;
    copy->cookie = *cookie;
    snprintf(copy->path, sizeof copy->path, "%s", object->l_name);
    return LA_FLG_BINDTO;
  }
  return 0;
}

EXPORT unsigned int la_objclose(uintptr_t* cookie) {
  for (struct Copy* copy = copies; copy < copies + kCopies; ++copy) {
    if (copy->cookie == *cookie) copy->cookie = copy->version[0] = 0;
  }
  return 0;
}

EXPORT uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned int index, uintptr_t* user, uintptr_t* owner,
                              unsigned int* flags, const char* name) {
  (void)index, (void)flags;
  const bool versioned = startsWith(name, "__nvJitLink");
  // The helper, and the library itself, mean the real function.
  if (*user == *owner || startsWith(fileName(((struct link_map*)*user)->l_name), "librewarp-jit"))
    return symbol->st_value;
  if (versioned) name += 2;
  const size_t length = strcspn(name, "_");
  for (const struct Entry* entry = entries; entry < entries + sizeof entries / sizeof *entries; ++entry) {
    struct Copy* copy = &copies[entry->copy];
    if (copy->cookie != *owner || strncmp(entry->name, name, length) != 0 || entry->name[length] != '\0') continue;
    if (versioned && copy->version[0] == '\0') snprintf(copy->version, sizeof copy->version, "%s", name + length);
    return (uintptr_t)entry->function;
  }
  return symbol->st_value;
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
