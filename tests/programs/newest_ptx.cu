// A program whose only PTX is for compute_120, as in the wheels of RAPIDS.
#include <cuda/barrier>

#include "cases.h"

__global__ void tellTarget(int* target) {
#ifdef __CUDA_ARCH__
  *target = __CUDA_ARCH__;
#endif
}

CASE(host_and_kernel_agree_on_the_capability) {
  int* target = managed<int>(1);
  tellTarget<<<1, 1>>>(target);
  finish();
  cudaDeviceProp properties;
  CHECK(cudaGetDeviceProperties(&properties, 0));
  EXPECT_EQ(100 * properties.major + 10 * properties.minor, *target);
  EXPECT_EQ(properties.clusterLaunch, 1);
}

constexpr int kTile = 256;

/// Each tile comes by one bulk copy, and all use the same barrier.
__global__ void reverseTiles(const int* in, int* out, int tiles) {
  __shared__ alignas(16) int tile[kTile];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  for (int start = blockIdx.x * kTile; start < tiles * kTile; start += gridDim.x * kTile) {
    if (threadIdx.x == 0) cuda::memcpy_async(tile, in + start, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    for (int i = threadIdx.x; i < kTile; i += blockDim.x) out[start + i] = tile[kTile - 1 - i];
    __syncthreads();
  }
}

CASE(bulk_copies) {
  constexpr int kTiles = 7;
  int *in = managed<int>(kTiles * kTile), *out = managed<int>(kTiles * kTile);
  for (int i = 0; i < kTiles * kTile; ++i) in[i] = i;
  reverseTiles<<<2, 96>>>(in, out, kTiles);
  finish();
  for (int i = 0; i < kTiles * kTile; ++i) EXPECT_EQ(out[i], i ^ (kTile - 1));
}

struct alignas(16) Slot {
  long long key, square;
};

/// A hash table with open addressing, which many blocks fill with the same keys.
__global__ void insert(Slot* slots, int capacity, int* inserted) {
  const long long key = threadIdx.x + 1;
  for (int at = key * 7 % 50;; at = (at + 1) % capacity) {
    const Slot found = atomicCAS(&slots[at], Slot{}, Slot{key, key * key});
    if (found.key == 0) atomicAdd(inserted, 1);
    if (found.key == 0 || (found.key == key && found.square == key * key)) return;
  }
}

CASE(wide_atomics_between_blocks) {
  Slot* slots = managed<Slot>(128);
  int* inserted = managed<int>(1);
  insert<<<8, 96>>>(slots, 128, inserted);
  finish();
  EXPECT_EQ(*inserted, 96);
  for (int i = 0; i < 128; ++i) EXPECT_EQ(slots[i].square, slots[i].key * slots[i].key);
}

int main(int count, char** words) { return runCase(count, words); }
