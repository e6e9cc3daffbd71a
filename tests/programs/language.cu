// What CUDA C++ lets a kernel do.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "cases.h"

namespace cg = cooperative_groups;

__host__ __device__ __noinline__ int ackermann(int m, int n) {
  return m == 0 ? n + 1 : n == 0 ? ackermann(m - 1, 1) : ackermann(m - 1, ackermann(m, n - 1));
}

// Each level keeps an array whose address the next level uses.
__host__ __device__ __noinline__ int sumDown(const int* above, int depth) {
  const int here[3] = {above[depth % 3] + 1, above[0] * 2, depth};
  return depth == 0 ? here[0] : sumDown(here, depth - 1) + here[depth % 3];
}

__global__ void recurse(int* out) {
  const int i = threadIdx.x, top[3] = {i, 1, 2};
  out[i] = 1000 * ackermann(i % 3, i % 4) + sumDown(top, i % 6);
}

CASE(recursion) {
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  int* out = managed<int>(70);
  recurse<<<1, 70>>>(out);
  finish();
  for (int i = 0; i < 70; ++i) {
    const int top[3] = {i, 1, 2};
    EXPECT_EQ(out[i], 1000 * ackermann(i % 3, i % 4) + sumDown(top, i % 6));
  }
}

struct Shape {
  int size;
  __device__ explicit Shape(int size) : size(size) {}
  __device__ virtual int area() const { return size; }
};
struct Square : Shape {
  using Shape::Shape;
  __device__ int area() const override { return size * size; }
};
struct Cube : Shape {
  using Shape::Shape;
  __device__ int area() const override { return 6 * size * size; }
};

__global__ void construct(Shape* shapes) {
  const int i = threadIdx.x;
  if (i % 3 == 0) new (shapes + i) Shape(i);
  if (i % 3 == 1) new (shapes + i) Square(i);
  if (i % 3 == 2) new (shapes + i) Cube(i);
}
__global__ void measure(const Shape* shapes, int* out) { out[threadIdx.x] = shapes[threadIdx.x].area(); }

CASE(virtual_calls_across_kernels) {
  Shape* shapes = managed<Shape>(50);
  int* out = managed<int>(50);
  construct<<<1, 50>>>(shapes);
  measure<<<1, 50>>>(shapes, out);
  finish();
  for (int i = 0; i < 50; ++i) EXPECT_EQ(out[i], i % 3 == 0 ? i : i % 3 == 1 ? i * i : 6 * i * i);
}

using Unary = int (*)(int);
__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ Unary operations[] = {twice, negated};
__global__ void apply(Unary chosen, int* out) { out[threadIdx.x] = chosen(operations[threadIdx.x % 2](threadIdx.x)); }

CASE(function_pointer_through_the_host) {
  Unary pointers[2];
  CHECK(cudaMemcpyFromSymbol(pointers, operations, sizeof pointers));
  int* out = managed<int>(40);
  apply<<<1, 40>>>(pointers[1], out);
  finish();
  for (int i = 0; i < 40; ++i) EXPECT_EQ(out[i], i % 2 ? i : -2 * i);
}

__constant__ int weights[4];
__device__ int counter = 5;
__device__ int* counterAddress = &counter;
__managed__ int shared = 7;
__global__ void useVariables() { atomicAdd(counterAddress, weights[threadIdx.x % 4] * shared); }
__global__ void publish() { shared = counter; }

CASE(module_variables) {
  const int values[4] = {1, 2, 3, 4};
  CHECK(cudaMemcpyToSymbol(weights, values, sizeof values));
  shared += 3;
  useVariables<<<3, 8>>>();
  publish<<<1, 1>>>();
  finish();
  EXPECT_EQ(shared, 5 + 3 * 2 * 10 * 10);
}

