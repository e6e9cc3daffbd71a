#pragma once

// The functions that programs call in place of those in loader/rtc/hooks.h. This header is C.

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A process may hold several versions of each library, and an entry must know which one it stands for.
enum { kCopies = 8 };

/// Whether `symbol` is the function `name`, perhaps with a version, as __nvJitLinkCreate_12_4 has.
bool isSymbolOf(const char* symbol, const char* name);

/// What stands in for a symbol of that copy. Null if nothing does.
void* entryFor(int copy, const char* symbol);

/// Each system defines these two. The first gives the library's own function, or null. The second gives a function of
/// the library that loader/rtc builds, or says why it cannot and gives null.
void* findOriginal(int copy, const char* name);
void* findHook(const char* symbol);

#ifdef __cplusplus
}
#endif
