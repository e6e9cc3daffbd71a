// Prints what printf.expected holds, which was recorded on an NVIDIA H200.

#include <cstdio>

__device__ const char* choose(const char* text) { return clock64() < 0 ? "" : text; }

__global__ void print(int one) {
  char local[] = "on the stack";
  local[0] += one - 1;
  printf("plain, 100%% so\n");
  printf("%d %i %u %x %X %o %c|\n", -one, 7, 4000000000U, 255, 255, 8, 'q');
  printf("%hd %hu %ld %lld %llu %llx|\n", 70000, -one, -5L << 40, -6LL << 40, ~0ULL, 0xabcdef012345ULL);
  printf("%f %.3e %E %g %G %a %lf|\n", 1.5f, 12345.678, 1e-9, 1e10, 1e-10, 0.75, -2.25);
  printf("%5d|%-5d|%05d|%+d|% d|%#x|%8.2f|%-8.2f|\n", one, one, one, one, one, 255, 3.14159, 3.14159);
  printf("%s|%8s|%-8s|%.2s|%s|%s|\n", choose("text"), "right", "left", "cut", local, "");
  printf("%d %f %d %s %c %lld|\n", one, 2.0, 3, "four", '5', 6LL);
  printf("%p %p %s|\n", reinterpret_cast<void*>(0x1234), nullptr, static_cast<const char*>(nullptr));
  printf("%f %f %f|\n", one / 0.0, -one / 0.0, -0.0);
  printf("%*d|%-*d|\n", 4, one, 3, 2);
  printf("returns %d", printf("%d %s|", one, "two"));
  printf(" and %d\n", printf("none|"));
}

int main() {
  for (int round = 0; round < 2; ++round) {
    print<<<1, 1>>>(1);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  }
}
