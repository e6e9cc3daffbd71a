// What CUDA promises the host: ordering, errors, and leaving the process in peace.
#include <setjmp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cassert>
#include <csignal>
#include <thread>
#include <vector>

#include "cases.h"

__global__ void step(int* values, int count, int addend) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = 2 * values[i] + addend;
}

// Each step doubles, so the result shows the order too.
void computeOn(cudaStream_t stream) {
  constexpr int kCount = 700;
  std::vector<int> host(kCount);
  for (int i = 0; i < kCount; ++i) host[i] = i;
  int* device = nullptr;
  CHECK(cudaMalloc(&device, kCount * sizeof(int)));
  CHECK(cudaMemcpyAsync(device, host.data(), kCount * sizeof(int), cudaMemcpyHostToDevice, stream));
  for (int addend : {1, 0, 1}) step<<<6, 128, 0, stream>>>(device, kCount, addend);
  CHECK(cudaGetLastError());
  CHECK(cudaMemcpyAsync(host.data(), device, kCount * sizeof(int), cudaMemcpyDeviceToHost, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaFree(device));
  for (int i = 0; i < kCount; ++i) EXPECT_EQ(host[i], 8 * i + 5);
}

CASE(default_stream_from_many_threads) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) threads.emplace_back(computeOn, nullptr);
  for (std::thread& thread : threads) thread.join();
}

CASE(events_and_callbacks_order_streams) {
  static std::atomic<bool> released;
  int* value = managed<int>(1);
  step<<<1, 1>>>(value, 1, 1);
  finish();
  const cudaStream_t first = newStream(), second = newStream();
  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));
  const auto hold = [](void*) {
    while (!released) usleep(1000);
  };
  CHECK(cudaLaunchHostFunc(first, hold, nullptr));
  step<<<1, 1, 0, first>>>(value, 1, 0);
  CHECK(cudaEventRecord(event, first));
  CHECK(cudaStreamWaitEvent(second, event));
  step<<<1, 1, 0, second>>>(value, 1, 1);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamQuery(second), cudaErrorNotReady);
  released = true;
  CHECK(cudaStreamSynchronize(second));
  EXPECT_EQ(*value, 5);
}

__global__ void awaitFlag(volatile int* flags) {
  while (flags[0] == 0) continue;
  flags[1] = flags[0] + 1;
}

CASE(kernel_waits_for_the_host) {
  volatile int* flags = nullptr;
  CHECK(cudaHostAlloc(&flags, 2 * sizeof(int), cudaHostAllocMapped));
  flags[0] = flags[1] = 0;
  awaitFlag<<<1, 1>>>(flags);
  EXPECT_EQ(cudaStreamQuery(nullptr), cudaErrorNotReady);
  flags[0] = 41;
  CHECK(cudaDeviceSynchronize());
  EXPECT_EQ(flags[1], 42);
}

CASE(bad_launch_is_not_sticky) {
  step<<<1, 2048>>>(nullptr, 0, 0);
  EXPECT_EQ(cudaGetLastError() != cudaSuccess, true);
  computeOn(nullptr);
}

CASE(device_reset) {
  computeOn(newStream());
  CHECK(cudaDeviceReset());
  computeOn(newStream());
}

void expectSticky(cudaError_t error) {
  EXPECT_EQ(cudaDeviceSynchronize(), error);
  void* memory;
  EXPECT_EQ(cudaMalloc(&memory, 4), error);
  EXPECT_EQ(cudaDeviceSynchronize(), error);
}

CASE(fault_null_pointer) {
  step<<<40, 64>>>(nullptr, 2000, 0);
  expectSticky(cudaErrorIllegalAddress);
}

CASE(fault_unmapped_address) {
  step<<<1, 64>>>(reinterpret_cast<int*>(0x123400000000), 50, 0);
  expectSticky(cudaErrorIllegalAddress);
}

__global__ void trapOne() {
  if (blockIdx.x == 2 && threadIdx.x == 35) __trap();
  __syncthreads();
}

CASE(trap) {
  trapOne<<<4, 64>>>();
  expectSticky(cudaErrorLaunchFailure);
}

CASE(trap_is_returned_by_a_blocking_launch) {
  setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  trapOne<<<4, 64>>>();
  EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
}

__global__ void trapWhenTold(volatile int* flag) {
  while (*flag == 0) continue;
  if (*flag == 1) __trap();
}

