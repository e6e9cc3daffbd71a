#pragma once

#include <numeric>

#include "harness.h"

// What AMD's runtime asks of the driver and of the packet processor.
namespace runtime {

__global__ void increment(int* values) { ++values[threadIdx.x]; }

inline void copies() {
  // Large enough that the runtime pins the host's memory in place of staging it.
  std::vector<int> values(3 << 20);
  std::iota(values.begin(), values.end(), 0);
  const DeviceArray<int> first(values), second(values.size());
  HIP(hipMemcpy(second.data(), first.data(), values.size() * 4, hipMemcpyDeviceToDevice));
  HIP(hipMemset(reinterpret_cast<char*>(second.data()) + 5, 0xff, 7));
  std::memset(reinterpret_cast<char*>(values.data()) + 5, 0xff, 7);
  HIP(hipMemcpy2D(second.data() + 100, 40, first.data(), 16, 8, 2, hipMemcpyDeviceToDevice));
  values[100] = 0, values[101] = 1, values[110] = 4, values[111] = 5;
  EXPECT(second.read() == values);

  void* tooLarge = nullptr;
  EXPECT(hipMalloc(&tooLarge, size_t{1} << 40) == hipErrorOutOfMemory && hipGetLastError() != hipSuccess);
}

inline void hostMemory() {
  int *pinned = nullptr, *managed = nullptr, *registered = nullptr;
  std::vector<int> own(5000, 30);
  HIP(hipHostMalloc(&pinned, 4));
  HIP(hipMallocManaged(&managed, 4));
  HIP(hipHostRegister(own.data(), own.size() * 4, hipHostRegisterMapped));
  HIP(hipHostGetDevicePointer(reinterpret_cast<void**>(&registered), own.data(), 0));
  *pinned = 10, *managed = 20;
  for (int* pointer : {pinned, managed, registered + 4999}) increment<<<1, 1>>>(pointer);
  HIP(hipDeviceSynchronize());
  EXPECT(*pinned == 11 && *managed == 21 && own[4999] == 31);
  HIP(hipHostUnregister(own.data()));
  HIP(hipFree(managed));
  HIP(hipHostFree(pinned));
}

/// One stream spins until another lets it go, and a third waits for the first.
inline void streams() {
  const DeviceArray<int> values(2);
  int* const flag = values.data();
  hipStream_t spinning, releasing, following;
  hipEvent_t start, stop;
  for (hipStream_t* stream : {&spinning, &releasing, &following})
    HIP(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
  for (hipEvent_t* event : {&start, &stop}) HIP(hipEventCreate(event));

  HIP(hipEventRecord(start, spinning));
  run<<<1, 1, 0, spinning>>>([=] __device__ {
    while (!atomicAdd(flag, 0)) __builtin_amdgcn_s_sleep(1);
    for (const long long begin = wall_clock64(); wall_clock64() - begin < 200'000;) flag[1] = 41;
  });
  HIP(hipEventRecord(stop, spinning));
  HIP(hipStreamWaitEvent(following, stop));
  increment<<<1, 1, 0, following>>>(flag + 1);
  bool called = false;
  HIP(hipLaunchHostFunc(following, [](void* done) { *static_cast<bool*>(done) = true; }, &called));
  EXPECT(hipEventQuery(stop) == hipErrorNotReady);
  increment<<<1, 1, 0, releasing>>>(flag);
  HIP(hipStreamSynchronize(following));

  float milliseconds = 0;
  HIP(hipEventElapsedTime(&milliseconds, start, stop));
  EXPECT(called && values.read()[1] == 42 && milliseconds > 1.9F);
  for (hipStream_t stream : {spinning, releasing, following}) HIP(hipStreamDestroy(stream));
}

inline void test() {
  copies();
  hostMemory();
  streams();
}

}  // namespace runtime
