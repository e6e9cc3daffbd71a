// What works on NVIDIA's GPUs, and would not on a Radeon without Rewarp's help. docs/reference/amd.md gives the
// reasons.
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "cases.h"
#include "driver_function.h"

template <class T>
T* onDevice(size_t count) {
  T* memory = nullptr;
  CHECK(cudaMalloc(&memory, count * sizeof(T)));
  CHECK(cudaMemset(memory, 0, count * sizeof(T)));
  finish();
  return memory;
}

template <class T>
T* pinned(size_t count) {
  T* memory = nullptr;
  CHECK(cudaHostAlloc(&memory, count * sizeof(T), cudaHostAllocMapped | cudaHostAllocPortable));
  std::fill_n(memory, count, T{});
  return memory;
}

template <class T>
T valueAt(const T* address) {
  T value;
  CHECK(cudaMemcpy(&value, address, sizeof value, cudaMemcpyDefault));
  return value;
}

struct Totals {
  unsigned highest, any, all, flips, up, down, unchanged, swapped, tickets, raises;
  int lowest;
  float sum;
  unsigned long long wide;
};

__global__ void combine(Totals* totals, unsigned* zero) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  // Between them, the old values account for each step by which the maximum rose.
  const unsigned before = atomicMax(&totals->highest, thread);
  if (before < thread) atomicAdd(&totals->raises, thread - before);
  atomicMin(&totals->lowest, -static_cast<int>(thread));
  atomicOr(&totals->any, 1U << thread % 31);
  atomicAnd_system(&totals->all, ~(1U << thread % 30));
  atomicXor(&totals->flips, thread ^ (thread + 1));
  atomicAdd(&totals->tickets, atomicInc(&totals->up, 99));
  atomicDec_system(&totals->down, 99);
  atomicAdd(zero, atomicAdd(&totals->unchanged, 0) - 7);
  atomicCAS_system(&totals->swapped, 0, 5);
  atomicAdd(&totals->sum, 1.0F);
  atomicMax(&totals->wide, static_cast<unsigned long long>(thread) << 33);
}

void combineIn(Totals* totals) {
  const Totals before{.all = ~0U, .unchanged = 7};
  unsigned* const zero = onDevice<unsigned>(1);
  CHECK(cudaMemcpy(totals, &before, sizeof before, cudaMemcpyDefault));
  combine<<<4, 64>>>(totals, zero);
  finish();
  const Totals after = valueAt(totals);
  EXPECT_EQ(after.highest, 255);
  EXPECT_EQ(after.raises, 255);
  EXPECT_EQ(after.lowest, -255);
  EXPECT_EQ(after.any, 0x7fffffff);
  EXPECT_EQ(after.all, 0xc0000000);
  EXPECT_EQ(after.flips, 256);
  EXPECT_EQ(after.up, 56);
  EXPECT_EQ(after.tickets, 2 * (99 * 100 / 2) + 55 * 56 / 2);
  EXPECT_EQ(after.down, 44);
  EXPECT_EQ(valueAt(zero), 0);
  EXPECT_EQ(after.swapped, 5);
  EXPECT_EQ(after.sum, 256);
  EXPECT_EQ(after.wide, 255ULL << 33);
}

CASE(atomics_on_every_kind_of_memory) {
  alignas(4096) static Totals own[100];
  Totals* registered = nullptr;
  CHECK(cudaHostRegister(own, sizeof own, cudaHostRegisterMapped));
  CHECK(cudaHostGetDevicePointer(&registered, own, 0));
  CHECK(cudaFreeHost(pinned<char>(1 << 20)));
  for (Totals* totals : {onDevice<Totals>(1), managed<Totals>(1), pinned<Totals>(1), registered + 99})
    combineIn(totals);
}

extern "C" __global__ void raiseEach(int* values) { atomicMax(values + threadIdx.x, 3); }
__global__ void raiseThroughPointer(int** values) { atomicMax(*values + threadIdx.x, 4); }

CASE(atomics_among_many_allocations) {
  int* const values = onDevice<int>(32);
  int** const pointer = managed<int*>(1);
  *pointer = values;
  for (int i = 0; i < 8; ++i) onDevice<int>(1000), pinned<int>(1000);
  raiseEach<<<1, 32>>>(values);
  EXPECT_EQ(valueAt(values + 31), 3);
  raiseThroughPointer<<<1, 32>>>(pointer);
  EXPECT_EQ(valueAt(values + 31), 4);
}

__global__ void reverse(int* out, const int* global, int space) {
  __shared__ int tile[32];
  int local[32];
  const long thread = threadIdx.x;
  tile[thread] = thread;
  for (int i = 0; i < 32; ++i) local[i] = i + space;
  __syncthreads();
  const int* source = space == 0 ? tile : space == 1 ? local : global;
  out[thread] = source[31 - thread];
}

