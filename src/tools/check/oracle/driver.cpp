#include "tools/check/oracle/driver.h"

#include <cuda.h>

#include "support/error.h"

// The second step lets cuda.h add its suffix, as in cuMemAlloc_v2.
#define NAME_OF(function) #function
#define CUDA(function, ...) call<decltype(function)>(NAME_OF(function), __VA_ARGS__)

namespace rewarp::oracle {

template <class Function, class... Args>
void Driver::call(const char* name, Args... args) const {
  const CUresult result = library_.require<Function>(name)(args...);
  if (result != CUDA_SUCCESS)
    fail(static_cast<Status>(result), "{} failed with error {}", name, static_cast<int>(result));
}

Driver::Driver(const std::string& library) : library_(library) {
  CUDA(cuInit, 0U);
  CUDA(cuDeviceGet, &device_, 0);
  CUcontext context = nullptr;
  CUDA(cuDevicePrimaryCtxRetain, &context, device_);
  CUDA(cuCtxSetCurrent, context);
}

std::string Driver::describe() const {
  char name[256] = {};
  int version = 0;
  CUDA(cuDeviceGetName, name, int{sizeof name}, device_);
  CUDA(cuDriverGetVersion, &version);
  return format("{}, CUDA {}.{}", name, version / 1000, version % 1000 / 10);
}

std::string Driver::run(const Kernel& kernel) const try {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr buffer = 0;
  std::string memory = kernel.memory;
  void* arguments[] = {&buffer};
  CUDA(cuModuleLoadData, &module, kernel.ptx.c_str());
  CUDA(cuModuleGetFunction, &function, module, "batch");
  CUDA(cuMemAlloc, &buffer, memory.size());
  CUDA(cuMemcpyHtoD, buffer, memory.data(), memory.size());
  CUDA(cuLaunchKernel, function, kThreads / kBlockThreads, 1U, 1U, kBlockThreads, 1U, 1U, kDynamicSharedBytes, nullptr,
       arguments, nullptr);
  CUDA(cuMemcpyDtoH, memory.data(), buffer, memory.size());
  CUDA(cuMemFree, buffer);
  CUDA(cuModuleUnload, module);
  return memory;
} catch (const Error&) {
  CUcontext context = nullptr;
  CUDA(cuDevicePrimaryCtxReset, device_);
  CUDA(cuDevicePrimaryCtxRetain, &context, device_);
  CUDA(cuCtxSetCurrent, context);
  throw;
}

}  // namespace rewarp::oracle
