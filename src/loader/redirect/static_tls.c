// Some libraries, such as jemalloc, need their thread-local storage at a fixed distance from the thread pointer. glibc
// lays that block out once. Normally it does so after it has loaded the program's libraries, but with an audit library
// it does so before, and they must all fit in a small reserve.
//
// A variable can enlarge the reserve, but every thread's stack pays for it. So we leave it alone, and if a program's
// libraries do not fit, start the program again with just as much as they need. None of its code has run by then.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/redirect/audit.h"

#define TUNABLE "glibc.rtld.optional_static_tls="
/// Begins the entry that a restart adds to the end of the environment. glibc reads every entry of that name, and skips
/// the settings that it does not know.
#define OWN_ENTRY "GLIBC_TUNABLES=rewarp.restarted=1:"

enum { kDefaultReserve = 512 };

static size_t reserve = kDefaultReserve;
static size_t needed;
static const struct link_map* program;
static bool started;  // Its libraries have all been loaded.

void readTlsReserve(void) {
  for (char** entry = environ; *entry != NULL; ++entry) {
    if (!startsWith(*entry, "GLIBC_TUNABLES=")) continue;
    for (const char* at = *entry; (at = strstr(at, TUNABLE)) != NULL;)
      reserve = strtoul(at += strlen(TUNABLE), NULL, 0);
    // The program and its children see the environment that it was given.
    if (startsWith(*entry, OWN_ENTRY) && entry[1] == NULL) {
      *entry = NULL;
      return;
    }
  }
}

/// With the most padding that its alignment can need.
static size_t tlsBytesOf(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  size_t bytes = 0;
  Elf64_Ehdr header;
  Elf64_Phdr segments[64];
  if (pread(file, &header, sizeof header, 0) == sizeof header) {
    const ssize_t count = pread(file, segments, sizeof segments, (off_t)header.e_phoff) / (ssize_t)sizeof *segments;
    for (ssize_t i = 0; i < count && i < header.e_phnum; ++i) {
      if (segments[i].p_type == PT_TLS) bytes = segments[i].p_memsz + segments[i].p_align;
    }
  }
  close(file);
  return bytes;
}

static uintptr_t dynamicValue(const struct link_map* object, Elf64_Sxword tag) {
  const Elf64_Dyn* entry = dynamicEntry(object, tag);
  return entry != NULL ? entry->d_un.d_val : 0;
}

/// Whether `user` reaches, at a fixed distance, a thread-local variable whose name `library` knows.
static bool reachesVariableOf(const struct link_map* user, const struct link_map* library) {
  const Elf64_Rela* relocations = dynamicTable(user, DT_RELA);
  const size_t count = dynamicValue(user, DT_RELASZ) / sizeof *relocations;
  for (size_t i = dynamicValue(user, DT_RELACOUNT); i < count; ++i) {
    if (ELF64_R_TYPE(relocations[i].r_info) != R_X86_64_TPOFF64) continue;
    const Elf64_Sym* symbol = (const Elf64_Sym*)dynamicTable(user, DT_SYMTAB) + ELF64_R_SYM(relocations[i].r_info);
    if (symbol->st_name == 0 || symbol->st_shndx != SHN_UNDEF) continue;
    const char* name = (const char*)dynamicTable(user, DT_STRTAB) + symbol->st_name;
    if (memmem(dynamicTable(library, DT_STRTAB), dynamicValue(library, DT_STRSZ), name, strlen(name) + 1)) return true;
  }
  return false;
}

static bool usesFixedDistances(const struct link_map* object) {
  return object == program || (dynamicValue(object, DT_FLAGS) & DF_STATIC_TLS) != 0;
}

static bool needsFixedPlace(const struct link_map* library) {
  if (usesFixedDistances(library)) return true;
  for (const struct link_map* user = library->l_prev; user != NULL; user = user->l_prev) {
    if (usesFixedDistances(user) && reachesVariableOf(user, library)) return true;
  }
  return false;
}

/// As the kernel started it, which for a script includes the interpreter. Null if that cannot be read.
static char** ownCommand(void) {
  FILE* file = fopen("/proc/self/cmdline", "re");
  if (file == NULL) return NULL;
  char** words = NULL;
  for (size_t count = 0; (words = reallocarray(words, count + 1, sizeof *words)) != NULL; ++count) {  // NOLINT
    size_t capacity = 0;
    words[count] = NULL;
    if (getdelim(&words[count], &capacity, '\0', file) >= 0) continue;
    words[count] = NULL;
    break;
  }
  fclose(file);
  return words;
}

/// By the name that it was started with where possible, since the process is named after that.
static const char* ownProgram(void) {
  static char path[PATH_MAX];
  const char* given = (const char*)getauxval(AT_EXECFN);
  struct stat running, named;
  if (realpath("/proc/self/exe", path) == NULL || stat(path, &running) != 0) return "/proc/self/exe";
  const bool same =
      given != NULL && stat(given, &named) == 0 && named.st_dev == running.st_dev && named.st_ino == running.st_ino;
  return same ? given : path;
}

/// Returns only if it fails. The loader then says what is wrong, unless the libraries fit after all.
static void restartWith(size_t bytes) {
  static char entry[128];
  snprintf(entry, sizeof entry, OWN_ENTRY TUNABLE "%zu", bytes);
  size_t count = 0;
  while (environ[count] != NULL) ++count;
  char** variables = calloc(count + 2, sizeof *variables);
  char** command = ownCommand();
  if (variables != NULL && command != NULL) {
    memcpy(variables, environ, count * sizeof *variables);
    variables[count] = entry;
    execve(ownProgram(), command, variables);
  }
  free(variables);
  free(command);
}

void makeRoomForTls(const struct link_map* object) {
  if (program == NULL) program = object;
  // The program's own storage has its place already.
  if (started || object == program) return;
  const size_t bytes = tlsBytesOf(object->l_name);
  if (bytes == 0 || !needsFixedPlace(object)) return;
  needed += bytes;
  if (needed > reserve) restartWith(needed + kDefaultReserve);
}

// The first time that the program's namespace is complete, its constructors are about to run.
EXPORT void la_activity(uintptr_t* cookie, unsigned int state) {
  if (state == LA_ACT_CONSISTENT && (const struct link_map*)*cookie == program) started = true;
}
