// The kernels that the driver's tests launch.
#include <cassert>
#include <cstdio>

__device__ int counter = 7;
__device__ int zeros[1000];
__device__ int* counterPointer = &counter;
__constant__ int factor = 3;
__managed__ int shared = 40;

struct Mixed {
  char small;
  double large;
};

extern "C" {

__global__ void add(int* data, int amount) { data[blockIdx.x * blockDim.x + threadIdx.x] += amount; }

/// The result spells out the order of the launches.
__global__ void append(int* number, int digit) { *number = *number * 10 + digit; }

__global__ void nothing() {}

__global__ void mix(double* out, char first, Mixed second, float third) {
  *out = first + second.small + second.large + third;
}

__global__ void useVariables(int* out) {
  *out = ++*counterPointer * factor + zeros[999];
  ++shared;
}

__global__ void __launch_bounds__(128) bounded(int* out) {
  __shared__ int staticWords[64];
  extern __shared__ int dynamicWords[];
  staticWords[threadIdx.x % 64] = 1;
  dynamicWords[threadIdx.x] = 2;
  __syncthreads();
  *out = staticWords[*out] + dynamicWords[*out];
}

__global__ void print(int number) { printf("number %d\n", number); }

__global__ void allocate(int* succeeded, size_t bytes) {
  void* volatile memory = malloc(bytes);
  *succeeded = memory != nullptr;
  free(memory);
}

__global__ void trap() { __trap(); }

__global__ void insist(int value) { assert(value > 0); }

__global__ void countDown(cudaGraphConditionalHandle handle, int* remaining) {
  cudaGraphSetConditional(handle, --*remaining);
}
}
