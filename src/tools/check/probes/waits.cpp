// No stream's wait holds up the work that would end it. Where one does, this probe runs out of time.
#include "tools/check/probes/kernels.h"

namespace {

using namespace rewarp::probe;

void freeBesideRunningKernel() {
  const CUstream stream = newStream();
  volatile unsigned* const words = startKernelThatWaitsForHost();
  CUdeviceptr buffer = 0;
  REQUIRE(cuMemAllocAsync, &buffer, 1 << 20, stream);
  REQUIRE(cuMemFreeAsync, buffer, stream);
  REQUIRE(cuStreamSynchronize, stream);
  words[1] = 1;
  REQUIRE(cuCtxSynchronize);
}

/// More streams wait than the GPU has queues. A copy releases the first, and each of them the next.
void waitInChain() {
  constexpr unsigned kStreams = 8;
  const CUdeviceptr words = upload(std::vector<unsigned>(kStreams + 1));
  for (unsigned i = kStreams; i-- > 0;) {
    const CUstream stream = newStream();
    REQUIRE(cuStreamWaitValue32, stream, words + i * sizeof(unsigned), 1, CU_STREAM_WAIT_VALUE_EQ);
    launch("increment", {.stream = stream}, words + (i + 1) * sizeof(unsigned), 1U);
  }
  volatile unsigned* const one = pinnedWords(1);
  *one = 1;
  REQUIRE(cuMemcpyAsync, words, addressOf(one), sizeof(unsigned), newStream());
  expectWords(words, std::vector<unsigned>(kStreams + 1, 1), "a stream did not wait for its word");
}

/// Each GPU waits for an event of the other.
void waitAcrossGpus() {
  CUcontext contexts[2] = {};
  CUstream streams[2] = {};
  CUevent events[2] = {};
  for (const int gpu : {0, 1}) {
    REQUIRE(cuDevicePrimaryCtxRetain, &contexts[gpu], gpu);
    REQUIRE(cuCtxSetCurrent, contexts[gpu]);
    REQUIRE(cuEventCreate, &events[gpu], CU_EVENT_DISABLE_TIMING);
    streams[gpu] = newStream();
  }
  volatile unsigned* const words = pinnedWords(3);
  for (unsigned turn = 0; turn < 4; ++turn) {
    const unsigned gpu = turn % 2;
    REQUIRE(cuCtxSetCurrent, contexts[gpu]);
    REQUIRE(cuStreamWaitEvent, streams[gpu], events[1 - gpu], 0);
    if (turn == 0) REQUIRE(cuStreamWaitValue32, streams[gpu], addressOf(words + 1), 1, CU_STREAM_WAIT_VALUE_EQ);
    REQUIRE(cuStreamWriteValue32, streams[gpu], addressOf(words), turn, 0);
    REQUIRE(cuEventRecord, events[gpu], streams[gpu]);
  }
  words[1] = 1;
  expectWords(addressOf(words), {3}, "one GPU did not wait for the other");
}

}  // namespace

int main() {
  const std::string device = openDevice();
  int count = 0;
  REQUIRE(cuDeviceGetCount, &count);
  freeBesideRunningKernel();
  waitInChain();
  if (count > 1) waitAcrossGpus();
  std::puts(device.c_str());
}
