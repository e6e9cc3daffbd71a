// The native half of the Java and Go programs.
__global__ void increment(unsigned* count) { atomicAdd(count, 1); }

/// Gives how many of the launches ran.
extern "C" int launch(int times) {
  unsigned *count = nullptr, result = 0;
  cudaMalloc(&count, sizeof *count);
  cudaMemset(count, 0, sizeof *count);
  for (int i = 0; i < times; ++i) increment<<<1, 1>>>(count);
  cudaMemcpy(&result, count, sizeof result, cudaMemcpyDeviceToHost);
  cudaFree(count);
  return result;
}

/// Gives CUDA's error.
extern "C" int launchBadly() {
  increment<<<1, 1>>>(reinterpret_cast<unsigned*>(16));
  return cudaDeviceSynchronize();
}

extern "C" int Java_Launches_launch(void* /*environment*/, void* /*type*/, int times) { return launch(times); }
extern "C" int Java_Launches_launchBadly(void* /*environment*/, void* /*type*/) { return launchBadly(); }
