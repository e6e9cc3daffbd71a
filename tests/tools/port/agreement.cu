// Prints a digest of what each use of the support header and of inline PTX computes. agreement.txt holds what this
// prints as CUDA, built by nvcc and run by `rewarp run --device cpu`; the ported program must print the same.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdio>
#include <cuda/atomic>
#include <cuda/barrier>
#include <vector>

namespace cg = cooperative_groups;

constexpr int kThreads = 128, kSlots = 128;

struct Record {
  unsigned* next;
  template <class T>
  __device__ void operator()(T value) {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
    for (const unsigned word : words) *next++ = word;
  }
};

__device__ unsigned noise(unsigned seed) {
  seed = (seed + threadIdx.x * 977) * 2654435761u;
  return (seed ^ seed >> 15) * 2246822519u;
}

#define KERNEL(name, ...)                                                        \
  __device__ void name##Body(Record put, unsigned a, unsigned b, ##__VA_ARGS__); \
  template <class... Extra>                                                      \
  __global__ void name(unsigned* out, Extra... extra) {                          \
    name##Body({out + threadIdx.x * kSlots}, noise(1), noise(2), extra...);      \
  }                                                                              \
  __device__ void name##Body(Record put, unsigned a, unsigned b, ##__VA_ARGS__)

KERNEL(warps) {
  put(threadIdx.x / warpSize), put(__ballot_sync(~0u, a & 64)), put(__any_sync(~0u, threadIdx.x == 40));
  put(__all_sync(~0u, threadIdx.x != 100)), put(__shfl_sync(~0u, a, b >> 8)), put(__shfl_sync(~0u, a * 0.5, 3, 8));
  put(__shfl_up_sync(~0u, a, 3)), put(__shfl_down_sync(~0u, a, 5, 16)), put(__shfl_xor_sync(~0u, a, 20, 8));
  put(__match_any_sync(~0u, a >> 29)), put(__reduce_add_sync(~0u, a)), put(__reduce_min_sync(~0u, int(a)));
  const unsigned members = __ballot_sync(~0u, b & 256);
  if (b & 256) put(__reduce_max_sync(members, a)), put(__ballot_sync(members, a & 512));
}

KERNEL(groups) {
  const cg::thread_block block = cg::this_thread_block();
  const auto warp = cg::tiled_partition<32>(block);
  const auto eight = cg::tiled_partition<8>(warp);
  put(eight.meta_group_rank()), put(eight.ballot(a & 64)), put(eight.shfl_down(a, 3));
  put(cg::reduce(warp, a, cg::plus<unsigned>())), put(cg::inclusive_scan(eight, a)), put(cg::exclusive_scan(warp, b));
  const auto part = cg::labeled_partition(warp, a >> 30);
  put(unsigned(part.size())), put(unsigned(part.thread_rank())), put(part.shfl(b, 0)), put(part.ballot(b & 64));
  put(cg::reduce(part, b, cg::greater<unsigned>()));
  put(cg::reduce(cg::tiled_partition<64>(block), a, cg::bit_xor<unsigned>()));
}

KERNEL(integers) {
  const int x = a, y = b;
  const float big = __uint_as_float((a & 0x81ffffff) | 0x4e000000);
  put(__ffs(a & 64) - 1 < 0), put(__popc(a) - 16 < 0), put(__clz(a >> (b >> 27) >> 1)), put(__brev(a));
  put(__hadd(x, y)), put(__rhadd(x, y)), put(__uhadd(a, b)), put(__urhadd(a, b)), put(__sad(x, y, 3)),
      put(__usad(a, b, 3));
  put(__mul24(x, y)), put(__umul24(a, b)), put(__mulhi(x, y)), put(__byte_perm(a, b, b >> 9));
  put(__funnelshift_l(a, b, b >> 26)), put(__funnelshift_lc(a, b, b >> 26)), put(__funnelshift_r(a, b, b >> 26));
  put(__funnelshift_rc(a, b, b >> 26)), put(__float2int_rn(big)), put(__float2uint_rz(big)),
      put(__saturatef(x * 1e-9f));
  put(__int2float_rd(x)), put(min(x, b)), put(max(size_t(a) << 8, size_t(b))), put(umin(x, y));
  put(__half2float(__float2half_rd(x * 1e-6f))), put(__half2int_rn(__float2half(x * 1e-7f)));
  put(__half2float(__int2half_rz(x >> 17))), put(__half2float(__hmax(__half(x * 1e-7f), __half(y * 1e-7f))));
}