__global__ void countUnderLock(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  __threadfence();
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

CASE(spin_lock_in_a_warp) {
  int* memory = managed<int>(2);
  countUnderLock<<<3, 48>>>(memory, memory + 1);
  finish();
  EXPECT_EQ(memory[1], 3 * 48);
}

// The last thread goes first, so every thread waits for one that a scheduler would run after it.
__global__ void relay(int* order) {
  __shared__ volatile int turn;
  if (threadIdx.x == 0) turn = blockDim.x - 1;
  __syncthreads();
  while (turn != threadIdx.x) continue;
  order[threadIdx.x + 1] = atomicAdd(order, 1);
  __threadfence();
  turn = threadIdx.x - 1;
}

CASE(threads_wait_for_later_threads) {
  int* order = managed<int>(71);
  relay<<<1, 70>>>(order);
  finish();
  for (int i = 0; i < 70; ++i) EXPECT_EQ(order[i + 1], 69 - i);
}

// Unlike __syncthreads, this form lets the threads of one warp arrive from different places.
__device__ void unalignedBarrier() { asm volatile("barrier.sync 0;" ::: "memory"); }

__global__ void meetFromBranches(int* out, int writers) {
  __shared__ int board[96];
  const int i = threadIdx.x;
  if (i >= 96 - writers) {
    for (int slot = 95 - i; slot < 96; slot += writers) board[slot] = slot * slot;
    unalignedBarrier();
    out[i] = -board[i];
  } else {
    unalignedBarrier();
    out[i] = board[95 - i];
  }
}

CASE(divergent_barriers) {
  int* out = managed<int>(96);
  for (int writers : {32, 64, 5, 45}) {
    meetFromBranches<<<1, 96>>>(out, writers);
    finish();
    for (int i = 0; i < 96; ++i) EXPECT_EQ(out[i], i >= 96 - writers ? -i * i : (95 - i) * (95 - i));
  }
}

__global__ void reverseAfterExits(int* out, int count) {
  extern __shared__ int slots[];
  const int i = threadIdx.x;
  if (i >= count) return;
  slots[i * 200] = i;
  const int odd = __syncthreads_count(i % 2);
  out[i] = slots[(count - 1 - i) * 200] + 1000 * odd;
}

CASE(early_exit_and_large_dynamic_shared_memory) {
  int* out = managed<int>(100);
  CHECK(cudaFuncSetAttribute(reverseAfterExits, cudaFuncAttributeMaxDynamicSharedMemorySize, 80000));
  reverseAfterExits<<<2, 256, 80000>>>(out, 100);
  finish();
  for (int i = 0; i < 100; ++i) EXPECT_EQ(out[i], 99 - i + 50000);
}

__global__ void partialMasks(uint4* out) {
  const unsigned lane = threadIdx.x % 32, group = __match_any_sync(~0u, lane % 3);
  uint4& result = out[threadIdx.x];
  result.x = group;
  if (lane % 3 == 0) {
    result.y = __shfl_sync(group, threadIdx.x, 30);
    result.z = __ballot_sync(group, lane % 2);
  } else {
    result.y = __reduce_add_sync(group, lane);
    result.z = __all_sync(group, lane % 3 == 1);
  }
  result.w = __shfl_up_sync(~0u, lane, 3, 8);
}

CASE(warp_functions_with_partial_masks) {
  uint4* out = managed<uint4>(64);
  partialMasks<<<1, 64>>>(out);
  finish();
  for (unsigned i = 0; i < 64; ++i) {
    const unsigned lane = i % 32, group = 0x49249249u << lane % 3;
    EXPECT_EQ(out[i].x, group);
    EXPECT_EQ(out[i].y, lane % 3 == 0 ? i - lane + 30 : lane % 3 == 1 ? 176 : 155);
    EXPECT_EQ(out[i].z, lane % 3 == 0 ? group & 0xaaaaaaaa : lane % 3 == 1);
    EXPECT_EQ(out[i].w, lane % 8 < 3 ? lane : lane - 3);
  }
}

__global__ void useGroups(int* sums, int* kept) {
  const cg::thread_block block = cg::this_thread_block();
  const int i = block.thread_rank();
  sums[i] = cg::reduce(cg::tiled_partition<8>(block), i, cg::plus<int>());
  if (i % 5 != 0) return;
  const cg::coalesced_group active = cg::coalesced_threads();
  const int first = active.shfl(active.thread_rank() == 0 ? atomicAdd(kept, active.size()) : 0, 0);
  kept[1 + first + active.thread_rank()] = i;
}

CASE(cooperative_groups) {
  int *sums = managed<int>(96), *kept = managed<int>(21);
  useGroups<<<1, dim3(16, 3, 2)>>>(sums, kept);
  finish();
  for (int i = 0; i < 96; ++i) EXPECT_EQ(sums[i], i / 8 * 64 + 28);
  EXPECT_EQ(kept[0], 20);
  std::sort(kept + 1, kept + 21);
  for (int i = 0; i < 20; ++i) EXPECT_EQ(kept[1 + i], 5 * i);
}

__global__ void rotateGrid(int* values) {
  const cg::grid_group grid = cg::this_grid();
  for (int step = 0; step < 3; ++step) {
    const int next = values[(grid.thread_rank() + blockDim.x) % grid.size()];
    grid.sync();
    values[grid.thread_rank()] = next + 1;
    grid.sync();
  }
}

CASE(grid_synchronization) {
  int processors = 0, each = 0;
  CHECK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, rotateGrid, 64, 0));
  const int blocks = std::min(processors * each, 7), count = 64 * blocks;
  int* values = managed<int>(count);
  for (int i = 0; i < count; ++i) values[i] = 10 * i;
  void* arguments[] = {&values};
  CHECK(cudaLaunchCooperativeKernel(rotateGrid, blocks, 64, arguments));
  finish();
  for (int i = 0; i < count; ++i) EXPECT_EQ(values[i], 10 * ((i + 3 * 64) % count) + 3);
}

