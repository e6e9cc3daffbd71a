#pragma once

#include <link.h>
#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

/// Where the audit library lies. Ends with a slash.
const char* ownFolder(void);

bool startsWith(const char* text, const char* prefix);
const char* fileName(const char* path);

/// An entry of an object's dynamic section, or null, and the table that such an entry points to.
Elf64_Dyn* dynamicEntry(const struct link_map* object, Elf64_Sxword tag);
const void* dynamicTable(const struct link_map* object, Elf64_Sxword tag);

/// See static_tls.c. The first comes before anything is loaded, and the second for each object of the program's
/// namespace.
void readTlsReserve(void);
void makeRoomForTls(const struct link_map* object);