CASE(generic_address_with_an_offset) {
  int* const out = managed<int>(64);
  for (const int space : {0, 1}) {
    reverse<<<1, 32>>>(out, out + 32, space);
    finish();
    for (int thread = 0; thread < 32; ++thread) EXPECT_EQ(out[thread], 31 - thread + space);
  }
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
extern "C" __global__ void recurse(int* out, int n) { *out = fibonacci(n); }

CASE(stack_of_any_size) {
  int* const out = onDevice<int>(1);
  recurse<<<1, 1>>>(out, 10);
  EXPECT_EQ(valueAt(out), 55);
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 128 << 10));
  recurse<<<1, 1>>>(out, 11);
  finish();
  EXPECT_EQ(valueAt(out), 89);
}

extern "C" __global__ void increment(unsigned* words, unsigned stride) { ++words[threadIdx.x * stride]; }

void awaitOne(cudaStream_t stream, const volatile unsigned* word) {
  static const auto wait = driverFunction<CUresult(CUstream, CUdeviceptr, uint32_t, unsigned)>("cuStreamWaitValue32");
  EXPECT_EQ(wait(stream, reinterpret_cast<CUdeviceptr>(word), 1, CU_STREAM_WAIT_VALUE_EQ), CUDA_SUCCESS);
}

CASE(many_streams_wait_for_words) {
  constexpr int kStreams = 7;
  for (unsigned* const words : {onDevice<unsigned>(kStreams + 2), pinned<unsigned>(kStreams + 2)}) {
    increment<<<1, 1>>>(words + kStreams + 1, 0);
    finish();
    cudaEvent_t done;
    CHECK(cudaEventCreate(&done));
    for (int i = kStreams - 1; i >= 0; --i) {
      const cudaStream_t stream = newStream();
      awaitOne(stream, words + i);
      increment<<<1, 1, 0, stream>>>(words + i + 1, 0);
      if (i == kStreams - 1) CHECK(cudaEventRecord(done, stream));
    }
    const cudaStream_t follower = newStream();
    CHECK(cudaStreamWaitEvent(follower, done));
    increment<<<1, 1, 0, follower>>>(words + kStreams, 0);
    EXPECT_EQ(cudaEventQuery(done), cudaErrorNotReady);
    EXPECT_EQ(cudaStreamQuery(follower), cudaErrorNotReady);
    CHECK(cudaMemcpyAsync(words, words + kStreams + 1, sizeof(unsigned), cudaMemcpyDefault, newStream()));
    CHECK(cudaStreamSynchronize(follower));
    for (int i = 0; i <= kStreams; ++i) EXPECT_EQ(valueAt(words + i), i == kStreams ? 2 : 1);
  }
}

CASE(exit_while_a_stream_waits) { awaitOne(newStream(), onDevice<unsigned>(1)); }

__global__ void spin(volatile unsigned* flag) {
  while (*flag == 0) __nanosleep(1000);
}

CASE(pool_beside_a_running_kernel) {
  volatile unsigned* const flag = pinned<unsigned>(1);
  const cudaStream_t spinning = newStream(), working = newStream();
  spin<<<1, 1, 0, spinning>>>(flag);
  // More in all than the simulated GPU has.
  for (int round = 0; round < 40; ++round) {
    void* buffer = nullptr;
    CHECK(cudaMallocAsync(&buffer, 256 << 20, working));
    CHECK(cudaFreeAsync(buffer, working));
    CHECK(cudaStreamSynchronize(working));
  }
  *flag = 1;
  finish();
}

// The streams are more than a GPU has queues, so one of them shares that of the kernel.
CASE(idle_streams_end_beside_a_running_kernel) {
  volatile unsigned* const flag = pinned<unsigned>(1);
  unsigned* const counts = onDevice<unsigned>(8);
  std::vector<cudaStream_t> streams(8);
  for (size_t i = 0; i < streams.size(); ++i) increment<<<1, 1, 0, streams[i] = newStream()>>>(counts + i, 0);
  finish();
  spin<<<1, 1, 0, newStream()>>>(flag);
  for (const cudaStream_t stream : streams) CHECK(cudaStreamDestroy(stream));
  *flag = 1;
  finish();
  for (size_t i = 0; i < streams.size(); ++i) EXPECT_EQ(valueAt(counts + i), 1);
}

