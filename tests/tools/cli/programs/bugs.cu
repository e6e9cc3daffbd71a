// Planted bugs, and correct programs that look like them. A comment of "CASE: KIND", on a line or on its own above one,
// marks a line that a finding of that kind must name. "CASE: ROLE" marks one of its other places. A case with no mark
// must raise nothing.
#include <cooperative_groups.h>

#include "../../../programs/cases.h"

template <class T = int>
T* unwritten(size_t count) {
  T* memory = nullptr;
  CHECK(cudaMalloc(&memory, count * sizeof(T)));
  return memory;
}

template <class T = int>
T* zeroed(size_t count) {
  T* memory = unwritten<T>(count);
  CHECK(cudaMemset(memory, 0, count * sizeof(T)));
  CHECK(cudaDeviceSynchronize());
  return memory;
}

// Memory

template <class T>
__global__ void poke(T* out, long long at) {
  // one_past_the_end, one_byte_past, before_the_start, in_a_later_warp, far_away, null, host_pointer: out-of-bounds
  // after_free, after_free_in_stream: use-after-free
  // past_pool_memory, past_a_variable: out-of-bounds
  // misaligned: misaligned
  // unordered_streams, unordered_copy: race-between-streams
  out[at + blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x + 1;
}

CASE(one_past_the_end) { poke<<<1, 1>>>(unwritten(250), 250); }   // one_past_the_end: allocated
CASE(one_byte_past) { poke<<<1, 32>>>(unwritten<char>(31), 0); }  // one_byte_past: launched
CASE(before_the_start) { poke<<<1, 32>>>(unwritten(250), -1); }
CASE(in_a_later_warp) { poke<<<40, 256>>>(unwritten(40 * 256 - 1), 0); }
CASE(far_away) { poke<<<1, 32>>>(unwritten(250), 1 << 28); }
CASE(null) { poke<<<1, 32>>>(static_cast<int*>(nullptr), 0); }
CASE(host_pointer) { poke<<<1, 32>>>(new int[32], 0); }
CASE(misaligned) { poke<<<1, 1>>>(reinterpret_cast<int*>(unwritten<char>(8) + 1), 0); }

CASE(after_free) {
  int* memory = unwritten(32);
  cudaFree(memory);  // after_free: freed
  unwritten(32);
  poke<<<1, 32>>>(memory, 0);
}

int* fromPool(size_t count) {
  int* memory = nullptr;
  CHECK(cudaMallocAsync(&memory, count * sizeof(int), 0));
  return memory;
}

CASE(past_pool_memory) { poke<<<1, 32>>>(fromPool(31), 0); }

CASE(after_free_in_stream) {
  int* memory = fromPool(32);
  cudaFreeAsync(memory, 0);
  poke<<<1, 32>>>(memory, 0);
}

CASE(before_free_in_stream) {
  for (int count = 32; count < 232; ++count) {
    int* memory = fromPool(count);
    poke<<<1, 32>>>(memory, count - 32);
    cudaFreeAsync(memory, 0);
  }
}

__device__ int table[10];

CASE(past_a_variable) {
  int* address = nullptr;
  cudaGetSymbolAddress(reinterpret_cast<void**>(&address), table);
  poke<<<1, 11>>>(address, 0);
}

__global__ void gather(const int* in, int* out, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  // overwritten_while_read: race-between-streams
  out[i] = in[i * 2654435761U % count];  // scattered: out-of-bounds
}

CASE(scattered) { gather<<<64, 256>>>(zeroed(4000), unwritten(64 * 256), 4001); }
CASE(scattered_inside) { gather<<<64, 256>>>(zeroed(4001), unwritten(64 * 256), 4001); }

__global__ void useShared(int* out, int at) {
  __shared__ int first[64], second[64];
  first[threadIdx.x] = 0;
  second[threadIdx.x] = 2;
  __syncthreads();
  first[threadIdx.x + at] = 1;  // past_shared, into_the_next_variable: out-of-bounds
  __syncthreads();
  out[threadIdx.x] = first[63] + second[63 - threadIdx.x];
}

CASE(past_shared) { useShared<<<1, 64>>>(unwritten(64), 1000); }
CASE(into_the_next_variable) { useShared<<<1, 64>>>(unwritten(64), 1); }

__global__ void useDynamic(int* out) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x] = 1;  // past_dynamic_shared: out-of-bounds
  __syncthreads();
  out[threadIdx.x] = dynamic[0];
}

CASE(past_dynamic_shared) { useDynamic<<<1, 64, 64>>>(unwritten(64)); }

