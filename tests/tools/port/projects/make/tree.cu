// Launches from the device: recursive, through a macro and a function, of a template, and into streams.
#define LAUNCH(kernel, stream, ...) kernel<<<1, 2, 0, stream>>>(__VA_ARGS__)

template <class T>
__global__ void total(T* counts) {
  counts[3] = counts[0] + counts[1] + counts[2];
}

static __constant__ int deepest;

__global__ void branch(int* counts, int depth);

__device__ void descend(int* counts, int depth) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  LAUNCH(branch, stream, counts, depth + 1);
  cudaStreamDestroy(stream);
}

__global__ void branch(int* counts, int depth) {
  atomicAdd(&counts[depth], 1);
  if (depth == 0 && threadIdx.x == 0) total<<<1, 1, 0, cudaStreamTailLaunch>>>(counts);
  if (depth < deepest) descend(counts, depth);
}

__global__ void copy(int* counts) { cudaMemcpyAsync(counts + 7, counts + 3, sizeof(int), cudaMemcpyDeviceToDevice); }

void grow(int* counts) {
  const int two = 2;
  cudaMemcpyToSymbol(deepest, &two, sizeof two);
  LAUNCH(branch, 0, counts, 0);
  copy<<<1, 1>>>(counts);
}
