#include "math/host.h"

#include <cuda.h>

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <mutex>

#include "math/operands.h"
#include "math/portable/matrix.h"

namespace rewarp::math {
namespace {

/// Pinned memory for staging. A block is given up on a thread that may not call the driver, so it waits here.
class StagingPool {
 public:
  std::shared_ptr<char> take(Stream stream, size_t wanted) {
    unsigned long long context = 0;
    check(cuCtxGetId(nullptr, &context), "find the context");
    const Key key{context, std::bit_ceil(std::max<size_t>(wanted, 4096))};
    char* block = reuse(key);
    if (block == nullptr) {
      if (!isCapturing(stream)) trim(context);
      block = allocate(key.second);
    }
    return {block, [this, key](char* finished) {
              const std::lock_guard lock(mutex_);
              idle_.emplace(key, finished);
            }};
  }

 private:
  using Key = std::pair<uint64_t, size_t>;  // A context and a size.
  static constexpr size_t kLargestKept = size_t{16} << 20;

  static char* allocate(size_t bytes) {
    // Allocating is harmless to a capture, but only this mode permits it.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    void* block = nullptr;
    cuThreadExchangeStreamCaptureMode(&mode);
    const CUresult result = cuMemHostAlloc(&block, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    cuThreadExchangeStreamCaptureMode(&mode);
    check(result, "allocate pinned memory");
    return static_cast<char*>(block);
  }

  char* reuse(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto node = idle_.extract(key);
    return node ? node.mapped() : nullptr;
  }

  void trim(uint64_t context) {
    for (size_t bytes = kLargestKept * 2; bytes != 0; bytes *= 2) {
      while (char* block = reuse({context, bytes})) cuMemFreeHost(block);
    }
  }

  std::mutex mutex_;
  std::multimap<Key, char*> idle_;
};

int64_t stagedBatchBytes(const Region& region) {
  return piecesOf(((region.columns - 1) * region.leading + region.rows) * bytesOf(region.type), 16) * 16;
}

bool needsStaging(const Region& region) { return region.data != nullptr && !region.empty(); }

void transfer(Stream stream, const Region& region, const Region& staged, bool toDevice) {
  const int64_t size = bytesOf(region.type);
  const Transfer work{
      region.data,           staged.at<char>(),         region.rows * size,        region.columns,  region.batches,
      region.leading * size, region.batchStride * size, staged.batchStride * size, region.indirect, toDevice};
  launch(stream, vectorPtx, "transfer", piecesOf(work.runBytes, 16) * work.runs * work.batches, work);
}

}  // namespace

void runOnHost(Stream stream, Regions regions, std::function<void(const Regions&)> work) {
  if (prefersHost()) {
    return enqueue(stream, [regions = std::move(regions), work = std::move(work)] {
      for (const Region& region : regions) requireMemory(region);
      work(regions);
    });
  }

  size_t bytes = 0;
  for (const Region& region : regions) bytes += needsStaging(region) ? stagedBatchBytes(region) * region.batches : 0;
  static StagingPool& pool = *new StagingPool;
  const std::shared_ptr<char> block = pool.take(stream, bytes);
  Regions staged = regions;
  char* next = block.get();
  for (size_t i = 0; i < regions.size(); ++i) {
    staged[i].indirect = false;
    if (!needsStaging(regions[i])) continue;
    staged[i].data = next;
    staged[i].batchStride = stagedBatchBytes(regions[i]) / bytesOf(regions[i].type);
    next += stagedBatchBytes(regions[i]) * regions[i].batches;
    // Results are copied in as well, because the work may leave parts of them alone.
    transfer(stream, regions[i], staged[i], false);
  }
  enqueue(stream, [staged, block, work = std::move(work)] { work(staged); });
  for (size_t i = 0; i < regions.size(); ++i) {
    if (regions[i].written && needsStaging(regions[i])) transfer(stream, regions[i], staged[i], true);
  }
  // Holds the block until the copies back are done.
  enqueue(stream, [block] {});
}

}  // namespace rewarp::math