template <class T>
__global__ void tensorProduct(const T* a, const T* b, float* c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, T, row_major> left;
  fragment<matrix_b, 16, 16, 16, T, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  load_matrix_sync(sum, c, 16, mem_row_major);
  mma_sync(sum, left, right, sum);
  for (float& element : sum.x) element *= 2;
  store_matrix_sync(c, sum, 16, mem_row_major);
}

// Small whole numbers make every product and sum exact.
template <class T>
void checkTensorProduct() {
  T *a = managed<T>(256), *b = managed<T>(256);
  float* c = managed<float>(256);
  for (int i = 0; i < 256; ++i) {
    a[i] = float(i * 7 % 11 - 5);
    b[i] = float(i * 5 % 13 - 6);
    c[i] = i;
  }
  tensorProduct<<<1, 32>>>(a, b, c);
  finish();
  for (int i = 0; i < 256; ++i) {
    float sum = i;
    for (int k = 0; k < 16; ++k) sum += float(a[i / 16 * 16 + k]) * float(b[i % 16 * 16 + k]);
    EXPECT_EQ(c[i], 2 * sum);
  }
}

CASE(wmma) {
  checkTensorProduct<__half>();
  checkTensorProduct<__nv_bfloat16>();
}

constexpr int kFunctions = 14;

template <class T>
__host__ __device__ T evaluate(int function, T x) {
  switch (function) {
    case 0: return std::sin(x);
    case 1: return std::cos(x * T(1 << 30));  // Needs the slow argument reduction, with its table and local array.
    case 2: return std::tan(x);
    case 3: return std::exp(x);
    case 4: return std::log(x);
    case 5: return std::pow(x, T(2.5));
    case 6: return std::sqrt(x);
    case 7: return std::cbrt(x);
    case 8: return std::atan2(x, T(-1.5));
    case 9: return std::tanh(x);
    case 10: return std::erf(x);
    case 11: return std::tgamma(x);
    case 12: return std::fmod(x * 1024, T(0.375));
    default: return 1 / x;
  }
}

template <class T>
__global__ void evaluateAll(const T* x, T* out) {
  out[threadIdx.x] = evaluate(threadIdx.x % kFunctions, x[threadIdx.x]);
}

template <class T>
void checkMathematics(double tolerance) {
  constexpr int kCount = 20 * kFunctions;
  T *x = managed<T>(kCount), *out = managed<T>(kCount);
  for (int i = 0; i < kCount; ++i) x[i] = T(0.013) + T(0.037) * i;
  evaluateAll<<<1, kCount>>>(x, out);
  finish();
  for (int i = 0; i < kCount; ++i) {
    const double expected = evaluate<double>(i % kFunctions, x[i]);
    EXPECT_NEAR(out[i], expected, tolerance * std::abs(expected));
  }
}

