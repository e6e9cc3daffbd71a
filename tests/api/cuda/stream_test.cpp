#include <chrono>
#include <thread>

#include "fixture.h"

namespace {

using Streams = Driver;

TEST_F(Streams, RunWorkLaterAndInOrder) {
  CUevent event = newEvent();
  ANSWER(cuEventQuery(event));
  ANSWER(cuStreamWaitEvent(stream, event, 0));
  Gate gate(stream);
  for (const int digit : {1, 2, 3}) OK(append(stream, digit));
  OK(cuEventRecord(event, stream));
  ANSWER(cuStreamQuery(stream));
  ANSWER(cuEventQuery(event));
  CUstream other = newStream();
  OK(cuStreamWaitEvent(other, event, 0));
  OK(cuEventDestroy(event));
  OK(append(other, 4));
  OK(cuStreamDestroy(stream));
  gate.open();
  OK(cuStreamSynchronize(other));
  EXPECT_EQ(word(), 1234);
}

TEST_F(Streams, TheLegacyStreamOrdersBlockingOnes) {
  CUstream first = newStream(0), second = newStream(0);
  Gate gate(first);
  OK(append(first, 1));
  ANSWER(cuStreamQuery(nullptr));
  ANSWER(cuStreamQuery(second));
  OK(append(nullptr, 2));
  ANSWER(cuStreamQuery(second));
  OK(append(second, 3));
  OK(append(CU_STREAM_LEGACY, 4));
  OK(append(CU_STREAM_PER_THREAD, 5));
  OK(launch("append", stream, data + 4, 9));
  // NVIDIA's driver may hold up any stream while a host function runs.
  if (!recording()) OK(cuStreamSynchronize(stream));
  gate.open();
  EXPECT_EQ(read(data, 2), (std::vector{12345, 9}));
}

TEST_F(Streams, EachThreadHasItsOwnDefaultStream) {
  ONLY_ON_REWARP();
  const auto query = reinterpret_cast<PFN_cuStreamQuery_v7000_ptsz>(findFunction("cuStreamQuery", 13000, 2));
  const auto copy = reinterpret_cast<PFN_cuMemcpyDtoH_v7000_ptds>(findFunction("cuMemcpyDtoH", 13000, 2));
  Gate gate(CU_STREAM_PER_THREAD);
  EXPECT_EQ(query(nullptr), CUDA_ERROR_NOT_READY);
  std::thread([&] {
    int value = 0;
    OK(cuCtxSetCurrent(context));
    OK(append(CU_STREAM_PER_THREAD, 1));
    OK(copy(&value, data, sizeof value));
    EXPECT_EQ(value, 1);
  }).join();
}

TEST_F(Streams, EventsMeasureTime) {
  CUevent start = newEvent(), end = newEvent(), untimed = newEvent(CU_EVENT_DISABLE_TIMING);
  float milliseconds = 0;
  ANSWER(cuEventElapsedTime(&milliseconds, start, end));
  OK(cuEventRecord(start, stream));
  OK(cuEventSynchronize(start));
  Gate gate(stream);
  OK(cuEventRecordWithFlags(end, stream, 0));
  OK(cuEventRecord(untimed, stream));
  ANSWER(cuEventElapsedTime(&milliseconds, start, end));
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  gate.open();
  OK(cuEventSynchronize(untimed));
  OK(cuEventElapsedTime(&milliseconds, start, end));
  EXPECT_GE(milliseconds, 4);
  ANSWER(cuEventElapsedTime(&milliseconds, start, untimed));
  ANSWER(cuEventCreate(&end, CU_EVENT_INTERPROCESS));
  ANSWER(cuEventRecordWithFlags(end, stream, CU_EVENT_RECORD_EXTERNAL));
  ANSWER(cuStreamWaitEvent(stream, end, CU_EVENT_WAIT_EXTERNAL));
  ANSWER(cuEventDestroy(nullptr));
}

TEST_F(Streams, CallbacksSeeEarlierWorkAndMayNotAddMore) {
  ONLY_ON_REWARP();  // NVIDIA's driver hangs.
  struct State {
    int* number;
    int seen;
    CUresult reentry;
  } state{newPinned()};
  OK(launch("append", stream, state.number, 6));
  const auto callback = [](CUstream own, CUresult status, void* pointer) {
    auto& state = *static_cast<State*>(pointer);
    state.seen = *state.number + status;
    state.reentry = cuStreamSynchronize(own);
  };
  OK(cuStreamAddCallback(stream, callback, &state, 0));
  OK(cuStreamSynchronize(stream));
  EXPECT_EQ(state.seen, 6);
  EXPECT_EQ(state.reentry, CUDA_ERROR_NOT_PERMITTED);
}

TEST_F(Streams, KeepTheirProperties) {
  int least = 1, greatest = 0, priority = 0;
  OK(cuCtxGetStreamPriorityRange(&least, &greatest));
  ANSWER(least);
  ANSWER(greatest);
  CUstream urgent = nullptr;
  OK(cuStreamCreateWithPriority(&urgent, 0, -100));
  OK(cuStreamGetPriority(urgent, &priority));
  EXPECT_EQ(priority, greatest);
  unsigned flags = 0;
  OK(cuStreamGetFlags(stream, &flags));
  EXPECT_EQ(flags, CU_STREAM_NON_BLOCKING);
  CUcontext owner = nullptr;
  CUdevice device = -1;
  OK(cuStreamGetCtx(stream, &owner));
  OK(cuStreamGetDevice(stream, &device));
  EXPECT_TRUE(owner == context && device == 0);
  unsigned long long firstId = 0, secondId = 0;
  OK(cuStreamGetId(stream, &firstId));
  OK(cuStreamGetId(nullptr, &secondId));
  EXPECT_NE(firstId, secondId);
  CUstreamAttrValue value{};
  OK(cuStreamGetAttribute(stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
  ANSWER(value.syncPolicy);
  value.syncPolicy = CU_SYNC_POLICY_YIELD;
  OK(cuStreamSetAttribute(urgent, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
  OK(cuStreamCopyAttributes(stream, urgent));
  value = {};
  OK(cuStreamGetAttribute(stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
  ANSWER(value.syncPolicy);
  ANSWER(cuStreamGetAttribute(stream, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value));
  ANSWER(cuStreamCreate(&urgent, 8));
  ANSWER(cuStreamDestroy(nullptr));
}

TEST_F(Streams, WaitForWordsAndWriteThem) {
  ONLY_ON_REWARP();  // With NVIDIA's driver, a stream that waits for a word can hold up the one that writes it.
  CUstream writer = newStream();
  OK(cuMemsetD32(data + 8, 0xfffffff0, 1));
  OK(cuCtxSynchronize());
  // The comparison wraps, so 0xfffffff0 is below 5.
  OK(cuStreamWaitValue32(stream, data + 8, 5, CU_STREAM_WAIT_VALUE_GEQ));
  OK(cuStreamWaitValue64(stream, data + 16, uint64_t{1} << 40, CU_STREAM_WAIT_VALUE_AND));
  OK(append(stream, 2));
  OK(append(writer, 1));
  OK(cuStreamWriteValue64(writer, data + 16, uint64_t{3} << 40, 0));
  OK(cuStreamSynchronize(writer));
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  OK(cuStreamWriteValue32(writer, data + 8, 6, 0));
  CUstreamBatchMemOpParams batch[3] = {};
  batch[0].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, data + 8, {6}, CU_STREAM_WAIT_VALUE_EQ};
  batch[1].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, data + 8, {0}, CU_STREAM_WAIT_VALUE_NOR};
  batch[2].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, data + 4, {7}};
  OK(cuStreamBatchMemOp(stream, 3, batch, 0));
  EXPECT_EQ(read(data, 6), (std::vector{12, 7, 6, 0, 0, 3 << 8}));
  EXPECT_EQ(cuStreamWriteValue32(stream, data + 1, 0, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuStreamWaitValue32(stream, 4096, 0, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Streams, AWholeContextCanRecordAndWait) {
  CUevent all = newEvent(CU_EVENT_DISABLE_TIMING);
  Gate gate(stream);
  OK(append(stream, 1));
  OK(cuCtxRecordEvent(context, all));
  OK(cuCtxWaitEvent(context, all));
  OK(append(nullptr, 2));
  EXPECT_EQ(cuEventQuery(all), CUDA_ERROR_NOT_READY);
  gate.open();
  EXPECT_EQ(word(), 12);
}

long residentKilobytes() {
  const std::string status = contentOf("/proc/self/status");
  return std::stol(status.substr(status.find("VmRSS:") + 6));
}

TEST_F(Streams, SixteenThreadsLaunchAndAllocateInFlatMemory) {
  ONLY_ON_REWARP();
  constexpr int kThreads = 16, kBatches = 25, kLaunches = 50;
  const auto work = [this](int index) {
    OK(cuCtxSetCurrent(context));
    for (int batch = 0; batch < kBatches; ++batch) {
      CUstream own = newStream(index % 2);
      CUdeviceptr total = 0;
      OK(cuMemAlloc(&total, sizeof(int)));
      OK(cuMemsetD32Async(total, 0, 1, own));
      for (int i = 0; i < kLaunches; ++i) {
        CUdeviceptr scratch = 0;
        OK(cuMemAllocAsync(&scratch, 4 + 1000 * (i % 7), own));
        OK(cuMemcpyDtoDAsync(scratch, total, sizeof(int), own));
        OK(launch("add", own, scratch, index + 1));
        OK(cuMemcpyDtoDAsync(total, scratch, sizeof(int), own));
        OK(cuMemFreeAsync(scratch, own));
      }
      int sum = 0;
      OK(cuMemcpyDtoHAsync(&sum, total, sizeof sum, own));
      ASSERT_EQ(sum, kLaunches * (index + 1));
      OK(cuMemFree(total));
      OK(cuStreamDestroy(own));
    }
  };
  // Five rounds make 100,000 launches and as many allocations. The first two warm the allocators up.
  std::vector<long> resident;
  for (int round = 0; round < 5; ++round) {
    std::vector<std::jthread> threads;
    for (int index = 0; index < kThreads; ++index) threads.emplace_back(work, index);
    threads.clear();
    resident.push_back(residentKilobytes());
  }
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_LT(resident.back() - resident[1], 4096) << testing::PrintToString(resident);
#endif
}

}  // namespace
