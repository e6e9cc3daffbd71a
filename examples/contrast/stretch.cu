#include <cuda_runtime.h>

#include <algorithm>
#include <vector>

#include "stretch.h"

// A HIP without rocThrust, such as the one that Rewarp's tests install, sorts on the host.
#if __has_include(<thrust/sort.h>)
#include <thrust/execution_policy.h>
#include <thrust/sort.h>
#define HAS_THRUST
#endif

__device__ unsigned luma(uint32_t pixel) {
  unsigned sum;
  asm("dp4a.u32.u32 %0, %1, 0x001d964d, 0;" : "=r"(sum) : "r"(pixel));
  return sum >> 8;
}

// One warp sums one tile. Each lane takes a column, and the 32 lanes fold their sums in shared memory.
__global__ void sumTiles(const uint32_t* pixels, int width, unsigned* sums) {
  __shared__ unsigned partial[2][32];
  const int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize, tile = blockIdx.x * 2 + warp;
  const uint32_t* corner = pixels + tile / (width / kTile) * kTile * width + tile % (width / kTile) * kTile;
  unsigned* mine = partial[warp];
  mine[lane] = 0;
  for (int y = 0; y < kTile; ++y) mine[lane] += luma(corner[y * width + lane]);
  for (int step = warpSize / 2; step > 0; step /= 2) {
    __syncwarp();
    if (lane < step) mine[lane] += mine[lane + step];
  }
  if (lane == 0) sums[tile] = mine[0];
}

__global__ void brightenTile(uint32_t* corner, int width, unsigned gain) {
  uint32_t& pixel = corner[blockIdx.x * width + threadIdx.x];
  for (int shift = 0; shift < 24; shift += 8) {
    unsigned channel;
    asm("bfe.u32 %0, %1, %2, 8;" : "=r"(channel) : "r"(pixel), "r"(shift));
    asm("bfi.b32 %0, %1, %0, %2, 8;" : "+r"(pixel) : "r"(min(channel * gain >> 8, 255u)), "r"(shift));
  }
}

// Only the device knows which tiles are dark, so it launches the work for them.
__global__ void pickTiles(uint32_t* pixels, int width, const unsigned* sums, unsigned median) {
  const int tile = threadIdx.x, across = width / kTile;
  if (sums[tile] == 0 || sums[tile] >= median) return;
  uint32_t* corner = pixels + tile / across * kTile * width + tile % across * kTile;
  brightenTile<<<kTile, kTile>>>(corner, width, median * 256 / sums[tile]);
}

static unsigned medianOf(unsigned* values, int count) {
  std::vector<unsigned> copy(count);
#ifdef HAS_THRUST
  thrust::sort(thrust::cuda::par, values, values + count);
  cudaMemcpy(copy.data(), values, count * sizeof(unsigned), cudaMemcpyDeviceToHost);
#else
  cudaMemcpy(copy.data(), values, count * sizeof(unsigned), cudaMemcpyDeviceToHost);
  std::sort(copy.begin(), copy.end());
#endif
  return copy[count / 2];
}

unsigned brightenShadows(uint32_t* pixels, int width, int height) {
  const int tiles = width / kTile * (height / kTile);
  unsigned* sums = nullptr;
  cudaMalloc(&sums, 2 * tiles * sizeof(unsigned));
  sumTiles<<<tiles / 2, 64>>>(pixels, width, sums);
  cudaMemcpy(sums + tiles, sums, tiles * sizeof(unsigned), cudaMemcpyDeviceToDevice);
  const unsigned median = medianOf(sums + tiles, tiles);
  pickTiles<<<1, tiles>>>(pixels, width, sums, median);
  cudaFree(sums);
  return median;
}
