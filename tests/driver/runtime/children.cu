// Dynamic parallelism: kernels that launch kernels.
#include <cstring>
#include <thread>
#include <vector>

#include "../../programs/cases.h"

/// Shifts a digit into a number, which so records the order of the launches.
__global__ void append(long long* number, int digit) { *number = *number * 10 + digit; }

__global__ void count(int* counter) { atomicAdd(counter, 1); }

struct Odd {
  char tag;
  double weight;
  short rest[40];
};

__global__ void shaped(int* out, char small, Odd odd) {
  extern __shared__ int cells[];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  cells[thread] = thread;
  __syncthreads();
  atomicAdd(out, cells[11 - thread] + blockIdx.z + small + odd.tag + odd.weight + odd.rest[39]);
}

__global__ void launchShaped(int* out) {
  Odd odd{2, 3};
  odd.rest[39] = 4;
  shaped<<<dim3(1, 1, 2), dim3(4, 3), 48>>>(out + threadIdx.x, threadIdx.x, odd);
}

CASE(shapes_and_parameters) {
  int* out = managed<int>(40);
  launchShaped<<<1, 40>>>(out);
  finish();
  for (int i = 0; i < 40; ++i) EXPECT_EQ(out[i], 2 * 66 + 12 + 24 * (i + 9));
}

__global__ void tree(int* counter, int depth) {
  atomicAdd(counter, 1);
  if (depth > 0) tree<<<1, 2, 0, cudaStreamFireAndForget>>>(counter, depth - 1);
}

CASE(nested) {
  int* counter = managed<int>(1);
  tree<<<1, 1>>>(counter, 8);
  int seen = 0;
  CHECK(cudaMemcpy(&seen, counter, sizeof seen, cudaMemcpyDeviceToHost));
  EXPECT_EQ(seen, 511);
}

__global__ void middle(long long* number, int first) {
  append<<<1, 1, 0, cudaStreamTailLaunch>>>(number, first + 1);
  append<<<1, 1>>>(number, first);
}

__global__ void top(long long* number) {
  middle<<<1, 1, 0, cudaStreamTailLaunch>>>(number, 5);
  append<<<1, 1, 0, cudaStreamTailLaunch>>>(number, 7);
  append<<<1, 1>>>(number, 1);
  middle<<<1, 1>>>(number, 2);
  append<<<1, 1>>>(number, 4);
}

CASE(order) {
  long long* number = managed<long long>(1);
  top<<<1, 1>>>(number);
  append<<<1, 1>>>(number, 8);
  finish();
  EXPECT_EQ(*number, 12345678);
}

CASE(order_in_a_graph) {
  long long* number = managed<long long>(1);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  middle<<<1, 1, 0, stream>>>(number, 1);
  append<<<1, 1, 0, stream>>>(number, 3);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  for (int i = 0; i < 2; ++i) CHECK(cudaGraphLaunch(executable, stream));
  finish();
  EXPECT_EQ(*number, 123123);
}

__global__ void chain(int* counter, int left) {
  ++*counter;
  if (left > 0) chain<<<1, 1, 0, cudaStreamTailLaunch>>>(counter, left - 1);
}

CASE(long_chain_of_tails) {
  int* counter = managed<int>(1);
  chain<<<1, 1>>>(counter, 999);
  finish();
  EXPECT_EQ(*counter, 1000);
}

__global__ void withEvents(long long* number) {
  cudaStream_t first, second;
  cudaEvent_t event;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  middle<<<1, 1, 0, first>>>(number, 1);
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event);
  append<<<1, 1, 0, second>>>(number, 3);
  cudaEventDestroy(event);
  cudaStreamDestroy(first);
  cudaStreamDestroy(second);
  number[1] = cudaGetLastError();
}

CASE(streams_and_events) {
  long long* number = managed<long long>(2);
  withEvents<<<1, 1>>>(number);
  finish();
  EXPECT_EQ(number[0], 123);
  EXPECT_EQ(number[1], cudaSuccess);
}

__global__ void release(void* memory) { cudaFree(memory); }

__global__ void withMemory(char* out) {
  char* memory;
  cudaMalloc(&memory, 64);
  cudaMemsetAsync(memory, 1, 64);
  cudaMemset2DAsync(memory + 1, 8, 2, 2, 3);
  cudaMemcpyAsync(out, memory, 32, cudaMemcpyDeviceToDevice);
  cudaMemcpy2DAsync(out + 32, 2, memory, 8, 2, 4, cudaMemcpyDeviceToDevice);
  cudaMemset3DAsync({out + 40, 2, 2, 2}, 3, {1, 1, 2});
  cudaMemcpy3DParms copy{};
  copy.srcPtr = {memory, 8, 8, 2};
  copy.srcPos = {1, 1, 0};
  copy.dstPtr = {out + 48, 1, 1, 1};
  copy.extent = {1, 1, 2};
  copy.kind = cudaMemcpyDeviceToDevice;
  cudaMemcpy3DAsync(&copy);
  release<<<1, 1, 0, cudaStreamTailLaunch>>>(memory);
}