__global__ void useLocal(int* out, int count) {
  volatile int own[8];
  for (int i = 0; i < count; ++i) own[i] = i;  // past_the_frame: out-of-bounds
  *out = own[count / 2];
}

CASE(past_the_frame) { useLocal<<<1, 1>>>(unwritten(1), 9); }
CASE(inside_the_frame) { useLocal<<<1, 32>>>(unwritten(1), 8); }

CASE(double_free) {
  int* memory = unwritten(32);
  cudaFree(memory);
  cudaFree(memory);  // double_free: bad-free
}

CASE(free_of_a_part) { cudaFree(unwritten(32) + 1); }  // free_of_a_part: bad-free

CASE(copy_too_long) {
  int values[33] = {};
  cudaMemcpy(unwritten(32), values, sizeof values, cudaMemcpyHostToDevice);  // copy_too_long: bad-transfer
}

CASE(host_writes) {
  volatile int* memory = unwritten(32);
  memory[1] = 1;  // host_writes: host-access
}

CASE(host_reads_a_result) {
  int* memory = unwritten(32);
  poke<<<1, 32>>>(memory, 0);
  finish();
  const int result = memory[0];  // host_reads_a_result: host-access
  EXPECT_EQ(result, 1);
}

// Races

template <class T>
__global__ void exchange(int* out, int distance, int meeting) {
  __shared__ T slots[256];
  slots[threadIdx.x] = threadIdx.x;  // no_barrier, bytes_with_no_barrier: other
  if (meeting == 1) __syncwarp();
  if (meeting == 2) __syncthreads();
  // no_barrier, warp_barrier_only, bytes_with_no_barrier: race-in-block
  // no_warp_barrier, halves_with_no_warp_barrier: race-in-warp
  out[threadIdx.x] = slots[threadIdx.x >= distance ? threadIdx.x - distance : threadIdx.x];
}

CASE(no_barrier) { exchange<int><<<1, 256>>>(unwritten(256), 32, 0); }
CASE(warp_barrier_only) { exchange<int><<<1, 256>>>(unwritten(256), 32, 1); }
CASE(bytes_with_no_barrier) { exchange<char><<<1, 256>>>(unwritten(256), 32, 0); }
CASE(no_warp_barrier) { exchange<int><<<1, 32>>>(unwritten(32), 1, 0); }
CASE(halves_with_no_warp_barrier) { exchange<short><<<1, 32>>>(unwritten(32), 1, 0); }
CASE(warp_barrier) { exchange<int><<<1, 32>>>(unwritten(32), 1, 1); }
CASE(own_bytes) { exchange<char><<<1, 256>>>(unwritten(256), 0, 0); }
CASE(barrier) { exchange<char><<<1, 256>>>(unwritten(256), 33, 2); }

__device__ int sumOfBlock(int value) {
  __shared__ int sums[32];
  value = __reduce_add_sync(~0U, value);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;  // two_reductions: other
  __syncthreads();
  if (threadIdx.x == 0) sums[0] += sums[1];
  __syncthreads();
  return sums[0];  // two_reductions: race-in-block
}

__global__ void sumTwice(int* out) { out[threadIdx.x] = sumOfBlock(sumOfBlock(1)); }

CASE(two_reductions) { sumTwice<<<1, 64>>>(unwritten(64)); }

__global__ void reuseGlobal(int* slots, bool meetsAgain) {
  int* own = slots + 64 * blockIdx.x;
  own[threadIdx.x] = 1;
  __syncthreads();
  own[128 + threadIdx.x] = own[threadIdx.x ^ 32];
  __syncthreads();
  const int again = own[threadIdx.x ^ 32];  // global_read_twice: other
  if (meetsAgain) __syncthreads();
  own[threadIdx.x] = again + 1;  // global_read_twice: race-in-block
}

CASE(global_read_twice) { reuseGlobal<<<2, 64>>>(unwritten(256), false); }
CASE(global_between_barriers) { reuseGlobal<<<2, 64>>>(unwritten(256), true); }

__global__ void count(int* total, int how) {
  if (threadIdx.x != 0) return;
  if (how == 0) *total += 1;  // plain_count: race-between-blocks
  if (how == 1) atomicAdd(total, 1);
  if (how == 2) *total = 7;
  if (how != 3) return;
  for (int old = *total, seen; (seen = atomicCAS(total, old, old + 1)) != old;) old = seen;
}

