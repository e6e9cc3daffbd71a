#include <cuda_runtime_api.h>

void failInC(void) {
  int device;
  cudaSetDevice(1000);
  cudaGetDevice(&device);
}

int hasFailedInC(void) { return cudaGetLastError() != cudaSuccess; }
