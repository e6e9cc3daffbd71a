#pragma once

// What the conformance suite uses of this header, for Windows.
#include <string>

extern "C" {
struct HINSTANCE__;
HINSTANCE__* LoadLibraryA(const char* name);
long long (*GetProcAddress(HINSTANCE__* library, const char* name))();
}

inline constexpr int RTLD_NOW = 0, RTLD_LOCAL = 0;
inline constexpr void* RTLD_DEFAULT = nullptr;

/// libcublas.so.13 stands for cublas64_13.dll.
inline void* dlopen(const std::string& soname, int /*flags*/) {
  const size_t dot = soname.find(".so.");
  return LoadLibraryA((soname.substr(3, dot - 3) + "64_" + soname.substr(dot + 4) + ".dll").c_str());
}

inline void* dlvsym(void* library, const char* name, const char* /*version*/) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HINSTANCE__*>(library), name));
}

inline void* dlsym(void* /*everywhere*/, const char* name) {
  for (const char* library :
       {"cublas64_13", "cublasLt64_13", "cudnn64_9", "cufft64_12", "cusolver64_12", "cusparse64_12"}) {
    if (void* found = dlvsym(LoadLibraryA(library), name, "")) return found;
  }
  return nullptr;
}
