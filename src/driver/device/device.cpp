#include "driver/device/device.h"

#include <algorithm>

#include "support/bits.h"
#include "support/poll.h"

namespace rewarp::device {

uint32_t Capacity::blocksOf(uint64_t blockThreads, uint64_t blockSharedBytes) const {
  const uint64_t taken = alignUp(blockSharedBytes + reservedSharedBytes, sharedGranule);
  const uint64_t byThreads = threads / alignUp(blockThreads, ir::kWarpSize);
  const uint64_t bySharedMemory = taken != 0 ? sharedBytes / taken : blocks;
  return std::clamp<uint64_t>(std::min(byThreads, bySharedMemory), 1, blocks);
}

void Queue::replay(std::span<const SeriesStep> steps, std::shared_ptr<Recording>& /*recording*/) {
  for (const SeriesStep& step : steps) {
    const auto* each = std::get_if<KernelLaunch>(&step);
    each != nullptr ? launch(*each->kernel, each->launch) : copy(std::get<Copy>(step));
  }
}

void Queue::await(std::function<bool()> condition) {
  call([condition = std::move(condition)] { pollUntil(condition); });
}

}  // namespace rewarp::device
