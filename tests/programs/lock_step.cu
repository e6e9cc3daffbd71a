// What is hard for a GPU whose lanes run in lock step, whose waves may hold two warps, and that has less shared memory.
#include "cases.h"

constexpr unsigned kAll = 0xffffffff;

template <int kWidth>
__device__ unsigned mixShuffles(unsigned value) {
  unsigned sum = 0;
#pragma unroll
  for (int by = 0; by < kWidth; ++by) {
    sum = 31 * sum + __shfl_xor_sync(kAll, value, by, kWidth);
    sum = 31 * sum + __shfl_up_sync(kAll, value, by, kWidth);
    sum = 31 * sum + __shfl_down_sync(kAll, value, by, kWidth);
    sum = 31 * sum + __shfl_sync(kAll, value, by, kWidth);
    sum = 31 * sum + __shfl_sync(kAll, value, 3 * threadIdx.x + by, kWidth);
  }
  return sum;
}

template <int kWidth>
__global__ void constantShuffles(unsigned* out) {
  out[threadIdx.x] = mixShuffles<kWidth>(threadIdx.x);
}

template <int kWidth>
void checkConstantShuffles() {
  unsigned* out = managed<unsigned>(64);
  constantShuffles<kWidth><<<1, 64>>>(out);
  finish();
  for (int thread = 0; thread < 64; ++thread) {
    const int lane = thread % kWidth;
    unsigned sum = 0;
    for (int by = 0; by < kWidth; ++by) {
      for (int source : {lane ^ by, lane < by ? lane : lane - by, lane + by < kWidth ? lane + by : lane, by,
                         (3 * lane + by) % kWidth}) {
        sum = 31 * sum + thread - lane + source;
      }
    }
    EXPECT_EQ(out[thread], sum);
  }
}

CASE(shuffles_with_constant_patterns) {
  checkConstantShuffles<4>();
  checkConstantShuffles<16>();
  checkConstantShuffles<32>();
}

// Volatile assembly with different texts, so that nvcc cannot merge the sides of a branch.
#define SHUFFLE(value, lanes, mask, label) \
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, %2; // " label : "+r"(value) : "r"(lanes), "r"(mask))

__global__ void shuffleApart(int* out, int one) {
  int value = threadIdx.x;
  if (threadIdx.x & one) {
    value += 100;
    SHUFFLE(value, 1, kAll, "odd");
    value *= 2;
  } else {
    SHUFFLE(value, 1, kAll, "even");
  }
  // The upper half is at the second shuffle while the lower is at the first, whose mask the second includes.
  if (threadIdx.x % 32 < 16 * one) SHUFFLE(value, 2, 0xffff * one, "lower");
  SHUFFLE(value, 16, kAll, "all");
  out[threadIdx.x] = value;
}

CASE(shuffles_meet_across_branches) {
  int* out = managed<int>(64);
  shuffleApart<<<1, 64>>>(out, 1);
  finish();
  for (int thread = 0; thread < 64; ++thread) {
    const int source = thread % 32 < 16 ? thread ^ 16 : thread ^ 18;
    EXPECT_EQ(out[thread], source & 1 ? 2 * (source ^ 1) : (source ^ 1) + 100);
  }
}

__global__ void voteInDifferentRounds(unsigned* out, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    if (threadIdx.x % rounds == round) out[threadIdx.x] = __ballot_sync(kAll, round == 1);
  }
}

CASE(votes_meet_across_iterations) {
  unsigned* out = managed<unsigned>(48);
  voteInDifferentRounds<<<1, 48>>>(out, 4);
  finish();
  for (int thread = 0; thread < 48; ++thread) EXPECT_EQ(out[thread], thread < 32 ? 0x22222222 : 0x2222);
}

