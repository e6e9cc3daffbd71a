#include <functional>
#include <thread>

#include "graph_fixture.h"

namespace {

class Captures : public Graphs {
 protected:
  void begin(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) { OK(cuStreamBeginCapture(stream, mode)); }
  CUresult end() { return cuStreamEndCapture(stream, &graph); }

  static CUstreamCaptureStatus statusOf(CUstream of) {
    CUstreamCaptureStatus status{};
    EXPECT_OK(cuStreamIsCapturing(of, &status));
    return status;
  }

  /// The call's result times 1000, plus the result of ending the capture that it was made in.
  int during(const std::function<CUresult()>& call, CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) {
    begin(mode);
    EXPECT_OK(append(stream, 1));
    const CUresult result = call();
    return result * 1000 + end();
  }

  void link(CUstream from, CUstream to) {
    CUevent event = newEvent();
    OK(cuEventRecord(event, from));
    OK(cuStreamWaitEvent(to, event, 0));
  }
};

TEST_F(Captures, FollowForksAndJoins) {
  CUstream side = newStream();
  int* pinned = newPinned();
  begin();
  OK(append(stream, 1));
  link(stream, side);
  EXPECT_EQ(statusOf(side), CU_STREAM_CAPTURE_STATUS_ACTIVE);
  OK(append(side, 2));
  OK(cuMemsetD32Async(data + 4, 7, 1, stream));
  link(side, stream);
  OK(cuMemcpyDtoHAsync(pinned, data, 8, stream));
  OK(cuLaunchHostFunc(stream, [](void* number) { ++*static_cast<int*>(number); }, pinned));
  OK(end());
  EXPECT_EQ(statusOf(side), CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_EQ(word(), 0);
  size_t edges = 0;
  OK(cuGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
  ANSWER(nodeCount());
  ANSWER(edges);
  EXPECT_EQ(resultOf(instantiate()), 12);
  EXPECT_EQ(std::vector(pinned, pinned + 2), (std::vector{13, 7}));
}

TEST_F(Captures, CanBeEditedWhileTheyRun) {
  CUgraphNode first = addAppend(graph, 1);
  OK(cuStreamBeginCaptureToGraph(stream, graph, &first, nullptr, 1, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(append(stream, 2));
  CUstreamCaptureStatus status;
  cuuint64_t id = 0, sameId = 1;
  CUgraph recorded = nullptr;
  const CUgraphNode* nodes = nullptr;
  size_t count = 0;
  OK(cuStreamGetCaptureInfo(stream, &status, &id, &recorded, &nodes, nullptr, &count));
  ASSERT_TRUE(recorded == graph && count == 1);
  CUgraphNode added = addAppend(graph, 3, {nodes[0]});
  OK(cuStreamUpdateCaptureDependencies(stream, &added, nullptr, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  OK(VARIANT(cuStreamUpdateCaptureDependencies, 11030)(stream, &first, 1, CU_STREAM_ADD_CAPTURE_DEPENDENCIES));
  OK(VARIANT(cuStreamGetCaptureInfo, 11030)(stream, &status, nullptr, nullptr, &nodes, &count));
  EXPECT_EQ(count, 2U);
  OK(VARIANT(cuStreamGetCaptureInfo, 10010)(stream, &status, &sameId));
  EXPECT_EQ(id, sameId);
  OK(append(stream, 4));
  OK(end());
  EXPECT_EQ(resultOf(instantiate()), 1234);
}

TEST_F(Captures, TurnAllocationsIntoNodes) {
  CUdeviceptr first = 0, second = 0, kept = 0;
  OK(VARIANT(cuStreamBeginCapture, 10000)(stream));
  for (CUdeviceptr* scratch : {&first, &second}) {
    OK(cuMemAllocAsync(scratch, kBytes, stream));
    OK(cuMemcpyDtoDAsync(*scratch, data, 4, stream));
    OK(launch("append", stream, *scratch, 3));
    OK(cuMemcpyDtoDAsync(data, *scratch, 4, stream));
    OK(cuMemFreeAsync(*scratch, stream));
  }
  OK(cuMemAllocAsync(&kept, kBytes, stream));
  OK(end());
  ANSWER(first == second);
  ANSWER(nodeCount());
  CUgraphExec executable = instantiate(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
  EXPECT_EQ(resultOf(executable), 33);
  EXPECT_EQ(resultOf(executable), 33);
  OK(cuMemFree(kept));
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphDestroy(graph));
}

TEST_F(Captures, RefuseWhatCannotBeReplayed) {
  CUdeviceptr memory = 0;
  CUevent event = newEvent(), outside = newEvent();
  CUstream side = newStream();
  int value = 0;
  addAppend(graph, 1);
  CUgraphExec executable = instantiate();
  OK(cuEventRecord(outside, side));
  ANSWER(end());
  ANSWER(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL));
  ANSWER(during([&] { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL); }));
  ANSWER(during([&] { return cuStreamSynchronize(stream); }));
  ANSWER(during([&] { return cuStreamQuery(stream); }));
  ANSWER(during([&] { return cuStreamSynchronize(side); }));
  ANSWER(during([&] { return cuStreamQuery(side); }));
  ANSWER(during([&] { return cuEventQuery(outside); }));
  ANSWER(during([&] { return cuEventSynchronize(outside); }));
  ANSWER(during([&] { return cuEventQuery(outside); }, CU_STREAM_CAPTURE_MODE_RELAXED));
  ANSWER(during([&] { return cuCtxSynchronize(); }, CU_STREAM_CAPTURE_MODE_RELAXED));
  ANSWER(during([&] { return cuMemAlloc(&memory, 4); }));
  ANSWER(during([&] { return cuMemAlloc(&memory, 4); }, CU_STREAM_CAPTURE_MODE_RELAXED));
  ANSWER(during([&] { return cuMemcpyDtoH(&value, data, 4); }));
  ANSWER(during([&] { return cuMemcpyHtoDAsync(data, &value, 4, stream); }));
  ANSWER(during([&] { return cuStreamAddCallback(stream, [](auto...) {}, nullptr, 0); }));
  ANSWER(during([&] { return cuGraphLaunch(executable, stream); }));
  ANSWER(during([&] { return cuStreamWaitEvent(stream, outside, 0); }));
  ANSWER(during([&] { return cuStreamWaitEvent(stream, outside, CU_EVENT_WAIT_EXTERNAL); }));
  ANSWER(during([&] { return cuStreamWaitEvent(stream, newEvent(), 0); }));
  ANSWER(during([&] { return cuMemFreeAsync(data, stream); }));
  ANSWER(during([&] { return cuMemsetD32Async(data + 1, 0, 1, stream); }));
  ANSWER(during([&] { return cuEventRecord(event, stream), cuEventSynchronize(event); }));
  ANSWER(cuEventQuery(event));
  ANSWER(cuStreamWaitEvent(side, event, 0));
  ANSWER(during([&] { return cuStreamQuery(stream), append(stream, 1); }));
  ANSWER(during([&] { return link(stream, side), append(side, 1); }));
  ANSWER(during([&] { return link(stream, side), CUDA_SUCCESS; }));
  ANSWER(during([&] { return link(stream, side), cuStreamEndCapture(side, &graph); }));
}

TEST_F(Captures, KeepTheLegacyStreamOut) {
  CUstreamCaptureStatus status;
  ANSWER(during([&] { return append(nullptr, 1); }));
  stream = newStream(0);
  ANSWER(during([&] { return append(nullptr, 1); }));
  ANSWER(during([&] { return cuStreamIsCapturing(nullptr, &status); }));
  stream = CU_STREAM_PER_THREAD;
  ANSWER(during([&] { return CUDA_SUCCESS; }));
}

TEST_F(Captures, RestrictOtherThreadsByMode) {
  const auto elsewhere = [&](CUstreamCaptureMode own, const std::function<CUresult()>& call) {
    CUresult result{};
    std::thread([&] {
      OK(cuCtxSetCurrent(context));
      OK(cuThreadExchangeStreamCaptureMode(&own));
      EXPECT_EQ(own, CU_STREAM_CAPTURE_MODE_GLOBAL);
      result = call();
    }).join();
    return result;
  };
  CUdeviceptr memory = 0;
  const auto allocate = [&] { return cuMemAlloc(&memory, 4); };
  constexpr auto kGlobal = CU_STREAM_CAPTURE_MODE_GLOBAL, kLocal = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  ANSWER(during([&] { return elsewhere(kGlobal, allocate); }));
  ANSWER(during([&] { return elsewhere(kLocal, allocate); }));
  ANSWER(during([&] { return elsewhere(kGlobal, allocate); }, kLocal));
  ANSWER(during([&] { return elsewhere(kGlobal, [&] { return end(); }); }));
}

}  // namespace
