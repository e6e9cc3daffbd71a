// Prints what nvcc with GCC and hipcc would compute differently from the same text.
#include "numbers.cuh"
#include "order.h"

extern "C" void failInC();
extern "C" int hasFailedInC();
void failWithPerThreadStreams();

void showLastErrors() {
  failInC();
  const bool ofC = cudaGetLastError() != cudaSuccess;
  failWithPerThreadStreams();
  const int seenInC = hasFailedInC();
  std::printf("last errors: %d %d %d\n", ofC, seenInC, cudaGetLastError() != cudaSuccess);
}

__host__ __device__ int digits(int a, int b, int c) { return a * 100 + b * 10 + c; }
__host__ __device__ int advance(int& n) { return ++n; }
__host__ __device__ int orderOfThisSide() {
  int n = 0;
  return digits(advance(n), advance(n), advance(n));
}
__global__ void findOrder(int* order) { *order = orderOfThisSide(); }

struct Numbers {
  int order;
  std::pair<int, double4> tagged[2] = {{1, {2, 3, 4, 5}}};
  float greatest = 1;
  unsigned digests[256];
};

void showNumbers() {
  Numbers numbers, *onDevice;
  cudaMalloc(&onDevice, sizeof numbers);
  cudaMemcpy(onDevice, &numbers, sizeof numbers, cudaMemcpyHostToDevice);
  useOwnFunctions<<<1, 1>>>(onDevice->tagged, &onDevice->greatest);
  findOrder<<<1, 1>>>(&onDevice->order);
  convertToFp8<<<1, 256>>>(onDevice->digests);
  cudaMemcpy(&numbers, onDevice, sizeof numbers, cudaMemcpyDeviceToHost);
  const auto [x, y, z, w] = numbers.tagged[1].second;
  std::printf("own functions: %g %g %g %g %g\n", x, y, z, w, numbers.greatest);
  std::printf("orders: %d %d\n", orderOfThisSide(), numbers.order);
  // nvcc includes <math.h>, with its overloads for floats.
  std::printf("maths: %d %d\n", int(sizeof sqrt(numbers.greatest)), int(isfinite(numbers.greatest)));
  for (unsigned i = 0; i < 256; ++i) std::printf("fp8 %u: %u %u\n", i, numbers.digests[i], digestOfFp8(i));
}

int main() {
  showLastErrors();
  showOrders();
  showNumbers();
}
