#pragma once

#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

/// Where the audit library lies. Ends with a slash.
const char* ownFolder(void);

bool startsWith(const char* text, const char* prefix);
const char* fileName(const char* path);

/// See static_tls.c. The first comes before anything is loaded, and the second for each object of the program's
/// namespace.
struct link_map;
void readTlsReserve(void);
void makeRoomForTls(const struct link_map* object);
