// A failure waits for cudaGetLastError, a counting barrier counts the threads that remain, and a launch takes braces.
#include <cstdio>

int wrong = 0;
#define EXPECT(condition) (void)((condition) || (wrong++, printf("line %d: %s\n", __LINE__, #condition)))

__host__ __device__ [[nodiscard]] bool isEven(int n) { return n % 2 == 0; }

__global__ void count(int *out, int first, int end) {
  if (threadIdx.x < first || threadIdx.x >= end) return;
  const int even = __syncthreads_count(isEven(threadIdx.x));
  const int all = __syncthreads_and(threadIdx.x >= first), any = __syncthreads_or(threadIdx.x == end);
  if (threadIdx.x == end - 1) *out = even + 1000 * all + 2000 * any;
}

int main() {
  int got = 0, *out;
  cudaMalloc(&out, sizeof got);
  for (int first : {0, 2, 64})
    for (int end : {70, 256}) {
      count<<<{1, 1}, {256}>>>(out, first, end);
      cudaMemcpy(&got, out, sizeof got, cudaMemcpyDeviceToHost);
      EXPECT(got == 1000 + (end - first) / 2);
    }
  EXPECT(cudaGetLastError() == cudaSuccess);

  count<<<1, 4096>>>(out, 0, 1);
  count<<<1, 32>>>(out, 0, 1);
  cudaDeviceSynchronize();
  EXPECT(cudaPeekAtLastError() != cudaSuccess);
  EXPECT(cudaGetLastError() != cudaSuccess);
  EXPECT(cudaGetLastError() == cudaSuccess);

  EXPECT(cudaSetDevice(99) == cudaErrorInvalidDevice);
  cudaFree(out);
  EXPECT(cudaGetLastError() == cudaErrorInvalidDevice);
  puts(wrong ? "FAIL" : "PASS");
  return wrong != 0;
}
