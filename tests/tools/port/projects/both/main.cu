// Has one of each thing that a tree for both vendors treats in its own way.
#include <cstdio>
#include <cstdlib>

#define T int

#include "sum.cuh"

__global__ void total(T* out, int step) {
  const T sum = sumOfWarp(laneNumber() * step);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  if (threadIdx.x % warpSize == 0) atomicAdd(out, sum + OFFSET);
#endif
}

int main(int count, char** words) {
  T sum = 0, *out = nullptr;
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  cudaMalloc(&out, sizeof sum);
  cudaMemset(out, 0, sizeof sum);
  total<<<1, 2 * properties.warpSize>>>(out, count > 1 ? std::atoi(words[1]) : 1);
  cudaMemcpy(&sum, out, sizeof sum, cudaMemcpyDeviceToHost);
  std::printf("sum %d\n", sum);
  if (count > 2) std::printf("on %s\n", properties.name);
  return cudaGetLastError();
}
