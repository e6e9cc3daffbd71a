// Makes NVIDIA's device files seem to exist, for programs such as JAX that look for them before they call CUDA. Where
// the system has none, questions about them are answered for /dev/null, and a listing of /dev ends with their names.
// They cannot be opened: whoever does that wants NVIDIA's kernel driver.
//
// It is preloaded, because the audit library does not see calls compiled with -fno-plt, as those of conda's Python are.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "loader/redirect/audit.h"

static const char kFolder[] = "/dev/", kStandIn[] = "/dev/null";
static const char* const kNodes[] = {"nvidia0", "nvidiactl", "nvidia-uvm"};
enum { kNodeCount = sizeof kNodes / sizeof *kNodes };

static bool isNode(const char* path) {
  if (strncmp(path, kFolder, strlen(kFolder)) != 0) return false;
  for (int node = 0; node < kNodeCount; ++node) {
    if (strcmp(path + strlen(kFolder), kNodes[node]) == 0) return true;
  }
  return false;
}

// Some releases of glibc keep the older functions only under these versions.
static void* findNext(const char* name) {
  void* function = dlsym(RTLD_NEXT, name);
  if (function == NULL) function = dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5");
  return function != NULL ? function : dlvsym(RTLD_NEXT, name, "GLIBC_2.4");
}

// Defines next_NAME(), the function that ours hides. It is found early, since a look-up clears the program's dlerror.
#define DEFINE_NEXT(name)                                      \
  static void* next_##name(void) {                             \
    static _Atomic(void*) function;                            \
    if (function == NULL) function = findNext(#name);          \
    return function;                                           \
  }                                                            \
  __attribute__((constructor)) static void find_##name(void) { \
    if (next_##name() == NULL) dlerror();                      \
  }

// Each of these functions takes at most five words, so one signature serves them all. `path` is the path's position.
typedef long Question(const void*, const void*, const void*, const void*, const void*);

static long ask(Question* real, const void* words[5], int path, bool givesInt) {
  if (real == NULL) return errno = ENOSYS, -1;
  const int earlierError = errno;
  const long answer = real(words[0], words[1], words[2], words[3], words[4]);
  const bool failed = givesInt ? (int)answer < 0 : answer < 0;
  if (!failed || errno != ENOENT || words[path] == NULL || !isNode(words[path])) return answer;
  errno = earlierError;
  words[path] = kStandIn;
  return real(words[0], words[1], words[2], words[3], words[4]);
}

#define ANSWER(name, path, givesInt)                                                              \
  DEFINE_NEXT(name)                                                                               \
  EXPORT Question answer_##name __asm__(#name);                                                   \
  long answer_##name(const void* a, const void* b, const void* c, const void* d, const void* e) { \
    return ask((Question*)next_##name(), (const void*[]){a, b, c, d, e}, path, givesInt);         \
  }
#define ANSWER_BOTH_SIZES(name, path) ANSWER(name, path, true) ANSWER(name##64, path, true)

ANSWER_BOTH_SIZES(stat, 0)
ANSWER_BOTH_SIZES(lstat, 0)
ANSWER_BOTH_SIZES(fstatat, 1)
// What programs built before glibc 2.33 call for those three.
ANSWER_BOTH_SIZES(__xstat, 1)
ANSWER_BOTH_SIZES(__lxstat, 1)
ANSWER_BOTH_SIZES(__fxstatat, 2)
ANSWER(statx, 1, true)
ANSWER(access, 0, true)
ANSWER(eaccess, 0, true)
ANSWER(euidaccess, 0, true)
ANSWER(faccessat, 1, true)
// `ls -l` asks for these.
ANSWER(getxattr, 0, false)
ANSWER(lgetxattr, 0, false)
ANSWER(listxattr, 0, false)
ANSWER(llistxattr, 0, false)

DEFINE_NEXT(opendir)
DEFINE_NEXT(closedir)
DEFINE_NEXT(readdir)
DEFINE_NEXT(readdir64)

// An open listing of /dev. Any beyond this many show the folder as it is.
static struct Listing {
  _Atomic(DIR*) folder;
  unsigned listed;  // A bit for each of kNodes.
  struct dirent64 entry;
} listings[8];

static struct Listing* exchangeListing(DIR* wanted, DIR* replacement) {
  for (struct Listing* listing = listings; listing < listings + sizeof listings / sizeof *listings; ++listing) {
    DIR* expected = wanted;
    if (listing->folder == wanted && atomic_compare_exchange_strong(&listing->folder, &expected, replacement)) {
      return listing;
    }
  }
  return NULL;
}

EXPORT DIR* opendir(const char* path) {
  DIR* folder = ((DIR * (*)(const char*)) next_opendir())(path);
  const bool listsNodes = folder != NULL && (strcmp(path, "/dev") == 0 || strcmp(path, kFolder) == 0);
  struct Listing* listing = listsNodes ? exchangeListing(NULL, folder) : NULL;
  if (listing != NULL) listing->listed = 0;
  return folder;
}

EXPORT int closedir(DIR* folder) {
  exchangeListing(folder, NULL);
  return ((int (*)(DIR*))next_closedir())(folder);
}

// Passes on the system's entry, and after its last gives each node that it did not have.
static struct dirent64* withNodes(DIR* folder, struct dirent64* entry) {
  struct Listing* listing = exchangeListing(folder, folder);
  for (int node = 0; listing != NULL && node < kNodeCount; ++node) {
    const bool comesNow = entry != NULL ? strcmp(entry->d_name, kNodes[node]) == 0 : !(listing->listed >> node & 1);
    if (!comesNow) continue;
    listing->listed |= 1U << node;
    if (entry != NULL) break;
    listing->entry = (struct dirent64){.d_ino = 1, .d_reclen = sizeof *entry, .d_type = DT_CHR};
    memcpy(listing->entry.d_name, kNodes[node], strlen(kNodes[node]));
    return &listing->entry;
  }
  return entry;
}

EXPORT struct dirent64* readdir64(DIR* folder) {
  return withNodes(folder, ((struct dirent64 * (*)(DIR*)) next_readdir64())(folder));
}

EXPORT struct dirent* readdir(DIR* folder) {
  return (struct dirent*)withNodes(folder, ((struct dirent64 * (*)(DIR*)) next_readdir())(folder));
}

// AddressSanitizer ends a program in which any library precedes its own. This one does not stand in for malloc.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
EXPORT const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }
