// CUDA's vectors are plain structures, the members of its raw halves are bits, and its halves also compute on the host.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cmath>
#include <cstdio>

typedef float4 Colour;
constexpr int N = 14;

template <class T> struct Tagged {
  char tag;
  T value;
  __device__ Tagged(float x) : tag{1}, value{x} {}
};
template <class T> __device__ T startingWith(float x) {
  using Same = T;
  Same made{x};
  return T{made};
}
struct Body { int id; double4 place; };
static_assert(sizeof(Body) == 48 && sizeof(Tagged<double4>) == 48 && alignof(longlong4) == 16, "CUDA's alignment");

__global__ void look(float *out, float2 pair, float nan) {
  auto [a, b] = pair;
  float4 first{a}, copy{first}, zero = {0};
  Colour tint{b};
  float3 flat = {a, b};
  *out++ = copy.x + copy.y + copy.z + copy.w + zero.w;
  *out++ = tint.x + tint.w;
  *out++ = flat.y + flat.z;

  half2 halves = __floats2half2_rn(a, b);
  __half2_raw raw = halves;
  *out++ = raw.x;
  raw.y = 0x4200;
  *out++ = __high2float(half2(raw));
  *out++ = __half(__half_raw{0x3c00});
  *out++ = __hadd(halves.x, halves.y);
  *out++ = halves.x <= __half(nan);
  *out++ = __hadd(7, 2);

  __nv_bfloat16_raw bits = __float2bfloat16_rz(a + 1.0f / 200);
  *out++ = bits.x;
  bool firstWins;
  *out++ = __vibmin_u32(3, 0xffffffff, &firstWins);
  *out++ = firstWins;

  float4 cleared[2] = {0};
  *out++ = startingWith<float3>(a).z + startingWith<float>(b) + cleared[1].w;
  *out++ = Tagged<float2>(a).value.x + 10 * Tagged<float2>(a).value.y;
}

int main() {
  const float want[N] = {1.5f, -0.25f, -0.25f, 0x3e00, 3, 1, 1.25f, 0, 4, 0x3fc0, 3, 1, -0.25f, 1.5f};
  float got[N] = {}, *out;
  cudaMalloc(&out, sizeof got);
  look<<<1, 1>>>(out, make_float2(1.5f, -0.25f), NAN);
  cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
  __half two = __float2half(2);
  two *= -two;
  int wrong = __half2float(two) != -4;
  for (int i = 0; i < N; i++)
    if (got[i] != want[i]) wrong++, printf("value %d is %g, not %g\n", i, got[i], want[i]);
  puts(wrong ? "FAIL" : "PASS");
  return wrong != 0;
}
