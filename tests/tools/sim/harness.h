#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

// Everything here is compiled by clang from HIP source and judged by the host, so Rewarp's own compiler has no say.

constexpr int kLanes = __AMDGCN_WAVEFRONT_SIZE;
inline int failures = 0;

template <class T, int kSize>
using Vector = T __attribute__((ext_vector_type(kSize)));

#define EXPECT(condition) \
  ((condition) ? void() : void((++failures, std::printf("%s:%d: %s is false\n", __FILE__, __LINE__, #condition))))
#define HIP(call) EXPECT((call) == hipSuccess)

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& values) : size_(values.size()) {
    HIP(hipMalloc(&data_, size_ * sizeof(T)));
    HIP(hipMemcpy(data_, values.data(), size_ * sizeof(T), hipMemcpyHostToDevice));
  }
  explicit DeviceArray(size_t size) : DeviceArray(std::vector<T>(size)) {}
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { HIP(hipFree(data_)); }

  T* data() const { return data_; }
  std::vector<T> read() const {
    std::vector<T> values(size_);
    HIP(hipMemcpy(values.data(), data_, size_ * sizeof(T), hipMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t size_;
};

template <class Function>
__global__ void run(Function function) {
  function();
}

template <class Function>
__global__ void collect(Function function, uint32_t* results) {
  results[threadIdx.x] = function(threadIdx.x);
}

/// Runs one block, in which thread `i` must get `expected(i)` from `function(i)`.
template <class Function, class Expected>
void expectThreads(const char* name, unsigned threads, Function function, Expected expected) {
  const DeviceArray<uint32_t> results(threads);
  collect<<<1, threads>>>(function, results.data());
  const std::vector<uint32_t> values = results.read();
  for (unsigned i = 0; i < threads; ++i) {
    if (values[i] == uint32_t(expected(i))) continue;
    std::printf("%s: thread %u has %#x, not %#x\n", name, i, values[i], uint32_t(expected(i)));
    ++failures;
    return;
  }
}
