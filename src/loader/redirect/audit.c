// An audit library for glibc's loader (see rtld-audit(7)). Whenever a program asks for one of NVIDIA's libraries, by
// name or by path, it gets the library of that name in this file's folder, if there is one.
//
// The loader calls it with its lock held and in a namespace of its own, so it uses nothing but libc.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loader/redirect/audit.h"

static char folder[PATH_MAX];  // Ends with a slash.

const char* ownFolder(void) { return folder; }

bool startsWith(const char* text, const char* prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

const char* fileName(const char* path) {
  const char* slash = strrchr(path, '/');
  return slash != NULL ? slash + 1 : path;
}

Elf64_Dyn* dynamicEntry(const struct link_map* object, Elf64_Sxword tag) {
  for (Elf64_Dyn* entry = object->l_ld; entry != NULL && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry;
  }
  return NULL;
}

// The loader has added the base to these unless the dynamic section is read-only.
const void* dynamicTable(const struct link_map* object, Elf64_Sxword tag) {
  const Elf64_Dyn* entry = dynamicEntry(object, tag);
  const uintptr_t address = entry != NULL ? entry->d_un.d_ptr : 0;
  return (const void*)(address < object->l_addr ? address + object->l_addr : address);
}

static bool isOurs(const struct link_map* object) {
  static char path[PATH_MAX];
  return realpath(object->l_name, path) != NULL && startsWith(path, folder);
}

// The highest N for which the folder holds `stem`.N, or -1.
static long newestMajor(const char* stem, size_t length) {
  long newest = -1;
  DIR* listing = opendir(folder);
  if (listing == NULL) return newest;
  for (const struct dirent* entry; (entry = readdir(listing)) != NULL;) {
    if (strncmp(entry->d_name, stem, length) != 0 || entry->d_name[length] != '.') continue;
    const long major = strtol(entry->d_name + length + 1, NULL, 10);
    if (major > newest) newest = major;
  }
  closedir(listing);
  return newest;
}

// The major version that a request means, where `suffix` is what follows ".so".
static long wantedMajor(const char* request, const char* name, const char* suffix) {
  static char target[PATH_MAX];
  const size_t length = (size_t)(suffix - name);
  // The driver's files carry its release, as in libcuda.so.580.65.06, which is not their interface's version.
  if (startsWith(name, "libcuda.so") || startsWith(name, "libnvidia-")) return 1;
  if (*suffix == '.') return strtol(suffix + 1, NULL, 10);
  // In a toolkit the bare name is a link to the version that its programs were built for.
  if (request != name && realpath(request, target) != NULL) {
    const char* linked = fileName(target);
    if (strncmp(linked, name, length) == 0 && linked[length] == '.') return strtol(linked + length + 1, NULL, 10);
  }
  return newestMajor(name, length);
}

static char* replacementFor(const char* request) {
  static char path[PATH_MAX];
  const char* name = fileName(request);
  // LD_PRELOAD cannot hold a path with a space, so the launcher may give this name alone.
  if (strcmp(request, "librewarp-nodes.so") == 0) {
    return snprintf(path, sizeof path, "%s%s", folder, request) < (int)sizeof path ? path : NULL;
  }
  if (!startsWith(name, "libcu") && !startsWith(name, "libnv") && !startsWith(name, "libnccl")) return NULL;
  const char* suffix = strstr(name, ".so");
  if (suffix == NULL) return NULL;
  suffix += strlen(".so");
  if (suffix[strspn(suffix, ".0123456789")] != '\0' || (*suffix != '.' && *suffix != '\0')) return NULL;
  const int length =
      snprintf(path, sizeof path, "%s%.*s.%ld", folder, (int)(suffix - name), name, wantedMajor(request, name, suffix));
  return length < (int)sizeof path && access(path, R_OK) == 0 ? path : NULL;
}

EXPORT unsigned int la_version(unsigned int version) {
  Dl_info self;
  if (dladdr(folder, &self) == 0 || realpath(self.dli_fname, folder) == NULL) return 0;
  strrchr(folder, '/')[1] = '\0';
  readTlsReserve();
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORT char* la_objsearch(const char* request, uintptr_t* cookie, unsigned int stage) {
  char* replacement = stage == LA_SER_ORIG ? replacementFor(request) : NULL;
  if (replacement == NULL) return (char*)request;
  // Our libraries find each other by name. When one gives a path, it means that very file: NVIDIA's real driver.
  // A cookie that no one has changed is the requester's link map.
  const bool exempt = strchr(request, '/') != NULL && isOurs((const struct link_map*)*cookie);
  return exempt ? (char*)request : replacement;
}
