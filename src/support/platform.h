#pragma once

namespace rewarp {

/// For the few decisions outside `support` that depend on the system, such as the names of files.
#ifdef _WIN32
inline constexpr bool kOnWindows = true;
#else
inline constexpr bool kOnWindows = false;
#endif

inline constexpr const char* kProgramSuffix = kOnWindows ? ".exe" : "";
inline constexpr const char* kDriverFile = kOnWindows ? "nvcuda.dll" : "libcuda.so.1";
/// On Windows, the folder of libraries that `supervise` has a program load first. The 32-bit ones are in its x86.
inline constexpr const char* kRedirectVariable = "REWARP_REDIRECT";

}  // namespace rewarp
