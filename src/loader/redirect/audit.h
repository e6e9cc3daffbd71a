#pragma once

#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

/// Where the audit library lies. Ends with a slash.
const char* ownFolder(void);

bool startsWith(const char* text, const char* prefix);
const char* fileName(const char* path);
