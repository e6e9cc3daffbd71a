// The registers and labels of this loop span several asm statements.
__global__ void addUp(unsigned* out, unsigned count) {
  unsigned sum;
  asm volatile("{ .reg .u32 left; .reg .pred more;");
  asm volatile("mov.u32 left, %1; mov.u32 %0, 0;" : "=r"(sum) : "r"(count));
  asm volatile("AGAIN: add.u32 %0, %0, left;" : "+r"(sum));
  asm volatile("sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra AGAIN; }");
  *out = sum;
}

unsigned triangleNumber() {
  unsigned sum = 0, *out = nullptr;
  cudaMalloc(&out, sizeof sum);
  addUp<<<1, 1>>>(out, COUNT);
  cudaMemcpy(&sum, out, sizeof sum, cudaMemcpyDeviceToHost);
  return sum;
}
