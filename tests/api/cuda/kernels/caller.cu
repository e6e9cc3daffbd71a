extern __device__ int offset;
__device__ int twice(int value);

extern "C" __global__ void linked(int* number) { *number = twice(*number) + offset; }
