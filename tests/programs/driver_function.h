#pragma once

#include <cuda.h>

#include "cases.h"

/// A function of the driver, found through the runtime so that the program need not link to libcuda.
template <class Function>
Function* driverFunction(const char* name) {
  void* address = nullptr;
  CHECK(cudaGetDriverEntryPointByVersion(name, &address, CUDA_VERSION, cudaEnableLegacyStream));
  return reinterpret_cast<Function*>(address);
}
