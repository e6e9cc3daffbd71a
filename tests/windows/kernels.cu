#include <cstdio>

// The private array makes a stack frame of several pages.
extern "C" __global__ void sums(const int* in, int* out, int stride) {
  __shared__ int partial[256];
  int window[64];
  const int own = in[blockIdx.x * blockDim.x + threadIdx.x];
  for (int i = 0; i < 64; ++i) window[i * stride % 64] = own + i;
  partial[threadIdx.x] = window[own % 64];
  for (unsigned half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(out, partial[0]);
}

extern "C" __global__ void greet(int number) { printf("kernel says %d %.1f\n", number, 2.5); }
