#pragma once

#include <string>

namespace rewarp::windows {

/// Has ours stand in for some functions of the libraries that programs keep their own copies of, now and whenever one
/// is loaded: NVRTC and nvJitLink in a 64-bit process, and NVIDIA's runtime in a 32-bit one. Call it from DllMain.
void divertLibraries();

/// Each of those two kinds of process defines it. Gives the function that stands in for one of a library's, or null.
/// `copy` tells the library from the others that `isDiverted` has accepted.
bool isDiverted(const std::string& lowerCaseFile);
void* standInFor(int copy, const std::string& lowerCaseFile, const char* symbol);

/// Where the library's own function is, for a name that `matches` accepts.
void* originalOf(int copy, const char* name, bool (*matches)(const char* symbol, const char* name));

/// Writes "rewarp: TEXT" to stderr.
void say(const std::string& text);

}  // namespace rewarp::windows
