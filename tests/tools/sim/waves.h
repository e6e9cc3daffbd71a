#pragma once

#include <hip/hip_cooperative_groups.h>

#include "harness.h"

// What lanes, waves and work-groups do together.
namespace waves {

#define THREADS(count, expression, expected)                                            \
  expectThreads(                                                                        \
      #expression, count, [] __device__(unsigned i) -> uint32_t { return expression; }, \
      [](unsigned i) { return expected; })

inline void lanes() {
  THREADS(128, __shfl_xor(i * 3, 5), (i ^ 5) * 3);
  THREADS(128, __shfl_up(i, 3), i % kLanes < 3 ? i : i - 3);
  THREADS(128, __lane_id(), i % kLanes);
  THREADS(128, i % 4 ? __popcll(__ballot(i % 2)) : 7, i % 4 ? kLanes / 2 : 7);
  THREADS(128, i % 8 > 2 ? __builtin_amdgcn_readfirstlane(i) : 0, i % 8 > 2 ? i / kLanes * kLanes + 3 : 0);
  THREADS(128, __builtin_amdgcn_readlane(i, 17), i / kLanes * kLanes + 17);
  THREADS(64, __builtin_amdgcn_ds_swizzle(i, 0x1c1f), i ^ 7);
  THREADS(64, __builtin_amdgcn_ds_swizzle(i, 0x801b), i ^ 3);
  THREADS(64, __builtin_amdgcn_ds_permute((i % kLanes ^ 9) * 4, i), i ^ 9);
  // quad_perm:[1,0,3,2]; row_shr:2, keeping the old value and then with zeros; row_ror:3 in two banks; row_mirror.
  THREADS(64, __builtin_amdgcn_update_dpp(99U, i, 0xb1, 0xf, 0xf, false), i ^ 1);
  THREADS(64, __builtin_amdgcn_update_dpp(99U, i, 0x112, 0xf, 0xf, false), i % 16 < 2 ? 99 : i - 2);
  THREADS(64, __builtin_amdgcn_update_dpp(0U, i, 0x112, 0xf, 0xf, true) + i, i % 16 < 2 ? i : 2 * i - 2);
  THREADS(64, __builtin_amdgcn_update_dpp(99U, i, 0x123, 0xf, 0x3, false),
          i % 16 < 8 ? (i & ~15U) | ((i - 3) & 15) : 99);
  THREADS(64, __builtin_amdgcn_update_dpp(99U, i, 0x140, 0xf, 0xf, false), i ^ 15);
}

// These are written by AMD with each generation's own DPP patterns and permutes.
extern "C" __device__ uint32_t __ockl_wfred_add_u32(uint32_t);
extern "C" __device__ uint32_t __ockl_wfscan_add_u32(uint32_t, bool);

inline void reductions() {
  THREADS(kLanes, __ockl_wfred_add_u32(i), kLanes * (kLanes - 1) / 2);
  THREADS(kLanes, __ockl_wfscan_add_u32(i, true), i * (i + 1) / 2);
}

__device__ inline uint32_t rotateThroughLds(unsigned i) {
  __shared__ uint4 wide[256];
  __shared__ int8_t narrow[256];
  wide[i] = {i, i * 2, i * 3, i * 4};
  narrow[i] = -int(i % 100);
  __syncthreads();
  const uint4 next = wide[(i + 70) % 256];
  return next.x + next.y + next.z + next.w + narrow[255 - i];
}

__device__ inline uint32_t barrierAfterExit(unsigned i) {
  __shared__ uint32_t values[128];
  if (i >= 128) return 0;
  values[i] = i;
  __syncthreads();
  return values[127 - i];
}

/// Every kind of atomic, through a pointer whose kind of memory only the hardware knows.
struct Counters {
  unsigned sum, wrapped, swapped;
  int lowest;
  unsigned long long bits;
  float single;
  double twice;
};

__device__ inline void count(Counters& counters, unsigned i) {
  atomicAdd(&counters.sum, i);
  atomicInc(&counters.wrapped, 99);
  atomicMin(&counters.lowest, 50 - int(i));
  atomicOr(&counters.bits, 1ULL << i % 64);
  unsafeAtomicAdd(&counters.single, 0.5F);
  atomicAdd(&counters.twice, 0.25);
  for (unsigned seen = 0, old; (old = atomicCAS(&counters.swapped, seen, seen + 2)) != seen;) seen = old;
}

__device__ __noinline__ inline void countThroughFlatPointer(Counters& counters, unsigned i) { count(counters, i); }

__global__ void countEverywhere(Counters* out) {
  __shared__ Counters local[2];
  const unsigned i = threadIdx.x;
  if (i < 2) local[i] = {};
  __syncthreads();
  count(out[0], i);
  count(local[0], i);
  countThroughFlatPointer(out[1], i);
  countThroughFlatPointer(local[1], i);
  __syncthreads();
  if (i < 2) out[2 + i] = local[i];
}

inline void sharing() {
  THREADS(256, rotateThroughLds(i), (i + 70) % 256 * 10 - (255 - i) % 100);
  THREADS(256, barrierAfterExit(i), i < 128 ? 127 - i : 0);
  THREADS(200, __syncthreads_count(i % 3 == 0), 67);
  const DeviceArray<Counters> counters(4);
  countEverywhere<<<1, 128>>>(counters.data());
  for (const Counters& c : counters.read()) {
    EXPECT(c.sum == 127 * 64 && c.wrapped == 28 && c.swapped == 256 && c.lowest == -77);
    EXPECT(c.bits == ~0ULL && c.single == 64 && c.twice == 32);
  }
}

__device__ __noinline__ inline uint32_t fibonacci(const volatile unsigned* n) {
  const volatile unsigned smaller[2] = {*n - 1, *n - 2};
  return *n < 2 ? *n : fibonacci(smaller) + fibonacci(smaller + 1);
}

__device__ inline uint32_t indexScratch(unsigned i) {
  volatile uint16_t squares[100];
  for (unsigned k = 0; k < 100; ++k) squares[k] = k * k + i;
  return squares[i % 100];
}

__device__ inline uint32_t indexRegisters(unsigned i) {
  Vector<uint32_t, 32> values;
  for (unsigned k = 0; k < 32; ++k) values[k] = k * i;
  values[blockDim.x / 8] = 5;
  return values[i % 32];
}

inline void privateMemory() {
  THREADS(128, indexScratch(i), i % 100 * (i % 100) + i);
  THREADS(64, indexRegisters(i), i % 32 == 8 ? 5 : i % 32 * i);
  THREADS(64, ({
            const unsigned n = i % 4 + 4;
            fibonacci(&n);
          }),
          (i % 4 == 3   ? 13
           : i % 4 == 2 ? 8
                        : 3 + i % 4 * 2));
}

__global__ void numberItems(unsigned* out) {
  const unsigned x = blockIdx.x * 3 + threadIdx.x, y = blockIdx.y * 5 + threadIdx.y, z = blockIdx.z * 7 + threadIdx.z;
  out[(z * 15 + y) * 6 + x] += (z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x;
}

/// Each wave waits for the one that starts after it.
__global__ void waitForLater(volatile unsigned* turn) {
  const unsigned waves = gridDim.x * blockDim.x / kLanes, mine = (blockIdx.x * blockDim.x + threadIdx.x) / kLanes;
  while (*turn != waves - 1 - mine) {
  }
  *turn = waves - mine;
}

__global__ void sumAcrossGrid(unsigned* values) {
  if (threadIdx.x == 0) atomicAdd(values, 1);
  cooperative_groups::this_grid().sync();
  values[1 + blockIdx.x] = *values;
}

__device__ inline bool clocksRunForward() {
  const uint64_t first = wall_clock64(), second = wall_clock64(), third = wall_clock64();
  return first <= second && second <= third;
}

inline void grids() {
  const DeviceArray<unsigned> items(6 * 15 * 28);
  numberItems<<<dim3(2, 3, 4), dim3(3, 5, 7)>>>(items.data());
  unsigned next = 0;
  for (const unsigned item : items.read()) next += item == next;
  EXPECT(next == 6 * 15 * 28);

  const DeviceArray<unsigned> turn(1);
  waitForLater<<<6, 2 * kLanes>>>(turn.data());
  EXPECT(turn.read()[0] == 12);

  const DeviceArray<unsigned> sums(9);
  unsigned* pointer = sums.data();
  void* arguments[] = {&pointer};
  HIP(hipLaunchCooperativeKernel(sumAcrossGrid, 8, 128, arguments, 0, nullptr));
  EXPECT(sums.read() == std::vector<unsigned>(9, 8));
}

__host__ __device__ inline int left(int row, int k) { return (row * 3 + k * 5) % 7 - 3; }
__host__ __device__ inline int right(int k, int column) { return (k * k + column) % 5 - 1; }

/// The layouts are those of the ISA manuals' sections on matrix instructions.
__global__ void multiply(float* product) {
#if defined(__GFX11__)
  constexpr int kDepth = 16, kResults = 8;
#elif defined(__GFX12__)
  constexpr int kDepth = 8, kResults = 8;
#else
  constexpr int kDepth = 4, kResults = 4;
#endif
  const int index = threadIdx.x % 16, group = threadIdx.x / 16;
  Vector<_Float16, kDepth> a, b;
  Vector<float, kResults> sum = 1;
  for (int i = 0; i < kDepth; ++i) {
    a[i] = left(index, (group * kDepth + i) % 16);
    b[i] = right((group * kDepth + i) % 16, index);
  }
#if defined(__GFX11__)
  sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, sum);
#elif defined(__GFX12__)
  sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, sum);
#elif defined(__GFX9__)
  sum = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sum, 0, 0, 0);
#endif
  for (int i = 0; i < kResults; ++i)
    product[(kDepth == 16 ? i * 2 + group : group * kResults + i) * 16 + index] = sum[i];
}

inline void matrices() {
  const DeviceArray<float> product(256);
  multiply<<<1, kLanes>>>(product.data());
  std::vector<float> expected(256, 1);
  for (int i = 0; i < 256 * 16; ++i) expected[i / 16] += left(i / 256, i % 16) * right(i % 16, i / 16 % 16);
  EXPECT(product.read() == expected);
}

inline void test() {
  hipDeviceProp_t properties;
  HIP(hipGetDeviceProperties(&properties, 0));
  lanes();
  THREADS(1, clocksRunForward(), true);
  reductions();
  sharing();
  privateMemory();
  grids();
  if (properties.major != 10) matrices();
}

}  // namespace waves
