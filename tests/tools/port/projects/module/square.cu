extern "C" __global__ void square(int* values) { values[threadIdx.x] = threadIdx.x * threadIdx.x; }
