// compilers: asks NVRTC, which it imports, and nvJitLink, which it loads, for machine code, and runs that.
#include "program.h"

extern "C" int nvrtcGetCUBINSize(void* program, size_t* bytes);
extern "C" int nvrtcGetCUBIN(void* program, char* cubin);

namespace {

constexpr const char* kSource = R"(extern "C" __global__ void k(int* p) { *p = 2 * *p + 1; })";
const char* target = "-arch=sm_86";

void run(const std::string& cubin) {
  const HMODULE driver = LoadLibraryA("nvcuda.dll");
  void *context = nullptr, *module = nullptr, *kernel = nullptr;
  int* value = nullptr;
  void* arguments[] = {&value};
  EXPECT(call(driver, "cuInit", 0) == 0 && call(driver, "cuCtxCreate_v2", &context, 0, 0) == 0);
  EXPECT(call(driver, "cuMemAllocHost_v2", &value, sizeof *value) == 0);
  *value = 20;
  EXPECT(call(driver, "cuModuleLoadData", &module, cubin.data()) == 0);
  EXPECT(call(driver, "cuModuleGetFunction", &kernel, module, "k") == 0);
  EXPECT(call(driver, "cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) == 0);
  EXPECT(call(driver, "cuCtxSynchronize") == 0 && *value == 41);
}

std::string link(const std::string& input) {
  constexpr int kCubin = 1;
  const HMODULE linker = LoadLibraryA("nvJitLink_130_0.dll");
  void* handle = nullptr;
  size_t bytes = 0;
  EXPECT(call(linker, "__nvJitLinkCreate_13_0", &handle, 1, &target) == 0);
  EXPECT(call(linker, "nvJitLinkAddData", handle, kCubin, input.data(), input.size(), "input") == 0);
  EXPECT(call(linker, "nvJitLinkComplete", handle) == 0 &&
         call(linker, "nvJitLinkGetLinkedCubinSize", handle, &bytes) == 0);
  std::string cubin(bytes, '\0');
  EXPECT(call(linker, "nvJitLinkGetLinkedCubin", handle, cubin.data()) == 0 &&
         call(linker, "nvJitLinkDestroy", &handle) == 0);
  FreeLibrary(linker);
  return cubin;
}

}  // namespace

int main() {
  const HMODULE nvrtc = GetModuleHandleA("nvrtc64_130_0.dll");
  void* program = nullptr;
  size_t bytes = 0;
  EXPECT(call(nvrtc, "nvrtcCreateProgram", &program, kSource, "k.cu", 0, nullptr, nullptr) == 0);
  EXPECT(call(nvrtc, "nvrtcCompileProgram", program, 1, &target) == 0 && nvrtcGetCUBINSize(program, &bytes) == 0);
  std::string cubin(bytes, '\0');
  EXPECT(nvrtcGetCUBIN(program, cubin.data()) == 0);
  run(cubin);
  // The second time, the library has been unloaded and loaded again.
  run(link(link(cubin)));
  std::puts("right");
}