CASE(mathematics_in_float) { checkMathematics<float>(0x1p-20); }
CASE(mathematics_in_double) { checkMathematics<double>(0x1p-48); }

template <class T>
struct Division {
  T dividend, divisor, quotient, root;
};

template <class T>
__global__ void divideAndTakeRoot(Division<T>* divisions) {
  Division<T>& own = divisions[blockIdx.x * blockDim.x + threadIdx.x];
  own.quotient = own.dividend / own.divisor;
  own.root = sqrt(own.dividend);
}

// A third of the dividends have a quotient, and a third a root, that is almost halfway between two numbers.
template <class T>
void checkRoundingOfDivisions() {
  constexpr int kBlocks = 12, kThreads = 256, kDigits = std::numeric_limits<T>::digits;
  std::mt19937_64 random(1);
  const auto number = [&](int exponents) {
    const uint64_t digits = random() >> (64 - kDigits) | uint64_t{1} << (kDigits - 1);
    return std::ldexp(T(digits), int(random() % (2 * exponents)) - exponents - kDigits);
  };
  Division<T>* divisions = managed<Division<T>>(kBlocks * kThreads);
  for (int i = 0; i < kBlocks * kThreads; ++i) {
    const T divisor = number(std::numeric_limits<T>::max_exponent), near = number(20);
    const long double halfway = (static_cast<long double>(near) + std::nextafter(near, T(0))) / 2;
    const T dividends[] = {T(halfway * divisor), T(halfway * halfway), number(std::numeric_limits<T>::max_exponent)};
    divisions[i] = {dividends[i % 3], i % 2 == 0 ? divisor : -divisor};
  }
  divideAndTakeRoot<<<kBlocks, kThreads>>>(divisions);
  finish();
  for (int i = 0; i < kBlocks * kThreads; ++i) {
    EXPECT_EQ(divisions[i].quotient, divisions[i].dividend / divisions[i].divisor);
    EXPECT_EQ(divisions[i].root, std::sqrt(divisions[i].dividend));
  }
}

constexpr int kTerms = 40;

__host__ __device__ float chainOfProducts(const float* terms) {
  float sum = 0, series = 1;
#pragma unroll 4
  for (int i = 0; i < kTerms; i += 2) {
    sum = fmaf(terms[i], terms[i + 1], sum);
    series = fmaf(series, terms[i], terms[i + 1]);
  }
  return fmaf(series, 0.25F, sum);
}

__global__ void chainProducts(const float* terms, float* results) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  results[i] = chainOfProducts(terms + i * kTerms);
}

// Each thread's terms have a size of their own, and many are zero, so that a subnormal may come early and must last.
CASE(subnormals_in_chains_of_products) {
  constexpr int kBlocks = 4, kThreads = 128;
  float *terms = managed<float>(kBlocks * kThreads * kTerms), *results = managed<float>(kBlocks * kThreads);
  std::mt19937 random(1);
  for (int i = 0; i < kBlocks * kThreads * kTerms; ++i) {
    const int exponent = i % 2 == 0 ? -(i / kTerms % 160) : -int(random() % 80);
    terms[i] = random() % 4 != 0 ? 0 : std::ldexp(float(int(random())), exponent - 31);
  }
  chainProducts<<<kBlocks, kThreads>>>(terms, results);
  finish();
  for (int i = 0; i < kBlocks * kThreads; ++i) EXPECT_EQ(results[i], chainOfProducts(terms + i * kTerms));
}

__global__ void countBlock(int* counts, int skipped) {
  if (threadIdx.x == skipped || blockIdx.x % 5 == 2) return;
  atomicAdd(counts + blockIdx.y * gridDim.x + blockIdx.x, 1);
}

