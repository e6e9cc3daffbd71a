#include "loader/redirect/entries.h"

#include <string.h>

#include "loader/rtc/hooks.h"

#define FOR_EACH_COPY(EACH) EACH(0) EACH(1) EACH(2) EACH(3) EACH(4) EACH(5) EACH(6) EACH(7)

static int forward(const char* symbol, struct RewarpCall call) {
  int (*hook)(const struct RewarpCall*) = findHook(symbol);
  if (hook != NULL) return hook(&call);
  return strstr(symbol, "nvrtc") != NULL ? kRewarpNvrtcFailed : kRewarpLinkFailed;
}

#define DEFINE_ENTRY(copy, name)                                                               \
  static int name##copy(void* a, void* b, void* c, void* d, void* e) {                         \
    return forward("rewarp_" #name, (struct RewarpCall){findOriginal, copy, {a, b, c, d, e}}); \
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

bool isSymbolOf(const char* symbol, const char* name) {
  if (strncmp(symbol, "__", 2) != 0) return strcmp(symbol, name) == 0;
  const size_t length = strlen(name);
  return strncmp(symbol + 2, name, length) == 0 && symbol[2 + length] == '_';
}

void* entryFor(int copy, const char* symbol) {
  for (const struct Entry* entry = entries; entry < entries + sizeof entries / sizeof *entries; ++entry) {
    if (entry->copy == copy && isSymbolOf(symbol, entry->name)) return entry->function;
  }
  return NULL;
}
