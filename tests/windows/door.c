// Preloaded into Wine's Linux processes. It leaves the Linux loader's functions where amdhip64.cpp can find them.
#define _GNU_SOURCE
#include "door.h"

#include <dlfcn.h>
#include <sys/mman.h>

__attribute__((constructor)) static void openDoor(void) {
  struct Door* door =
      mmap(DOOR, sizeof *door, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (door == DOOR) *door = (struct Door){dlopen, dlsym};
}
