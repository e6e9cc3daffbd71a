// A program holds several self-checking cases. `PROGRAM CASE` runs one, and `PROGRAM` alone lists them.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

inline std::map<std::string, void (*)()> cases;

#define CASE(name)                                    \
  void name##Case();                                  \
  const auto name##Entry = cases[#name] = name##Case; \
  void name##Case()

inline void expectNear(double actual, double expected, double tolerance, const char* what, int line) {
  if (actual == expected || (actual - expected <= tolerance && expected - actual <= tolerance)) return;
  std::fprintf(stderr, "line %d: %s is %.17g, not %.17g\n", line, what, actual, expected);
  std::exit(1);
}

#define EXPECT_NEAR(actual, expected, tolerance) expectNear((actual), (expected), (tolerance), #actual, __LINE__)
#define EXPECT_EQ(actual, expected) EXPECT_NEAR(actual, expected, 0)
#define CHECK(call) EXPECT_EQ(call, cudaSuccess)

/// Zeroed memory that the host and kernels share.
template <class T>
T* managed(size_t count) {
  T* memory = nullptr;
  CHECK(cudaMallocManaged(&memory, count * sizeof(T)));
  CHECK(cudaMemset(memory, 0, count * sizeof(T)));
  CHECK(cudaDeviceSynchronize());
  return memory;
}

inline void finish() {
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
}

inline cudaStream_t newStream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline int runCase(int count, char** words) {
  if (count == 1) {
    for (const auto& entry : cases) std::puts(entry.first.c_str());
  } else {
    cases.at(words[1])();
  }
  return 0;
}