CASE(plain_count) { count<<<20, 32>>>(zeroed(1), 0); }
CASE(atomic_count) { count<<<20, 32>>>(zeroed(1), 1); }
CASE(one_flag_for_all) { count<<<2000, 32>>>(zeroed(1), 2); }
CASE(count_by_exchange) { count<<<20, 32>>>(zeroed(1), 3); }

__global__ void lastBlockSums(int* parts, unsigned* done, int* total, bool fences) {
  if (threadIdx.x != 0) return;
  parts[blockIdx.x] = blockIdx.x;
  if (fences) __threadfence();
  if (atomicAdd(done, 1) != gridDim.x - 1) return;
  for (unsigned i = 0; i < gridDim.x; ++i) *total += parts[i];  // no_fence: race-between-blocks
}

CASE(no_fence) { lastBlockSums<<<16, 32>>>(unwritten(16), zeroed<unsigned>(1), zeroed(1), false); }
CASE(fence) { lastBlockSums<<<16, 32>>>(unwritten(16), zeroed<unsigned>(1), zeroed(1), true); }

__global__ void underLock(int* lock, int* total) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *total += 1;
  __threadfence();
  atomicExch(lock, 0);
}

CASE(lock) { underLock<<<4, 40>>>(zeroed(1), zeroed(1)); }

__global__ void passOn(int* slots, bool meets) {
  slots[blockIdx.x * 64 + threadIdx.x] = 1;
  meets ? cooperative_groups::this_grid().sync() : __syncthreads();
  const int other = slots[(1 - blockIdx.x) * 64 + threadIdx.x];  // no_grid_barrier: race-between-blocks
  slots[128 + blockIdx.x * 64 + threadIdx.x] = other;
}

void launchPassOn(bool meets) {
  int* slots = zeroed(256);
  void* arguments[] = {&slots, &meets};
  CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(passOn), 2, 64, arguments));
}

CASE(no_grid_barrier) { launchPassOn(false); }
CASE(grid_barrier) { launchPassOn(true); }

