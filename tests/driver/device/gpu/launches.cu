// What a device says that it holds, graphs that are launched again and again, and two devices at once.
#include <cooperative_groups.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "../../../programs/cases.h"

int attribute(cudaDeviceAttr which) {
  int value = 0;
  CHECK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

int occupancy(const void* kernel, int threads, size_t sharedBytes) {
  int blocks = 0;
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, sharedBytes));
  return blocks;
}

/// Counts its blocks, each of which then sees the total. It holds `kHeld` values across the grid's barrier.
template <int kHeld>
__global__ void meet(unsigned* counts, volatile unsigned* zeros, int sharedBytes) {
  extern __shared__ unsigned char bytes[];
  const bool isFirst = threadIdx.x == 0 && threadIdx.y == 0;
  unsigned held[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held[i] = zeros[i + threadIdx.x];
  if (isFirst) atomicAdd(counts, 1);
  if (isFirst && sharedBytes != 0) bytes[sharedBytes - 1] = 1;
  cooperative_groups::this_grid().sync();
  unsigned seen = *static_cast<volatile unsigned*>(counts);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) seen = seen * (held[i] + 1);
  if (sharedBytes != 0) seen *= bytes[sharedBytes - 1];
  if (isFirst) atomicAdd(counts + 1, seen == gridDim.x);
}

const void *const kLight = reinterpret_cast<void*>(meet<1>), *const kHeavy = reinterpret_cast<void*>(meet<120>);

void fillDevice(const void* kernel, dim3 block, int sharedBytes) {
  CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes));
  const int blocks = occupancy(kernel, block.x * block.y, sharedBytes) * attribute(cudaDevAttrMultiProcessorCount);
  unsigned *counts = managed<unsigned>(2), *zeros = managed<unsigned>(2048);
  void* arguments[] = {&counts, &zeros, &sharedBytes};
  CHECK(cudaLaunchCooperativeKernel(kernel, blocks, block, arguments, sharedBytes));
  finish();
  EXPECT_EQ(blocks > 0, true);
  EXPECT_EQ(counts[1], blocks);
  EXPECT_EQ(cudaLaunchCooperativeKernel(kernel, blocks + 1, block, arguments, sharedBytes),
            cudaErrorCooperativeLaunchTooLarge);
  cudaGetLastError();
}

