// Loads the kernel from a file that a custom command built.
#include <cuda.h>

#include <cstdio>

int main(int, char** words) {
  CUcontext context;
  CUmodule module;
  CUfunction square;
  CUdeviceptr device;
  int values[4] = {};
  void* arguments[] = {&device};
  const bool failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                      cuModuleLoad(&module, words[1]) || cuModuleGetFunction(&square, module, "square") ||
                      cuMemAlloc(&device, sizeof values) ||
                      cuLaunchKernel(square, 1, 1, 1, 4, 1, 1, 0, nullptr, arguments, nullptr) ||
                      cuMemcpyDtoH(values, device, sizeof values);
  std::puts(!failed && values[2] == 4 && values[3] == 9 ? "PASS" : "FAIL");
}
