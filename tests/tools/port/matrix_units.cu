// wmma and mma of each kind that matrix units have, against sums on the host. With three warps in the block, a 64-lane
// GPU has one whole wave and one half.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdio>

using namespace nvcuda;

constexpr int kWarps = 3;

__host__ __device__ int left(int warp, int row, int k) { return (row * 5 + k * 3 + warp) % 7 - 3; }
__host__ __device__ int right(int warp, int k, int column) { return (k * 2 + column * 7 + warp * 3) % 11 - 5; }

template <class T, class Sum>
__global__ void byFragments(float* out) {
  __shared__ alignas(32) T a[kWarps][256], b[kWarps][256];
  __shared__ alignas(32) Sum c[kWarps][256];
  const int warp = threadIdx.x / 32;
  for (int i = threadIdx.x % 32; i < 256; i += 32) {
    a[warp][i] = T(float(left(warp, i / 16, i % 16)));
    b[warp][i] = T(float(right(warp, i / 16, i % 16)));
    c[warp][i] = Sum(float(i));
  }
  wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major> first;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, T, wmma::row_major> second;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Sum> sums;
  __syncwarp();
  wmma::load_matrix_sync(first, a[warp], 16);
  wmma::load_matrix_sync(second, b[warp], 16);
  wmma::load_matrix_sync(sums, c[warp], 16, wmma::mem_row_major);
  wmma::mma_sync(sums, first, second, sums);
  wmma::store_matrix_sync(c[warp], sums, 16, wmma::mem_row_major);
  __syncwarp();
  for (int i = threadIdx.x % 32; i < 256; i += 32) out[warp * 256 + i] = float(c[warp][i]);
}

template <class T, class Element>
__device__ unsigned pack(int word, Element element) {
  T elements[4 / sizeof(T)];
  for (int i = 0; i < 4 / sizeof(T); ++i) elements[i] = T(float(element(word * 4 / sizeof(T) + i)));
  unsigned bits;
  memcpy(&bits, elements, 4);
  return bits;
}

template <class T, class Sum>
__global__ void byInstruction(float* out) {
  const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, part = threadIdx.x % 4;
  unsigned a[4], b[2];
  Sum c[4];
  for (int i = 0; i < 4; ++i) {
    a[i] = pack<T>(part + i / 2 * 4, [&](int k) { return left(warp, group + i % 2 * 8, k); });
    b[i / 2] = pack<T>(part + i / 2 * 4, [&](int k) { return right(warp, k, group); });
    c[i] = (group + i / 2 * 8) * 16 + part * 2 + i % 2;
  }
  if constexpr (sizeof(T) == 1) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
  for (int i = 0; i < 4; ++i) out[warp * 256 + (group + i / 2 * 8) * 16 + part * 2 + i % 2] = c[i];
}

int countWrong(const char* name, void (*kernel)(float*), int columns, int depth) {
  float got[kWarps * 256] = {}, *out = nullptr;
  cudaMalloc(&out, sizeof got);
  kernel<<<1, kWarps * 32>>>(out);
  cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int i = 0; i < kWarps * 256; ++i) {
    int sum = i % 256;
    for (int k = 0; k < depth; ++k) sum += left(i / 256, i % 256 / 16, k) * right(i / 256, k, i % 16);
    if (i % 16 < columns && got[i] != sum && wrong++ == 0) std::printf("%s: %d is %g, not %d\n", name, i, got[i], sum);
  }
  return wrong;
}

int main() {
  const int wrong = countWrong("halves", byFragments<__half, __half>, 16, 16) +
                    countWrong("bfloats", byFragments<__nv_bfloat16, float>, 16, 16) +
                    countWrong("bytes", byFragments<signed char, int>, 16, 16) +
                    countWrong("mma of halves", byInstruction<__half, float>, 8, 16) +
                    countWrong("mma of bytes", byInstruction<signed char, int>, 8, 32);
  std::puts(wrong == 0 ? "PASS" : "FAIL");
  return wrong;
}
