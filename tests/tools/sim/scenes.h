#pragma once

#include <string_view>

#include "harness.h"

// Runs that check.py judges from outside, most because the simulator must stop them.
namespace scenes {

#if defined(__GFX12__)
#define WAIT_FOR_ALL_BUT_ONE_LOAD "s_wait_loadcnt 1\n"
#else
#define WAIT_FOR_ALL_BUT_ONE_LOAD "s_waitcnt vmcnt(1)\n"
#endif

extern "C" __global__ void readSecondLoadEarly(int* values) {
  int first, second;
  asm volatile("global_load_dword %0, %2, off\n global_load_dword %1, %2, off\n" WAIT_FOR_ALL_BUT_ONE_LOAD
               "v_not_b32 %0, %0\n v_bfrev_b32 %1, %1"
               : "=&v"(first), "=&v"(second)
               : "v"(values));
}

extern "C" __global__ void countDown(unsigned rounds) {
  rounds = __builtin_amdgcn_readfirstlane(rounds);
  asm volatile("1: v_mov_b32 v0, 0\n s_sub_u32 %0, %0, 1\n s_cmp_lg_u32 %0, 0\n s_cbranch_scc1 1b"
               : "+s"(rounds)
               :
               : "v0", "scc");
}

#if defined(__GFX12__)
#define SCALAR_ADD "s_add_co_i32"
#else
#define SCALAR_ADD "s_add_i32"
#endif

inline int* pinnedWord() {
  int* word = nullptr;
  HIP(hipHostMalloc(&word, sizeof(int), hipHostMallocCoherent));
  *word = 0;
  return word;
}

/// Block 0 reads `words[0]` before and after block 1 changes it.
__global__ void rereadOtherBlocksWord(int* words, bool acquires) {
  const auto await = [&](int turn) {
    while (__hip_atomic_load(words + 64, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) != turn)
      __builtin_amdgcn_s_sleep(1);
    asm volatile("" : : : "memory");
  };
  const auto pass = [&](int turn) { __hip_atomic_store(words + 64, turn, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT); };
  if (blockIdx.x == 1) return await(1), words[threadIdx.x] = 5, pass(2);
  words[32] = words[threadIdx.x];
  pass(1), await(2);
  if (acquires) __threadfence();
  words[33] = words[threadIdx.x];
}

inline void pollWhatACopyWrites(int* word) {
  volatile int* const started = pinnedWord();
  hipStream_t polling, copying;
  for (hipStream_t* stream : {&polling, &copying}) HIP(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
  run<<<1, 1, 0, polling>>>([=] __device__ {
    while (*static_cast<volatile int*>(word) != 1) *started = 1;
  });
  while (*started == 0) {
  }
  HIP(hipMemcpyAsync(word, const_cast<int*>(started), sizeof(int), hipMemcpyHostToDevice, copying));
}

inline void useEveryGpu() {
  int count = 0;
  HIP(hipGetDeviceCount(&count));
  for (int i = 0; i < count; ++i) {
    hipDeviceProp_t properties;
    HIP(hipGetDeviceProperties(&properties, i));
    HIP(hipSetDevice(i));
    const DeviceArray<int> values(std::vector<int>{i + 7});
    std::printf("%s %d\n", properties.name, values.read()[0]);
  }
}

inline void play(std::string_view name) {
  if (name == "gpus") return useEveryGpu();
  const DeviceArray<int> values(std::vector<int>{1000});
  int* const data = values.data();
  const auto scene = [&](std::string_view own, auto kernel) {
    if (own == name) run<<<1, 2>>>(kernel);
  };
  if (name == "vector-wait") readSecondLoadEarly<<<1, 1>>>(data);
  if (name == "count") {
    for (const unsigned rounds : {10, 110}) countDown<<<3, kLanes>>>(rounds);
  }
  if (name == "stale" || name == "acquired") {
    rereadOtherBlocksWord<<<2, 1>>>(DeviceArray<int>(128).data(), name == "acquired");
  }
  if (name == "copied") pollWhatACopyWrites(data);
  int* const onHost = pinnedWord();
  scene("host-maximum", [=] __device__ {
    [[clang::atomic(no_remote_memory, no_fine_grained_memory)]] {
      __hip_atomic_fetch_max(onHost + threadIdx.x, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
    }
  });
  scene("host-sum", [=] __device__ { atomicAdd_system(onHost, 1); });
  scene("flat-offset", [] __device__ {
    __shared__ int tile[8];
    int value;
    asm volatile("flat_load_dword %0, %1 offset:64" : "=v"(value) : "v"(reinterpret_cast<uintptr_t>(+tile) - 64));
  });
  scene("scalar-hazard", [] __device__ {
    asm volatile("v_mov_b32 v1, s20\n" SCALAR_ADD " s20, s20, 1\n v_mov_b32 v1, s20" : : : "s20", "v1", "scc");
  });
  scene("print", [=] __device__ { printf("thread %d has %d and %s\n", int(threadIdx.x), *data, "text"); });
  scene("scalar-wait", [] __device__ {
    asm volatile("s_getpc_b64 s[20:21]\n s_load_dword s20, s[20:21], 0\n s_not_b32 s21, s20" : : : "s20", "s21");
  });
  scene("lds-wait", [] __device__ { asm volatile("ds_swizzle_b32 v1, v0\n v_mov_b32 v1, 0" : : : "v1"); });
  scene("lds", [=] __device__ {
    __shared__ volatile int small[8];
    small[*data] = 1;
  });
  scene("scratch", [=] __device__ {
    volatile int small[8];
    small[*data] = 1;
  });
  scene("global", [=] __device__ { data[int64_t{*data} << 30] = 1; });
  scene("misaligned",
        [=] __device__ { atomicAdd(reinterpret_cast<int*>(reinterpret_cast<char*>(data) + *data / 500), 1); });
  scene("instruction", [] __device__ { asm volatile("v_cubeid_f32 v0, v0, v0, v0" : : : "v0"); });
  scene("modifier", [] __device__ { asm volatile("v_sad_u8 v0, v0, v0, v0 clamp" : : : "v0"); });
  scene("encoding", [] __device__ { asm volatile(".long 0xffffffff, 0xffffffff"); });
  // v_mov_b32 v200, 0, which the compiler must not see.
  scene("register", [] __device__ { asm volatile(".long 0x7f900280"); });
  scene("trap", [] __device__ { __builtin_trap(); });
  HIP(hipDeviceSynchronize());
}

}  // namespace scenes
