// Every kind of atomic works on every kind of memory, although a Radeon's bus carries only some.
#include <bit>

#include "tools/check/probes/kernels.h"

namespace {

using namespace rewarp::probe;

constexpr unsigned kBlocks = 8, kThreads = 128, kAll = kBlocks * kThreads;

void combineIn(CUdeviceptr words, const std::string& kind) {
  const std::vector<unsigned> before = {0, 0, 0, 0, ~0U, 0, 0, 0, 0};
  REQUIRE(cuMemcpyHtoD, words, before.data(), before.size() * sizeof(unsigned));
  launch("combine", {.blocks = kBlocks, .threads = kThreads}, words);
  expectWords(words,
              {3 * kAll, kAll - 1, -(kAll - 1), 0x7fffffff, 0xc0000000, kAll, kAll % 100, 100 - kAll % 100,
               std::bit_cast<unsigned>(float{kAll})},
              "atomics on " + kind + " memory are lost");
}

}  // namespace

int main() {
  const std::string device = openDevice();
  alignas(4096) static unsigned own[1024];
  CUdeviceptr managed = 0, registered = 0;
  REQUIRE(cuMemAllocManaged, &managed, sizeof own, CU_MEM_ATTACH_GLOBAL);
  REQUIRE(cuMemHostRegister, own, sizeof own, CU_MEMHOSTREGISTER_DEVICEMAP);
  REQUIRE(cuMemHostGetDevicePointer, &registered, own, 0);
  combineIn(upload(std::vector<unsigned>(16)), "device");
  combineIn(managed, "managed");
  combineIn(addressOf(pinnedWords(16)), "pinned");
  combineIn(registered, "registered");
  std::puts(device.c_str());
}