CASE(cooperative_launches_that_occupancy_allows) {
  fillDevice(kLight, 256, 0);
  fillDevice(kLight, 256, 21'000);
  fillDevice(kLight, 256, attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  fillDevice(kLight, 256, 99 << 10);
  // The answer for the large block serves the small one too, for which the compiler would take more registers.
  occupancy(kHeavy, 1024, 0);
  fillDevice(kHeavy, dim3(32, 4), 0);
}

CASE(capacity) {
  std::printf("%d bytes, %d threads; blocks: %d, %d, %d\n", attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
              attribute(cudaDevAttrMaxThreadsPerMultiProcessor), occupancy(kLight, 256, 0),
              occupancy(kLight, 256, 30'000), occupancy(kHeavy, 256, 0));
}

/// Shifts a digit into a number, which so records the order of the launches.
__global__ void append(long long* number, int digit) { *number = *number * 10 + digit; }

template <class Work>
cudaGraph_t captured(cudaStream_t stream, const Work& work) {
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instantiated(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph));
  return executable;
}

CASE(replays_follow_changes) {
  long long* number = managed<long long>(2);
  const cudaStream_t stream = newStream(), other = newStream();
  const auto graphOf = [&](int last) {
    return captured(stream, [&] {
      CHECK(cudaMemsetAsync(number, 0, sizeof *number, stream));
      for (const int digit : {1, 2, 3, 4, last}) append<<<1, 1, 0, stream>>>(number, digit);
      CHECK(cudaMemcpyAsync(number + 1, number, sizeof *number, cudaMemcpyDefault, stream));
      for (const int digit : {6, 7, 8, 9}) append<<<1, 1, 0, stream>>>(number + 1, digit);
    });
  };
  const cudaGraph_t graph = graphOf(5);
  const cudaGraphExec_t executable = instantiated(graph);
  const auto expectEachTime = [&](long long expected) {
    for (int launch = 0; launch < 12; ++launch) {
      CHECK(cudaGraphLaunch(executable, launch % 4 == 3 ? other : stream));
      finish();
      EXPECT_EQ(number[1], expected);
    }
  };
  expectEachTime(123456789);
  cudaGraphExecUpdateResultInfo result;
  CHECK(cudaGraphExecUpdate(executable, graphOf(5), &result));
  expectEachTime(123456789);
  CHECK(cudaGraphExecUpdate(executable, graphOf(0), &result));
  expectEachTime(123406789);
  cudaGraphNode_t nodes[3];
  size_t count = 3;
  CHECK(cudaGraphGetNodes(graph, nodes, &count));
  CHECK(cudaGraphNodeSetEnabled(executable, nodes[2], false));
  expectEachTime(13406789);
  cudaKernelNodeParams parameters;
  CHECK(cudaGraphKernelNodeGetParams(nodes[1], &parameters));
  int digit = 9;
  void* arguments[] = {&number, &digit};
  parameters.kernelParams = arguments;
  CHECK(cudaGraphExecKernelNodeSetParams(executable, nodes[1], &parameters));
  expectEachTime(93406789);
  number[1] = 0;
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaGraphExecDestroy(executable));
  finish();
  EXPECT_EQ(number[1], 93406789);
}

CASE(replays_copy_within_a_series) {
  long long *first, *second, result = 0;
  CHECK(cudaMalloc(&first, sizeof *first));
  CHECK(cudaMalloc(&second, sizeof *second));
  const cudaStream_t stream = newStream();
  const cudaGraphExec_t executable = instantiated(captured(stream, [&] {
    CHECK(cudaMemsetAsync(first, 0, sizeof *first, stream));
    for (const int digit : {1, 2}) append<<<1, 1, 0, stream>>>(first, digit);
    CHECK(cudaMemcpyAsync(second, first, sizeof *first, cudaMemcpyDefault, stream));
    for (const int digit : {3, 4}) append<<<1, 1, 0, stream>>>(second, digit);
  }));
  for (int launch = 0; launch < 4; ++launch) {
    CHECK(cudaGraphLaunch(executable, stream));
    finish();
    CHECK(cudaMemcpy(&result, second, sizeof result, cudaMemcpyDefault));
    EXPECT_EQ(result, 1234);
  }
}

/// Its first block is slow, and all read through the cache for constant data.
__global__ void passOn(const int* __restrict__ from, int* __restrict__ to) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const int value = from[(i + blockDim.x) % (gridDim.x * blockDim.x)];
  if (blockIdx.x == 0) __nanosleep(20'000);
  to[i] = value + 1;
}

CASE(replays_let_each_kernel_see_the_one_before) {
  constexpr int kBlocks = 4, kThreads = 64, kCount = kBlocks * kThreads, kKernels = 6, kLaunches = 5;
  int* numbers;
  CHECK(cudaMalloc(&numbers, 2 * kCount * sizeof(int)));
  CHECK(cudaMemset(numbers, 0, kCount * sizeof(int)));
  finish();
  const cudaStream_t stream = newStream();
  const cudaGraphExec_t executable = instantiated(captured(stream, [&] {
    for (int i = 0; i < kKernels; ++i)
      passOn<<<kBlocks, kThreads, 0, stream>>>(numbers + i % 2 * kCount, numbers + (i + 1) % 2 * kCount);
  }));
  for (int launch = 0; launch < kLaunches; ++launch) CHECK(cudaGraphLaunch(executable, stream));
  finish();
  std::vector<int> results(kCount);
  CHECK(cudaMemcpy(results.data(), numbers, kCount * sizeof(int), cudaMemcpyDefault));
  EXPECT_EQ(std::count(results.begin(), results.end(), kKernels * kLaunches), kCount);
}

__global__ void countAndTrapAt(volatile int* count, int limit) {
  *count = *count + 1;
  __threadfence_system();
  if (*count == limit) __trap();
}

CASE(replays_stop_at_a_trap) {
  int* counts;
  CHECK(cudaMallocHost(&counts, 2 * sizeof(int)));
  counts[0] = counts[1] = 0;
  const cudaStream_t stream = newStream();
  const cudaGraphExec_t executable = instantiated(captured(stream, [&] {
    countAndTrapAt<<<1, 1, 0, stream>>>(counts, 4);
    for (int i = 0; i < 3; ++i) countAndTrapAt<<<1, 1, 0, stream>>>(counts + 1, -1);
  }));
  for (int launch = 0; launch < 8; ++launch) cudaGraphLaunch(executable, stream);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
  EXPECT_EQ(counts[0], 4);
  EXPECT_EQ(counts[1], 9);
}

__global__ void addTo(int* sums, const int* values) { atomicAdd(sums + threadIdx.x, values[threadIdx.x]); }

CASE(peers) {
  cudaDeviceProp first, second;
  CHECK(cudaGetDeviceProperties(&first, 0));
  CHECK(cudaGetDeviceProperties(&second, 1));
  EXPECT_EQ(std::memcmp(&first.uuid, &second.uuid, sizeof first.uuid) != 0, true);
  std::vector<int> values(32, 7);
  const size_t bytes = values.size() * sizeof(int);
  int* memory[2];
  for (const int device : {0, 1}) {
    CHECK(cudaSetDevice(device));
    CHECK(cudaMalloc(&memory[device], bytes));
    CHECK(cudaMemcpy(memory[device], values.data(), bytes, cudaMemcpyDefault));
  }
  int possible = 0;
  CHECK(cudaDeviceCanAccessPeer(&possible, 1, 0));
  EXPECT_EQ(possible, std::getenv("EXPECT_NO_PEERS") == nullptr);
  EXPECT_EQ(cudaDeviceEnablePeerAccess(0, 0), possible ? cudaSuccess : cudaErrorPeerAccessUnsupported);
  cudaGetLastError();
  if (possible) addTo<<<1, 32>>>(memory[0], memory[1]);
  finish();
  CHECK(cudaMemcpyPeer(memory[1], 1, memory[0], 0, bytes));
  addTo<<<1, 32>>>(memory[1], memory[1]);
  CHECK(cudaMemcpy(values.data(), memory[1], bytes, cudaMemcpyDefault));
  EXPECT_EQ(std::count(values.begin(), values.end(), possible ? 28 : 14), 32);
}

int main(int count, char** words) {
  for (int word = 1; word < count; ++word) cases.at(words[word])();
  return count == 1 ? runCase(count, words) : 0;
}