CASE(copies_and_fills) {
  char* out = managed<char>(64);
  withMemory<<<1, 1>>>(out);
  finish();
  const char* expected = "12211111122111111221111111111111121212113000300021";
  for (int i = 0; expected[i]; ++i) EXPECT_EQ(100 * i + out[i], 100 * i + expected[i] - '0');
}

__global__ void __launch_bounds__(64) bounded(int* counter) { atomicAdd(counter, 1); }

__global__ void mistakes(int* out, char* name) {
  if (threadIdx.x == 0) count<<<1, 2000>>>(out);
  __syncthreads();
  out[1 + threadIdx.x] = cudaPeekAtLastError();
  if (threadIdx.x != 0) return;
  memcpy(name, cudaGetErrorName(cudaGetLastError()), 14);
  out[3] = cudaGetLastError();
  count<<<0, 1>>>(out);
  out[4] = cudaGetLastError();
  cudaStream_t stream;
  out[5] = cudaStreamCreateWithFlags(&stream, cudaStreamDefault);
  cudaEvent_t event;
  out[6] = cudaEventCreateWithFlags(&event, cudaEventDefault);
  out[7] = cudaMemcpyAsync(out, out + 1, 4, cudaMemcpyHostToDevice);
  count<<<1, 1, 1 << 20>>>(out);
  out[8] = cudaGetLastError();
  bounded<<<1, 128>>>(out);
  out[9] = cudaGetLastError();
}

CASE(errors) {
  int* out = managed<int>(10);
  char* name = managed<char>(16);
  mistakes<<<1, 2>>>(out, name);
  finish();
  const int bad = cudaErrorInvalidConfiguration;
  const int expected[] = {0, bad, 0, 0, bad, 0, cudaErrorInvalidValue, cudaErrorInvalidMemcpyDirection, bad, bad};
  for (int i = 0; i < 10; ++i) EXPECT_EQ(out[i], expected[i]);
  EXPECT_EQ(std::strcmp(name, "cudaErrorInval"), 0);
}

__global__ void flood(int* out, int launches) {
  for (int i = 0; i < launches; ++i) {
    count<<<1, 1, 0, cudaStreamTailLaunch>>>(out);
    if (const cudaError_t error = cudaGetLastError()) out[2] = error, ++out[1];
  }
}

CASE(pending_limit) {
  int* out = managed<int>(3);
  flood<<<1, 1>>>(out, 5000);
  finish();
  EXPECT_EQ(out[0] + out[1], 5000);
  EXPECT_EQ(out[2], cudaErrorLaunchPendingCountExceeded);
  CHECK(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 8192));
  out[0] = 0;
  flood<<<1, 1>>>(out, 5000);
  finish();
  EXPECT_EQ(out[0], 5000);
}

__global__ void ask(int* out) {
  size_t limit;
  cudaGetDevice(out);
  cudaDeviceGetAttribute(out + 1, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize);
  out[2] = limit;
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, bounded);
  out[3] = attributes.maxThreadsPerBlock;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(out + 4, count, 256, 20000);
  out[5] = cudaGetLastError();
}

CASE(queries) {
  int* out = managed<int>(6);
  ask<<<1, 1>>>(out);
  finish();
  int processors, blocks;
  CHECK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, count, 256, 20000));
  const int expected[] = {0, processors, 8 << 20, 64, blocks, cudaSuccess};
  for (int i = 0; i < 6; ++i) EXPECT_EQ(out[i], expected[i]);
}

__global__ void afterHost(volatile int* flag, int* counter) {
  while (!*flag) {
  }
  count<<<1, 1>>>(counter);
}

CASE(launch_is_asynchronous) {
  int* words;
  CHECK(cudaMallocHost(&words, 8));
  words[0] = words[1] = 0;
  afterHost<<<1, 1>>>(words, words + 1);
  EXPECT_EQ(cudaStreamQuery(0), cudaErrorNotReady);
  *static_cast<volatile int*>(words) = 1;
  CHECK(cudaDeviceSynchronize());
  EXPECT_EQ(words[1], 1);
}

CASE(many_streams) {
  int* counter = managed<int>(1);
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([=] {
      for (int j = 0; j < 5; ++j) tree<<<1, 1, 0, cudaStreamPerThread>>>(counter, 3);
      CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(*counter, 4 * 5 * 15);
}

__global__ void stop() { __trap(); }
__global__ void launchStop() { stop<<<1, 1>>>(); }

CASE(child_fails) {
  launchStop<<<1, 1>>>();
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}

int main(int count, char** words) { return runCase(count, words); }