/// Queues every kind of work behind a kernel that traps if `verdict` is 1. Each piece marks bytes of its own.
const unsigned char* workAfterVerdict(int verdict) {
  volatile int* flag = nullptr;
  unsigned char *marks = nullptr, *sevens = nullptr;
  CHECK(cudaHostAlloc(&flag, sizeof(int), cudaHostAllocMapped));
  CHECK(cudaHostAlloc(&marks, 128, cudaHostAllocMapped));
  CHECK(cudaMalloc(&sevens, 32));
  CHECK(cudaMemset(sevens, 7, 32));
  step<<<1, 1>>>(nullptr, 0, 0);
  finish();
  *flag = 0;
  std::fill_n(marks, 128, 0);
  const cudaStream_t first = newStream(), second = newStream();
  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));

  trapWhenTold<<<1, 1, 0, first>>>(flag);
  step<<<1, 1, 0, first>>>(reinterpret_cast<int*>(marks), 1, 7);
  CHECK(cudaMemcpyAsync(marks + 16, sevens, 16, cudaMemcpyDeviceToHost, first));
  CHECK(cudaMemcpy2DAsync(marks + 33, 5, sevens, 4, 3, 2, cudaMemcpyDeviceToHost, first));
  CHECK(cudaMemset2DAsync(marks + 50, 8, 7, 2, 2, first));
  CHECK(cudaEventRecord(event, first));
  CHECK(cudaStreamWaitEvent(second, event));
  step<<<1, 1, 0, second>>>(reinterpret_cast<int*>(marks + 64), 1, 7);
  CHECK(cudaMemsetAsync(marks + 72, 7, 8, second));
  *flag = verdict;
  EXPECT_EQ(cudaStreamSynchronize(second), verdict == 1 ? cudaErrorLaunchFailure : cudaSuccess);
  return marks;
}

CASE(trap_cancels_queued_work) {
  const unsigned char* marks = workAfterVerdict(1);
  EXPECT_EQ(std::count(marks, marks + 128, 0), 128);
}

CASE(trap_not_taken_lets_queued_work_run) {
  const unsigned char* marks = workAfterVerdict(2);
  const std::pair<int, int> runs[] = {{0, 1}, {16, 16}, {33, 3}, {38, 3}, {50, 2}, {58, 2}, {64, 1}, {72, 8}};
  std::vector<unsigned char> expected(128);
  for (const auto& [start, length] : runs) std::fill_n(&expected[start], length, 7);
  for (int i = 0; i < 128; ++i) EXPECT_EQ(marks[i], expected[i]);
}

CASE(trap_cancels_a_copy_to_pageable_memory) {
  int *device = managed<int>(1), value = 7;
  trapOne<<<4, 64>>>();
  EXPECT_EQ(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost), cudaErrorLaunchFailure);
  EXPECT_EQ(value, 7);
}

__global__ void assertBelow(int limit) { assert(threadIdx.x < limit); }

CASE(assertion) {
  assertBelow<<<1, 40>>>(40);
  finish();
  assertBelow<<<1, 40>>>(39);
  expectSticky(cudaErrorAssert);
}

sigjmp_buf afterHostFault;

// As Python's faulthandler does, this installs its handler after CUDA has started.
CASE(fault_beside_a_host_handler) {
  computeOn(nullptr);
  static volatile bool hostFaults = false;
  std::signal(SIGSEGV, [](int) { hostFaults ? siglongjmp(afterHostFault, 1) : _exit(9); });
  step<<<1, 32>>>(nullptr, 32, 0);
  expectSticky(cudaErrorIllegalAddress);
  hostFaults = true;
  if (sigsetjmp(afterHostFault, 1) != 0) return;
  int* volatile nowhere = nullptr;
  *nowhere = 1;
  EXPECT_EQ(hostFaults, false);
}

CASE(children_are_ignored) {
  std::signal(SIGCHLD, SIG_IGN);
  computeOn(nullptr);
}

void inChild(void (*body)()) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(0);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

CASE(fork_before_and_after_starting) {
  inChild([] { computeOn(nullptr); });
  computeOn(nullptr);
  inChild([] {
    void* memory;
    EXPECT_EQ(cudaMalloc(&memory, 4), cudaErrorInitializationError);
  });
  computeOn(nullptr);
}

CASE(exit_with_work_in_flight) {
  int* values = managed<int>(4096);
  for (int i = 0; i < 20; ++i) step<<<16, 256>>>(values, 4096, 0);
  CHECK(cudaGetLastError());
}

CASE(exit_with_host_functions_pending) {
  const auto work = [] {
    const cudaStream_t stream = newStream();
    for (int i = 0; i < 40; ++i) CHECK(cudaLaunchHostFunc(stream, [](void*) { usleep(1000); }, nullptr));
  };
  for (int i = 0; i < 6; ++i) std::thread(work).join();
}

int main(int count, char** words) { return runCase(count, words); }