KERNEL(packed) {
  put(__vadd4(a, b)), put(__vsubss2(a, b)), put(__vaddus4(a, b)), put(__vavgs4(a, b)), put(__vavgu2(a, b));
  put(__vabsdiffs4(a, b)), put(__vsadu4(a, b)), put(__vsads2(a, b)), put(__vcmplts4(a, b)), put(__vsetgeu2(a, b));
  put(__vnegss4(a)), put(__vabs2(a)), put(__vmins4(a, b)), put(__vhaddu4(a, b));
  put(__dp4a(int(a), int(b), 7)), put(__dp2a_hi(a, b, 7u));
}

KERNEL(rounding) {
  // The exponents cover overflow and subnormal results, but no NaN.
  const float x = __uint_as_float(a & 0xfeffffff), y = __uint_as_float(b & 0xfeffffff), z = x * 1.001f;
  const double p = __hiloint2double(a & 0xffefffff, b), q = __hiloint2double(b & 0xffefffff, a);
  put(__fadd_rd(x, y)), put(__fsub_ru(x, z)), put(__fsub_rd(x, x)), put(__fmul_rz(x, y)), put(__fmul_ru(x, y));
  put(__fdiv_rd(x, y)), put(__frcp_ru(x)), put(__fsqrt_rz(fabsf(x))), put(__fmaf_rd(x, y, z));
  put(__fadd_rn(__fmul_rn(x, 1.1f), -z)), put(__dadd_ru(p, q)), put(__dmul_rd(p, q)), put(__ddiv_rz(p, q));
  put(__dsqrt_ru(fabs(p)));
}

#define ADD_THREE(sum, x, y) asm("add.u32 %0, %0, %1;\n add.u32 %0, %0, %2;" : "+r"(sum) : "r"(x), "r"(y))

template <int Table>
__device__ unsigned logic(unsigned a, unsigned b, unsigned c) {
  asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(a) : "r"(a), "r"(b), "r"(c), "n"(Table));
  return a;
}

KERNEL(assembly) {
  __shared__ unsigned shared[kThreads];
  unsigned low, high, r = a;
  float f;
  asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(low) : "r"(a), "r"(b));
  asm volatile("madc.hi.cc.u32 %0, %1, %2, %1;" : "=r"(high) : "r"(a), "r"(b));
  asm volatile("addc.u32 %0, %0, 0;" : "+r"(r));
  put(low), put(high), put(r), put(logic<0x96>(a, b, r));
  asm("{ .reg .b32 t; mov.b32 t, %0; mov.b32 %0, %1; mov.b32 %1, t; }" : "+r"(low), "+r"(high));
  put(low), put(high);
  ADD_THREE(r, a++, b >> 3);
  put(r), put(a);
  asm("{ .reg .pred p; .reg .b32 n; and.b32 n, %1, 7; AGAIN: mad.lo.u32 %0, %0, 3, n; sub.s32 n, n, 1;"
      "setp.ge.s32 p, n, 0; @p bra AGAIN; }"
      : "+r"(r)
      : "r"(b >> 9));
  put(r);
  asm("shfl.sync.down.b32 %0, %1, 2, 0x1f, -1;" : "=r"(low) : "r"(a));
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(high));
  put(low), put(high);
  asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %3;" : "=r"(low) : "r"(a), "r"(b), "r"(5));
  asm("bfind.s32 %0, %1;" : "=r"(high) : "r"(int(a) >> (b >> 27)));
  put(low), put(high);
  asm("cvt.rm.f32.u32 %0, %1;" : "=f"(f) : "r"(a));
  asm("fma.rn.f32 %0, %0, 0f3F000000, %1;" : "+f"(f) : "f"(float(b >> 4)));
  asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(low) : "f"(f));
  put(f), put(low);
  const unsigned address = __cvta_generic_to_shared(shared);
  asm volatile("st.shared.u32 [%0], %1; bar.sync 0;" ::"r"(address + 4 * threadIdx.x), "r"(a) : "memory");
  asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(low), "=r"(high) : "r"(address + (b >> 26) * 8));
  put(low), put(high);
  unsigned* own = put.next++;
  asm volatile("{ .reg .pred p; setp.lt.u32 p, %1, %2; @p atom.global.add.u32 %1, [%3], 9; } mov.b32 %0, %1;"
               : "=r"(low), "+r"(a)
               : "r"(b), "l"(own)
               : "memory");
  put(low);
  int c[4] = {1, 2, 3, 4};
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%5,%4}, {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(r), "r"(b), "r"(high), "r"(~r));
  put(c[0]), put(c[1]), put(c[2]), put(c[3]);
}

