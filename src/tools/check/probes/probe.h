#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

/// What probes share. They use the libraries as any application does.
namespace rewarp::probe {

/// Every library's code for success is zero.
inline void require(int code, const char* call) {
  if (code == 0) return;
  std::fprintf(stderr, "%s gave error %d\n", call, code);
  std::exit(1);
}

#define REQUIRE(function, ...) rewarp::probe::require(function(__VA_ARGS__), #function)

/// Makes the first device current, and returns its name.
inline std::string openDevice() {
  CUcontext context = nullptr;
  char name[256] = {};
  REQUIRE(cuInit, 0);
  REQUIRE(cuDeviceGetName, name, sizeof name, 0);
  REQUIRE(cuDevicePrimaryCtxRetain, &context, 0);
  REQUIRE(cuCtxSetCurrent, context);
  return name;
}

template <class T>
CUdeviceptr upload(const std::vector<T>& values) {
  CUdeviceptr address = 0;
  REQUIRE(cuMemAlloc, &address, values.size() * sizeof(T));
  REQUIRE(cuMemcpyHtoD, address, values.data(), values.size() * sizeof(T));
  return address;
}

inline void expectAt(CUdeviceptr address, const std::vector<float>& expected, float tolerance = 0) {
  std::vector<float> actual(expected.size());
  REQUIRE(cuCtxSynchronize);
  REQUIRE(cuMemcpyDtoH, actual.data(), address, actual.size() * sizeof(float));
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] >= expected[i] - tolerance && actual[i] <= expected[i] + tolerance) continue;
    std::fprintf(stderr, "wrong result: element %zu is %g, not %g\n", i, actual[i], expected[i]);
    std::exit(1);
  }
}

}  // namespace rewarp::probe
