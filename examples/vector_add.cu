// The smallest useful CUDA program. The benchmark times it from start to exit.
#include <cstdio>

__global__ void add(const float* a, const float* b, float* sum, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sum[i] = a[i] + b[i];
}

int main() {
  constexpr int kCount = 50000;
  static float host[3][kCount];
  for (int i = 0; i < kCount; ++i) {
    host[0][i] = i;
    host[1][i] = 2 * i;
  }
  float* device = nullptr;
  cudaMalloc(&device, sizeof host);
  cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
  add<<<(kCount + 255) / 256, 256>>>(device, device + kCount, device + 2 * kCount, kCount);
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  cudaFree(device);
  if (const cudaError_t error = cudaGetLastError()) {
    std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(error));
    return 1;
  }
  int wrong = 0;
  for (int i = 0; i < kCount; ++i) wrong += host[2][i] != 3 * i;
  std::printf("%d sums, %d wrong\n", kCount, wrong);
  return wrong != 0;
}
