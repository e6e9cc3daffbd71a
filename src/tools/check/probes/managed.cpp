// Managed memory keeps its content as it moves between the host and the GPU. The probe also tells how fast kernels
// reach it, which shows whether it moves at all.
#include <algorithm>

#include "tools/check/probes/kernels.h"

namespace {

using namespace rewarp::probe;

constexpr unsigned kWords = 1 << 19, kBytes = kWords * sizeof(unsigned), kPasses = 8;

/// Increments each word `kPasses` times, and gives the seconds for all but the first.
double timePasses(CUdeviceptr words) {
  CUevent start = nullptr, end = nullptr;
  REQUIRE(cuEventCreate, &start, 0);
  REQUIRE(cuEventCreate, &end, 0);
  for (unsigned pass = 0; pass < kPasses; ++pass) {
    launch("increment", {.blocks = 256, .threads = 256}, words, kWords);
    if (pass == 0) REQUIRE(cuEventRecord, start, nullptr);
  }
  float milliseconds = 0;
  REQUIRE(cuEventRecord, end, nullptr);
  REQUIRE(cuCtxSynchronize);
  REQUIRE(cuEventElapsedTime, &milliseconds, start, end);
  return milliseconds / 1e3;
}

}  // namespace

int main() {
  const std::string device = openDevice();
  CUdeviceptr managed = 0;
  REQUIRE(cuMemAllocManaged, &managed, kBytes, CU_MEM_ATTACH_GLOBAL);
  auto* const words = reinterpret_cast<unsigned*>(managed);
  std::fill_n(words, kWords, 5);
  const double ratio = timePasses(managed) / timePasses(upload(std::vector<unsigned>(kWords)));

  std::for_each(words, words + kWords, [](unsigned& word) { word *= 2; });
  REQUIRE(cuMemPrefetchAsync, managed, kBytes, {CU_MEM_LOCATION_TYPE_DEVICE, 0}, 0, nullptr);
  launch("increment", {.blocks = 256, .threads = 256}, managed, kWords);
  REQUIRE(cuMemPrefetchAsync, managed, kBytes, {CU_MEM_LOCATION_TYPE_HOST, 0}, 0, nullptr);
  expectWords(managed, std::vector<unsigned>(kWords, 2 * (5 + kPasses) + 1), "managed memory changes as it moves");
  std::printf("%s, where it takes %.1f times as long as device memory\n", device.c_str(), ratio);
}
