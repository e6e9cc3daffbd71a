#include <cuda_runtime_api.h>

#include <cstdio>

void grow(int* counts);

int main() {
  int counts[8] = {}, *device = nullptr;
  cudaMalloc(reinterpret_cast<void**>(&device), sizeof counts);
  cudaMemset(device, 0, sizeof counts);
  grow(device);
  cudaMemcpy(counts, device, sizeof counts, cudaMemcpyDeviceToHost);
  const bool passed = counts[0] == 2 && counts[1] == 4 && counts[2] == 8 && counts[3] == 14 && counts[7] == 14;
  std::puts(passed ? "PASS" : "FAIL");
  return passed ? 0 : 1;
}
