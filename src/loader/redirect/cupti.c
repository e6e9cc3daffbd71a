// CUPTI's functions for a program that is linked against it. The audit library sends only dlsym and calls through the
// PLT to librewarp-jit.so, and conda's PyTorch is compiled with -fno-plt, so these are preloaded.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "loader/redirect/audit.h"
#include "loader/rtc/hooks.h"

static int forward(const char* symbol, struct RewarpCall call) {
  enum { kNotInitialized = 15 };
  Dl_info self;
  const char* slash = dladdr((void*)forward, &self) != 0 ? strrchr(self.dli_fname, '/') : NULL;
  if (slash == NULL) return kNotInitialized;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s/librewarp-jit.so", (int)(slash - self.dli_fname), self.dli_fname);
  void* helper = dlopen(path, RTLD_NOW);
  int (*hook)(const struct RewarpCall*) = helper != NULL ? dlsym(helper, symbol) : NULL;
  return hook != NULL ? hook(&call) : kNotInitialized;
}

#define DEFINE_FUNCTION(unused, name)                                                   \
  EXPORT int name(void* a, void* b, void* c, void* d, void* e) {                        \
    return forward("rewarp_" #name, (struct RewarpCall){.arguments = {a, b, c, d, e}}); \
  }
REWARP_CUPTI_HOOKS(DEFINE_FUNCTION, )
