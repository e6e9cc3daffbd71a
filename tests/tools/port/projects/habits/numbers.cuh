// Types and functions that HIP has in another form than CUDA, or that only one of the two has.
#include <cuda_fp8.h>

#include <array>
#include <optional>
#include <utility>

static_assert(sizeof(std::pair<int, double4>) == 48 && sizeof(std::optional<ulonglong4>) == 48 &&
              alignof(std::array<long4, 2>) == 16);

inline __device__ double4 operator*(double4 a, double4 b) { return make_double4(a.x * b.w, a.y, a.z, a.w * b.x); }

// Unlike HIP's, it keeps the number of the greatest size.
static __device__ float atomicMax(float* address, float value) {
  const float old = *address;
  if (fabsf(value) > fabsf(old)) *address = value;
  return old;
}

template <class T>
__device__ T startingWith(double first) {
  return T{first};
}

__global__ void useOwnFunctions(std::pair<int, double4>* tagged, float* greatest) {
  tagged[1].second = tagged[0].second * startingWith<double4>(3);
  atomicMax(greatest, -5.0f);
}

template <class T>
__host__ __device__ void mix(unsigned& digest, T value) {
  unsigned char bytes[sizeof value];
  memcpy(bytes, &value, sizeof value);
  for (const unsigned char byte : bytes) digest = (digest ^ byte) * 16777619;
}

// The signs and payloads of NaNs are left open.
template <class One, class Two, class Four>
__host__ __device__ unsigned digestOfFp8(unsigned first, __nv_fp8_interpretation_t format) {
  unsigned digest = 0;
  for (unsigned bits = first; bits < 0x10000; bits += 256) {
    const float a = __half2float(__ushort_as_half(bits));
    if (a != a) continue;
    const unsigned char unbounded = __nv_cvt_float_to_fp8(a * 1.25f, __NV_NOSAT, format);
    mix(digest, unbounded);
    mix(digest, __nv_cvt_fp8_to_halfraw(unbounded, format).x);
    mix(digest, One(a));
    mix(digest, One(a * (1 + 1e-12)));
    mix(digest, One(__float2bfloat16_rn(a)));
    mix(digest, One(int(bits) - 300));
    mix(digest, Two(__floats2half2_rn(a, -a / 3)));
    mix(digest, float4(Four(make_float4(a, a / 7, a * 9, -a))));
  }
  One each;
  each.__x = first;
  if (float(each) == float(each)) mix(digest, double(each));
  mix(digest, int(each));
  mix(digest, static_cast<unsigned char>(each));
  mix(digest, bool(each));
  return digest;
}

__host__ __device__ inline unsigned digestOfFp8(unsigned first) {
  return digestOfFp8<__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3>(first, __NV_E4M3) * 3 +
         digestOfFp8<__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2>(first, __NV_E5M2);
}

__global__ void convertToFp8(unsigned* digests) { digests[threadIdx.x] = digestOfFp8(threadIdx.x); }