// Warp 0 fills a buffer for warp 1, while the two other warps meet on their own and leave early.
__global__ void pipeline(int* out, int rounds) {
  __shared__ volatile int buffer[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int sum = 0;
  for (int round = 0; round < rounds; ++round) {
    if (warp == 0) {
      buffer[lane] = 100 * round + lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else if (warp == 1) {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      sum += buffer[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    } else {
      int count;
      asm volatile("{.reg .pred p; setp.lt.s32 p, %1, %2; bar.red.popc.u32 %0, 3, 64, p;}"
                   : "=r"(count)
                   : "r"(lane), "r"(round));
      sum += count;
    }
  }
  out[blockIdx.x * 128 + threadIdx.x] = sum;
  if (warp == 3) return;
  __syncthreads();
  if (warp == 0) out[blockIdx.x * 128 + lane] = out[blockIdx.x * 128 + 96 + lane] + 1;
}

CASE(named_barriers) {
  int* out = managed<int>(3 * 128);
  pipeline<<<3, 128>>>(out, 5);
  finish();
  for (int i = 0; i < 3 * 128; ++i) EXPECT_EQ(out[i], i % 128 < 32 ? 21 : i % 128 < 64 ? 1000 + 5 * (31 - i % 32) : 20);
}

__global__ void swapBetweenWarps(int* out) {
  __shared__ volatile int cells[64];
  if (threadIdx.x < 32) {
    cells[threadIdx.x] = threadIdx.x + 1;
    asm volatile("bar.sync 0; // first" ::: "memory");
    out[threadIdx.x] = cells[threadIdx.x + 32];
  } else {
    cells[threadIdx.x] = -threadIdx.x;
    asm volatile("bar.sync 0; // second" ::: "memory");
    out[threadIdx.x] = 2 * cells[threadIdx.x - 32];
  }
}

CASE(each_warp_has_its_own_barrier_instruction) {
  int* out = managed<int>(64);
  swapBetweenWarps<<<1, 64>>>(out);
  finish();
  for (int thread = 0; thread < 64; ++thread) EXPECT_EQ(out[thread], thread < 32 ? -thread - 32 : 2 * (thread - 31));
}

constexpr int kWords = (99 << 10) / 4, kStep = 397;

__device__ __noinline__ void addThrough(int* cell, int amount) { atomicAdd(cell, __isShared(cell) ? amount : 1000); }

__global__ void useAllSharedMemory(int* out) {
  extern __shared__ int words[];
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int* volatile cell = words + kWords - 1 - threadIdx.x * kStep;
  *cell = block;
  __syncthreads();
  addThrough(cell, threadIdx.x);
  addThrough(out + block, 0);
  __syncthreads();
  atomicAdd(out + block, words[kWords - 1 - (63 - threadIdx.x) * kStep] * (threadIdx.x % 2));
}

CASE(shared_memory_beyond_64k_in_many_blocks) {
  const dim3 grid(11, 10, 10);
  int* out = managed<int>(1100);
  CHECK(cudaFuncSetAttribute(useAllSharedMemory, cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * kWords));
  useAllSharedMemory<<<grid, 64, 4 * kWords>>>(out);
  finish();
  for (int block = 0; block < 1100; ++block) EXPECT_EQ(out[block], 64 * 1000 + 32 * block + 31 * 32);
}

__global__ void trapInsteadOfReleasing(volatile int* flag, int culprit) {
  if (threadIdx.x == culprit) __trap();
  while (*flag == 0) {
  }
}

CASE(trap_ends_threads_that_wait) {
  trapInsteadOfReleasing<<<1, 128>>>(managed<int>(1), 70);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}

struct Table {
  int entries[1022];
};

__global__ void readTable(Table table, int* out) { out[threadIdx.x] += table.entries[1021 - threadIdx.x]; }

CASE(largest_arguments_with_many_block_sizes) {
  Table table;
  for (int i = 0; i < 1022; ++i) table.entries[i] = i;
  int* out = managed<int>(9);
  for (int threads = 1; threads <= 9; ++threads) readTable<<<1, threads>>>(table, out);
  finish();
  for (int i = 0; i < 9; ++i) EXPECT_EQ(out[i], (9 - i) * (1021 - i));
}

CASE(rectangles) {
  char* memory = nullptr;
  char host[7][16] = {};
  CHECK(cudaMalloc(&memory, 7 * 64));
  CHECK(cudaMemset(memory, 1, 7 * 64));
  CHECK(cudaMemset2D(memory + 64 + 3, 64, 9, 6, 5));
  CHECK(cudaMemcpy2D(host, 16, memory, 64, 12, 7, cudaMemcpyDeviceToHost));
  for (int y = 0; y < 7; ++y) {
    for (int x = 0; x < 16; ++x) EXPECT_EQ(host[y][x], x >= 12 ? 0 : y >= 1 && y < 6 && x >= 3 && x < 9 ? 9 : 1);
  }
}

int main(int count, char** words) { return runCase(count, words); }
