// Writes are seen where CUDA promises it: between blocks after a fence, and between a running kernel and the host.
#include <atomic>

#include "tools/check/probes/kernels.h"

int main() {
  using namespace rewarp::probe;
  const std::string device = openDevice();
  constexpr unsigned kBlocks = 16, kRounds = 8;
  const CUdeviceptr lock = upload<unsigned>({0}), count = upload<unsigned>({0});
  launch("countUnderLock", {.blocks = kBlocks}, lock, count);
  expectWords(count, {kBlocks * kRounds}, "a fence does not show one block's writes to another");

  volatile unsigned* const words = startKernelThatWaitsForHost();
  words[2] = 21;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  words[1] = 1;
  expectWords(addressOf(words), {1, 1, 42}, "a running kernel does not see the host's writes");

  // A probe that prints nothing has failed, so this tests a kernel's printf.
  launch("printLine", {}, upload(std::vector(device.c_str(), device.c_str() + device.size() + 1)));
  REQUIRE(cuCtxSynchronize);
}
