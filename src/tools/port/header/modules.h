// Loads a module from the HIP source that its PTX became, or from a code object. Link with -lhiprtc.
// Needs: base
// When: #ptx
// Replaces: cuModuleLoad{,Data,DataEx}
#include <hip/hiprtc.h>

#include <cstdio>
#include <cstring>
#include <string>

inline hipError_t rewarp_cuModuleLoadData(hipModule_t* module, const void* image) {
  const char* text = static_cast<const char*>(image);
  if (text == nullptr || std::strncmp(text, "// HIP translated from PTX", 26) != 0) {
    return hipModuleLoadData(module, image);
  }
  hiprtcProgram program;
  if (hiprtcCreateProgram(&program, text, "module.hip", 0, nullptr, nullptr) != HIPRTC_SUCCESS) {
    return hipErrorInvalidKernelFile;
  }
  const char* options[] = {"-std=c++17", "-O3", "-fno-strict-aliasing"};
  const bool compiled = hiprtcCompileProgram(program, 3, options) == HIPRTC_SUCCESS;
  size_t bytes = 0;
  compiled ? hiprtcGetCodeSize(program, &bytes) : hiprtcGetProgramLogSize(program, &bytes);
  // The runtime may read the code for as long as the module lives.
  char* result = new char[bytes + 1]();
  compiled ? hiprtcGetCode(program, result) : hiprtcGetProgramLog(program, result);
  hiprtcDestroyProgram(&program);
  if (compiled) return hipModuleLoadData(module, result);
  std::fputs(result, stderr);
  delete[] result;
  return hipErrorInvalidKernelFile;
}

inline hipError_t rewarp_cuModuleLoadDataEx(hipModule_t* module, const void* image, unsigned count,
                                            hipJitOption* options, void** values) {
  for (unsigned i = 0; i < count; ++i) {
    const bool isLog = options[i] == hipJitOptionInfoLogBuffer || options[i] == hipJitOptionErrorLogBuffer;
    if (isLog && values[i] != nullptr) *static_cast<char*>(values[i]) = '\0';
  }
  return rewarp_cuModuleLoadData(module, image);
}

inline hipError_t rewarp_cuModuleLoad(hipModule_t* module, const char* path) {
  std::FILE* file = std::fopen(path, "rb");
  if (file == nullptr) return hipErrorFileNotFound;
  std::string text;
  char chunk[4096];
  while (const size_t bytes = std::fread(chunk, 1, sizeof chunk, file)) text.append(chunk, bytes);
  std::fclose(file);
  return text.rfind("//", 0) == 0 ? rewarp_cuModuleLoadData(module, text.c_str()) : hipModuleLoad(module, path);
}
