// Checks the heap, and forms whose results follow from the manual alone. The exit status has a bit for each failure.

#include <cstdint>

struct alignas(256) Aligned {
  int owner;
};

__constant__ int constants[4];
__device__ int failures;

__device__ void expect(bool holds, int bit) {
  if (!holds) atomicOr(&failures, 1 << bit);
}

/// In all this asks for more than the heap's 8 MB, so what is freed must be found again.
__global__ void shareTheHeap() {
  const int me = blockIdx.x * blockDim.x + threadIdx.x;
  for (int round = 0; round < 16; ++round) {
    volatile Aligned* aligned = new Aligned{me};
    volatile int* block = static_cast<int*>(malloc(4000));
    block[0] = block[999] = me;
    __syncthreads();
    expect(reinterpret_cast<uintptr_t>(aligned) % 256 == 0 && aligned->owner == me, 0);
    expect(block[0] == me && block[999] == me, 1);
    delete aligned;
    free(const_cast<int*>(block));
  }
}

__global__ void exhaustTheHeap(void** kept) {
  kept[0] = malloc(7 << 20);
  kept[1] = malloc(2 << 20);
  expect(kept[0] && !kept[1], 2);
  free(kept[0]);
  expect((kept[1] = malloc(2 << 20)) != nullptr, 3);
}

__global__ void runRareForms(const void** pointers) {
  const void* volatile* opaque = pointers;
  opaque[0] = &constants[3];
  expect(__isConstant(opaque[0]) && !__isGlobal(opaque[0]), 4);
  opaque[0] = &failures;
  expect(!__isConstant(opaque[0]) && __isGlobal(opaque[0]), 5);
  for (unsigned index = 0; index < 2; ++index) {
    float value = 0;
    asm("{ L: .branchtargets N<2>; brx.idx %1, L; N0: mov.f32 %0, .5; N1: add.f32 %0, %0, -.25e+1; }"
        : "+f"(value)
        : "r"(index));
    expect(value == (index == 0 ? -2 : -2.5f), 6);
  }
}

int main() {
  void** pointers = nullptr;
  int result = 0;
  cudaMalloc(&pointers, 2 * sizeof(void*));
  shareTheHeap<<<2, 128>>>();
  exhaustTheHeap<<<1, 1>>>(pointers);
  runRareForms<<<1, 1>>>(const_cast<const void**>(pointers));
  return cudaMemcpyFromSymbol(&result, failures, sizeof result) == cudaSuccess ? result : 128;
}