// With one device, its two streams take the parts.
CASE(two_gpus_wait_for_each_other) {
  int count = 0;
  CHECK(cudaGetDeviceCount(&count));
  cudaStream_t streams[2];
  cudaEvent_t events[2];
  for (const int side : {0, 1}) {
    CHECK(cudaSetDevice(side % count));
    CHECK(cudaEventCreateWithFlags(&events[side], cudaEventDisableTiming));
    streams[side] = newStream();
  }
  unsigned* const words = pinned<unsigned>(2);
  for (int turn = 0; turn < 6; ++turn) {
    const int side = turn % 2;
    CHECK(cudaSetDevice(side % count));
    CHECK(cudaStreamWaitEvent(streams[side], events[1 - side]));
    if (turn == 1) awaitOne(streams[side], words + 1);
    increment<<<1, 1, 0, streams[side]>>>(words, 0);
    CHECK(cudaEventRecord(events[side], streams[side]));
  }
  *static_cast<volatile unsigned*>(words + 1) = 1;
  CHECK(cudaStreamSynchronize(streams[1]));
  EXPECT_EQ(words[0], 6);
}

template <class T>
void send(int pipe, const T& value) {
  EXPECT_EQ(write(pipe, &value, sizeof value), sizeof value);
}

template <class T>
T receive(int pipe) {
  T value;
  EXPECT_EQ(read(pipe, &value, sizeof value), sizeof value);
  return value;
}

// The parent's first stream waits for the child, which waits for a host function of the parent's second stream.
CASE(waiting_for_another_process_holds_up_nothing) {
  int toParent[2], toChild[2];
  EXPECT_EQ(pipe(toParent) | pipe(toChild), 0);
  cudaEvent_t event;
  if (fork() == 0) {
    close(toChild[1]);
    volatile unsigned* const flag = pinned<unsigned>(1);
    const cudaStream_t stream = newStream();
    cudaIpcEventHandle_t handle;
    CHECK(cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming));
    CHECK(cudaIpcGetEventHandle(&handle, event));
    awaitOne(stream, flag);
    CHECK(cudaEventRecord(event, stream));
    send(toParent[1], handle);
    *flag = receive<unsigned>(toChild[0]);
    finish();
    std::exit(0);
  }
  close(toParent[1]);
  const cudaStream_t waiting = newStream(), releasing = newStream();
  CHECK(cudaIpcOpenEventHandle(&event, receive<cudaIpcEventHandle_t>(toParent[0])));
  CHECK(cudaStreamWaitEvent(waiting, event));
  EXPECT_EQ(cudaStreamQuery(waiting), cudaErrorNotReady);
  CHECK(cudaLaunchHostFunc(releasing, [](void* pipe) { send(*static_cast<int*>(pipe), 1U); }, &toChild[1]));
  CHECK(cudaStreamSynchronize(waiting));
  int status = -1;
  wait(&status);
  EXPECT_EQ(status, 0);
}

constexpr unsigned kLargeWords = 1 << 20, kStride = kLargeWords / 32;

extern "C" __global__ void incrementThroughPointer(unsigned** words) { ++(*words)[threadIdx.x * kStride]; }

// machines.py also looks at how many bytes each of these launches moves across the bus.
CASE(managed_memory_moves) {
  unsigned* const words = managed<unsigned>(kLargeWords);
  unsigned** const pointer = managed<unsigned*>(1);
  *pointer = words;
  const size_t bytes = kLargeWords * sizeof(unsigned);
  const cudaMemLocation host{cudaMemLocationTypeHost}, gpu{cudaMemLocationTypeDevice, 0};
  int concurrent = 0;
  CHECK(cudaDeviceGetAttribute(&concurrent, cudaDevAttrConcurrentManagedAccess, 0));
  const auto thenPrefetchTo = [&](cudaMemLocation place) {
    if (concurrent != 0) CHECK(cudaMemPrefetchAsync(words, bytes, place, 0));
    finish();
  };
  increment<<<1, 32>>>(words, kStride);
  thenPrefetchTo(host);
  incrementThroughPointer<<<1, 32>>>(pointer);
  thenPrefetchTo(host);
  CHECK(cudaMemAdvise(words, bytes, cudaMemAdviseSetPreferredLocation, host));
  increment<<<1, 32>>>(words, kStride);
  finish();
  thenPrefetchTo(gpu);
  increment<<<1, 32>>>(words, kStride);
  finish();
  for (unsigned i = 0; i < kLargeWords; ++i) EXPECT_EQ(words[i], i % kStride == 0 ? 4 : 0);
}

int main(int count, char** words) {
  if (count != 2 || std::string(words[1]) != "--devices") return runCase(count, words);
  CHECK(cudaGetDeviceCount(&count));
  for (int i = 0; i < count; ++i) {
    cudaDeviceProp device;
    CHECK(cudaGetDeviceProperties(&device, i));
    std::printf("%s: integrated %d, concurrent %d\n", device.name, device.integrated, device.concurrentManagedAccess);
  }
}