__global__ void produceAndConsume(int* out, bool waitsForConsumer) {
  __shared__ int slots[32];
  for (int round = 0; round < 3; ++round) {
    if (threadIdx.x < 32) {
      slots[threadIdx.x] = round;  // named_barrier_missing: race-in-block
      asm volatile("bar.sync 1, 64;" ::: "memory");
      if (waitsForConsumer) asm volatile("bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[threadIdx.x] = slots[63 - threadIdx.x];
      if (waitsForConsumer) asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

CASE(named_barrier_missing) { produceAndConsume<<<1, 64>>>(unwritten(64), false); }
CASE(named_barriers) { produceAndConsume<<<1, 64>>>(unwritten(64), true); }

/// Rows past the last are clamped to it, so several lanes store each of its values.
__global__ void loadClampedRows(int* out, unsigned lastRow, bool differs) {
  __shared__ int tile[4][8];
  const unsigned row = min(threadIdx.x / 8, lastRow), column = threadIdx.x % 8;
  tile[row][column] = differs ? threadIdx.x : 100 + column;  // clamped_rows_differ: race-in-warp
  __syncthreads();
  out[threadIdx.x] = tile[0][column];
}

CASE(clamped_rows_agree) { loadClampedRows<<<1, 32>>>(unwritten(32), 1, false); }
CASE(clamped_rows_differ) { loadClampedRows<<<1, 32>>>(unwritten(32), 1, true); }

/// Calls `between` after a kernel in one stream, and before one in another that writes the same memory.
template <class Between>
void inTwoStreams(Between between) {
  int* memory = unwritten(64);
  const cudaStream_t first = newStream(), second = newStream();
  poke<<<1, 64, 0, first>>>(memory, 0);
  between(first, second);
  poke<<<1, 32, 0, second>>>(memory, 1);
}

CASE(unordered_streams) {
  inTwoStreams([](cudaStream_t, cudaStream_t) {});
}

CASE(streams_and_a_wait) {
  inTwoStreams([](cudaStream_t first, cudaStream_t) { CHECK(cudaStreamSynchronize(first)); });
}

CASE(streams_and_an_event) {
  inTwoStreams([](cudaStream_t first, cudaStream_t second) {
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event, first));
    CHECK(cudaStreamWaitEvent(second, event));
  });
}

CASE(unordered_copy) {
  int *memory = zeroed(64), *host = nullptr;
  CHECK(cudaMallocHost(&host, 256));
  const cudaStream_t first = newStream(), second = newStream();
  poke<<<1, 64, 0, first>>>(memory, 0);
  cudaMemcpyAsync(host, memory, 256, cudaMemcpyDeviceToHost, second);
}

// So long a launch remembers only a sample of its reads.
CASE(overwritten_while_read) {
  int *in = zeroed(1 << 20), *out = unwritten(1 << 20);
  const cudaStream_t first = newStream(), second = newStream();
  gather<<<4096, 256, 0, first>>>(in, out, 1 << 20);
  cudaMemsetAsync(in + 500000, 1, 16384, second);
}

// Unwritten memory

template <class T>
__global__ void copyEach(const T* in, T* out) {
  out[threadIdx.x] = in[threadIdx.x];  // never_written, last_never_written, unwritten_through_a_copy: unwritten
}

CASE(never_written) { copyEach<<<1, 64>>>(unwritten(64), unwritten(64)); }

CASE(last_never_written) {
  int* memory = unwritten(64);
  poke<<<1, 63>>>(memory, 0);
  copyEach<<<1, 64>>>(memory, unwritten(64));
}

CASE(unwritten_through_a_copy) {
  int* memory = zeroed(64);
  cudaMemcpy(memory, unwritten(64), 4, cudaMemcpyDeviceToDevice);
  copyEach<<<1, 64>>>(memory, unwritten(64));
}

CASE(unwritten_to_the_host) {
  int values[8];
  cudaMemcpy(values, unwritten(8), sizeof values, cudaMemcpyDeviceToHost);  // unwritten_to_the_host: unwritten
}

struct alignas(16) Padded {
  char tag;
  double value;
};

__global__ void setMembers(Padded* out) {
  out[threadIdx.x].tag = 1;
  out[threadIdx.x].value = 2;
}

CASE(padding) {
  Padded *memory = unwritten<Padded>(32), values[32];
  setMembers<<<1, 32>>>(memory);
  copyEach<<<1, 32>>>(memory, unwritten<Padded>(32));
  CHECK(cudaMemcpy(values, memory, sizeof values, cudaMemcpyDeviceToHost));
}

__global__ void histogram(int* bins) { atomicAdd(bins + threadIdx.x % 4, 1); }  // bins_not_cleared: unwritten

CASE(bins_not_cleared) { histogram<<<1, 64>>>(unwritten(4)); }

__global__ void sumPartly(int* out, unsigned count, bool guards) {
  __shared__ int values[64];
  if (threadIdx.x < count) values[threadIdx.x] = 1;
  for (unsigned step = 32; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x >= step) continue;
    const int other = *static_cast<volatile int*>(values + threadIdx.x + step);  // partial_block: unwritten
    values[threadIdx.x] += guards && threadIdx.x + step >= count ? 0 : other;
  }
  if (threadIdx.x == 0) *out = values[0];
}

CASE(partial_block) { sumPartly<<<1, 64>>>(unwritten(1), 50, false); }
CASE(unwritten_but_unused) { sumPartly<<<1, 64>>>(unwritten(1), 50, true); }

// Barriers and masks

__global__ void meet(int* out, int how) {
  if (how == 0 && threadIdx.x % 32 < 16) {
    out[threadIdx.x] = 1;
    __syncthreads();  // half_of_each_warp: skipped-barrier
  }
  if (how == 1 && threadIdx.x < 32) __syncthreads();  // one_of_two_warps: skipped-barrier
  if (how == 2 && threadIdx.x >= 40) return;
  if (how == 2) __syncthreads();
  if (how == 3) asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 32));          // different_barriers: deadlock
  if (how == 4) out[threadIdx.x] = __ballot_sync(0xffff, true);                        // lane_not_in_mask: wrong-mask
  if (how == 5 && threadIdx.x % 32 < 16) out[threadIdx.x] = __shfl_sync(~0U, how, 0);  // absent_member: deadlock
  if (how == 5) __syncthreads();
  out[threadIdx.x] += 1;
}

CASE(half_of_each_warp) { meet<<<1, 64>>>(zeroed(64), 0); }
CASE(one_of_two_warps) { meet<<<1, 64>>>(zeroed(64), 1); }
CASE(early_exit) { meet<<<1, 64>>>(zeroed(64), 2); }
CASE(different_barriers) { meet<<<1, 64>>>(zeroed(64), 3); }
CASE(lane_not_in_mask) { meet<<<1, 32>>>(zeroed(64), 4); }
CASE(absent_member) { meet<<<1, 32>>>(zeroed(64), 5); }

int main(int count, char** words) {
  runCase(count, words);
  if (count > 1) std::puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
