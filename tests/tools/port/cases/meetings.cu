// Lanes meet across the sides of a branch, loads stay before their barrier, clocks go forwards, and atomics reach
// managed memory.
#include <cuda/atomic>
#include <cstdio>

__global__ void meet(int *out) {
  const int lane = threadIdx.x % 32;
  if (lane % 3 == 0) {
    const int own = 100 + lane;  // A comment.
    int got = __shfl_xor_sync(~0u, own, 1);
    out[threadIdx.x] = got + own + __popc(__ballot_sync(~0u, 1));
  } else {
    int own = 200 + lane;
    own = __shfl_xor_sync(~0u, own, 1);
    out[threadIdx.x] = own - __popc(__ballot_sync(~0u, lane < 8));
  }
}

// LLVM would move the load into the branch, which whole waves take, and so behind the second barrier.
__global__ void readInTime(int *out, int where) {
  __shared__ int values[128];
  values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  const int value = values[127 - threadIdx.x];
  __syncthreads();
#ifdef __HIP_PLATFORM_AMD__
  const int first = __builtin_amdgcn_readfirstlane(threadIdx.x);
#else
  const int first = threadIdx.x;
#endif
  if (first >= 64) out[threadIdx.x] = value;
  values[threadIdx.x] = -1;
  __syncthreads();
  if (threadIdx.x == 0) out[0] = values[where];
}

// A counter of 20 bits would wrap, and never get that far.
__global__ void count(int *out) {
  const long long start = clock64();
  long long passed = 0;
  while (passed >= 0 && passed < 1 << 21) passed = clock64() - start;
  *out = passed > 0;
}

struct Totals {
  int most, least;
  unsigned bits, wrapped;
  float sum, other;
};

__global__ void gather(Totals *totals) {
  asm volatile("red.global.max.s32 [%0], %1;" ::"l"(&totals->most), "r"(threadIdx.x));
  asm volatile("red.or.b32 [%0], %1;" ::"l"(&totals->bits), "r"(1u << threadIdx.x % 8));
  asm volatile("red.global.inc.u32 [%0], 9;" ::"l"(&totals->wrapped));
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(&totals->sum), "f"(0.5f));
  cuda::atomic_ref<int>(totals->least).fetch_min(-int(threadIdx.x));
  cuda::atomic_ref<float>(totals->other).fetch_add(2);
}

int main() {
  int *out, wrong = 0;
  cudaMallocManaged(&out, 128 * sizeof(int));
  meet<<<1, 64>>>(out);
  cudaDeviceSynchronize();
  for (int i = 0; i < 64; i++) {
    const int lane = i % 32, other = ((lane ^ 1) % 3 == 0 ? 100 : 200) + (lane ^ 1), votes = 16;
    if (out[i] != (lane % 3 == 0 ? other + 100 + lane + votes : other - votes)) wrong++, printf("lane %d got %d\n", i, out[i]);
  }
  readInTime<<<1, 128>>>(out, 5);
  cudaDeviceSynchronize();
  for (int i = 64; i < 128; i++)
    if (out[i] != 127 - i) wrong++, printf("thread %d read %d\n", i, out[i]);
  count<<<1, 1>>>(out);
  cudaDeviceSynchronize();
  if (*out != 1) wrong++, puts("the clock went backwards");
  Totals *t;
  cudaMallocManaged(&t, sizeof *t);
  *t = {};
  gather<<<1, 64>>>(t);
  cudaDeviceSynchronize();
  if (t->most != 63 || t->least != -63 || t->bits != 255 || t->wrapped != 4 || t->sum != 32 || t->other != 128)
    wrong++, printf("totals %d %d %u %u %g %g\n", t->most, t->least, t->bits, t->wrapped, t->sum, t->other);
  puts(wrong ? "FAIL" : "PASS");
  return wrong != 0;
}