KERNEL(matrices) {
  using namespace nvcuda;
  __shared__ __align__(32) __half in[2][256];
  __shared__ __align__(32) float out[4][256];
  for (int i = threadIdx.x; i < 256; i += kThreads)
    in[0][i] = float((a >> i % 19) & 7), in[1][i] = float((b >> i % 17) & 7);
  __syncthreads();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  const int warp = threadIdx.x / 32;
  wmma::fill_fragment(sum, float(warp));
  wmma::load_matrix_sync(left, in[warp % 2], 16);
  wmma::load_matrix_sync(right, in[warp / 2], 16);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(out[warp], sum, 16, wmma::mem_col_major);
  __syncthreads();
  for (int i = 0; i < 8; ++i) put(out[warp][threadIdx.x % 32 * 8 + i]);
}

KERNEL(library) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ unsigned most;
  __shared__ __half halves[2];
  if (threadIdx.x == 0) init(&barrier, kThreads), most = 0, halves[0] = halves[1] = 0.0f;
  __syncthreads();
  cuda::atomic_ref<unsigned, cuda::thread_scope_block>(most).fetch_max(a);
  atomicAdd(&halves[b >> 31], __half(1.0f));
  barrier.arrive_and_wait();
  put(most), put(float(halves[0])), put(float(halves[1]));
}

KERNEL(textures, cudaTextureObject_t wrapped, cudaTextureObject_t bordered, cudaTextureObject_t bytes,
       cudaSurfaceObject_t surface) {
  const float x = int(a >> 25) / 32.0f - 1.5f, y = int(b >> 25) / 32.0f - 1.5f;
  put(tex2D<float>(wrapped, x, y)), put(tex2D<float>(bordered, x * 4, y * 4));
  put(tex1Dfetch<uchar4>(bytes, int(a >> 25) - 8));
  put(surf2Dread<float>(surface, (a >> 28) * 4, b >> 28, cudaBoundaryModeZero));
}

template <class... Extra>
void digest(const char* name, void (*kernel)(unsigned*, Extra...), Extra... extra) {
  std::vector<unsigned> words(kThreads * kSlots);
  unsigned* out = nullptr;
  cudaMalloc(&out, words.size() * 4);
  cudaMemset(out, 0, words.size() * 4);
  kernel<<<1, kThreads>>>(out, extra...);
  const cudaError_t status = cudaMemcpy(words.data(), out, words.size() * 4, cudaMemcpyDeviceToHost);
  std::printf("%s:%s", name, status == cudaSuccess ? "" : cudaGetErrorString(status));
  for (int slot = 0; slot < kSlots; ++slot) {
    unsigned hash = 0;
    for (int thread = 0; thread < kThreads; ++thread)
      hash = (hash ^ hash >> 13) * 16777619 + words[thread * kSlots + slot];
    if (hash != 0) std::printf(" %d=%08x", slot, hash);
  }
  std::printf("\n");
}

void digestTextures() {
  float texels[64];
  for (int i = 0; i < 64; ++i) texels[i] = i * 37 % 64;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc array = {cudaResourceTypeArray}, linear = {cudaResourceTypeLinear};
  cudaMallocArray(&array.res.array.array, &format, 8, 8, cudaArraySurfaceLoadStore);
  cudaMemcpy2DToArray(array.res.array.array, 0, 0, texels, 32, 32, 8, cudaMemcpyHostToDevice);
  cudaMalloc(&linear.res.linear.devPtr, sizeof texels);
  cudaMemcpy(linear.res.linear.devPtr, texels, sizeof texels, cudaMemcpyHostToDevice);
  linear.res.linear.desc = cudaCreateChannelDesc<uchar4>();
  linear.res.linear.sizeInBytes = sizeof texels;
  cudaTextureDesc wrap = {{cudaAddressModeWrap, cudaAddressModeMirror}, cudaFilterModeLinear};
  wrap.normalizedCoords = 1;
  const cudaTextureDesc border = {{cudaAddressModeBorder, cudaAddressModeClamp}}, plain = {};
  cudaTextureObject_t wrapped = 0, bordered = 0, bytes = 0;
  cudaSurfaceObject_t surface = 0;
  cudaCreateTextureObject(&wrapped, &array, &wrap, nullptr);
  cudaCreateTextureObject(&bordered, &array, &border, nullptr);
  cudaCreateTextureObject(&bytes, &linear, &plain, nullptr);
  cudaCreateSurfaceObject(&surface, &array);
  digest("textures", textures, wrapped, bordered, bytes, surface);
}

int main() {
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  std::printf("warp size: %d\n", device.warpSize);
  digest("warps", warps);
  digest("groups", groups);
  digest("integers", integers);
  digest("packed", packed);
  digest("rounding", rounding);
  digest("assembly", assembly);
  digest("matrices", matrices);
  digest("library", library);
  digestTextures();
}