// A device may run several such blocks as one. The width of the grid is a prime.
CASE(short_threads_in_a_large_grid) {
  const dim3 grid(1021, 3);
  int* counts = managed<int>(grid.x * grid.y + 1);
  countBlock<<<grid, 50>>>(counts, 7);
  finish();
  for (unsigned i = 0; i < grid.x * grid.y; ++i) EXPECT_EQ(counts[i], i % grid.x % 5 == 2 ? 0 : 49);
  EXPECT_EQ(counts[grid.x * grid.y], 0);
}

CASE(rounding_of_divisions) {
  checkRoundingOfDivisions<float>();
  checkRoundingOfDivisions<double>();
}

struct Totals {
  unsigned long long wide;
  double real;
  float single;
  int lowest, highest;
  unsigned wrapped, bits;
  __half2 pair;
};

__global__ void accumulate(Totals* totals) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&totals->wide, 1ull << 31);
  atomicAdd(&totals->real, 0.25);
  atomicAdd(&totals->single, 0.5f);
  atomicMin(&totals->lowest, 17 - i);
  atomicMax(&totals->highest, i * 7 % 1000);
  atomicInc(&totals->wrapped, 299);
  atomicXor(&totals->bits, 1u << i % 32);
  atomicAdd(&totals->pair, __floats2half2_rn(1, -2));
}

CASE(atomics) {
  Totals* totals = managed<Totals>(1);
  accumulate<<<10, 100>>>(totals);
  finish();
  EXPECT_EQ(totals->wide, 1000ull << 31);
  EXPECT_EQ(totals->real, 250);
  EXPECT_EQ(totals->single, 500);
  EXPECT_EQ(totals->lowest, 17 - 999);
  EXPECT_EQ(totals->highest, 999);
  EXPECT_EQ(totals->wrapped, 100);
  EXPECT_EQ(totals->bits, 0xffffff00);
  EXPECT_EQ(float(totals->pair.x), 1000);
  EXPECT_EQ(float(totals->pair.y), -2000);
}

struct Record {
  char tag;
  double scale;
  short table[37];
};

__host__ __device__ __noinline__ void addTo(int* anywhere, int value) { *anywhere += value; }

__global__ void mixSpaces(Record record, int* out) {
  __shared__ int near[40];
  const int i = threadIdx.x;
  int own[5] = {1, 2, 3, 4, 5};
  near[i] = 100;
  out[i] = 1000;
  int* const places[] = {own + i % 5, near + i, out + i};
  addTo(places[i % 3], record.table[i % 37] * record.scale + record.tag);
  out[i] += own[i % 5] + near[i];
}

CASE(generic_pointers_and_structure_arguments) {
  Record record = {3, 2.0, {}};
  for (int i = 0; i < 37; ++i) record.table[i] = -i;
  int* out = managed<int>(40);
  mixSpaces<<<1, 40>>>(record, out);
  finish();
  for (int i = 0; i < 40; ++i) EXPECT_EQ(out[i], 1100 + i % 5 + 1 - 2 * (i % 37) + 3);
}

__global__ void print(long long wide) {
  if (threadIdx.x % 32 != 1) return;
  printf("%d: %s %c %5.2f %lld %#x %%\n", threadIdx.x, threadIdx.x > 1 ? "late" : "early", 'z', 2.5f, wide, 255u);
}

CASE(printf) {
  print<<<1, 64>>>(-(1ll << 40));
  finish();
}

__global__ void rebuildPointer(int* values, int width) {
  __shared__ int doubled[64];
  __shared__ unsigned char message[8];
  doubled[threadIdx.x] = 2 * threadIdx.x;
  if (threadIdx.x < 8) message[threadIdx.x] = reinterpret_cast<uintptr_t>(doubled) >> 8 * threadIdx.x;
  __syncthreads();
  uintptr_t bits = 0;
#pragma unroll 1
  for (int i = width - 1; i >= 0; --i) bits = bits << 8 | message[i];
  values[threadIdx.x] = reinterpret_cast<const int*>(bits)[63 - threadIdx.x];
}

CASE(pointer_rebuilt_from_bytes) {
  int* values = managed<int>(64);
  rebuildPointer<<<1, 64>>>(values, 8);
  finish();
  for (int i = 0; i < 64; ++i) EXPECT_EQ(values[i], 126 - 2 * i);
}

int main(int count, char** words) { return runCase(count, words); }
