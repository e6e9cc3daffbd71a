#include "driver/device/cpu/heap.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "support/bits.h"
#include "support/error.h"

namespace rewarp::device::cpu {
namespace {

constexpr size_t kSlabBytes = 2 << 20, kLargeBytes = kSlabBytes / 8, kMostWarmBytes = 32 << 20;

size_t blockBytesFor(size_t bytes) { return std::bit_ceil(std::max<size_t>(bytes, 512)); }

/// Gives back the pages that lie wholly in free blocks. The offsets of those are in falling order.
void discardFreePages(const Pages& pages, const std::vector<uint32_t>& offsets, size_t blockBytes) {
  for (size_t next = 0; next < offsets.size();) {
    const size_t end = (offsets[next] + blockBytes) / kPageBytes * kPageBytes;
    size_t start = offsets[next++];
    while (next < offsets.size() && offsets[next] + blockBytes == start) start = offsets[next++];
    start = alignUp(start, kPageBytes);
    if (start < end) pages.discard(start, end - start);
  }
}

}  // namespace

uint64_t Heap::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > capacity_ - used_) {
    fail(Status::OutOfMemory, "cannot allocate {} bytes: {} are free", bytes, capacity_ - used_);
  }
  uint64_t address = 0;
  if (bytes > kLargeBytes) {
    // A GPU maps whole 2 MB pages, and programs that read a little past a buffer get away with it there.
    Pages pages(bytes + kPageBytes);
    address = reinterpret_cast<uint64_t>(pages.data());
    large_.emplace(address, std::move(pages));
  } else {
    address = takeBlock(blockBytesFor(bytes));
  }
  used_ += bytes;
  return address;
}

uint64_t Heap::takeBlock(size_t blockBytes) {
  SizeClass& blocks = classes_[blockBytes];
  if (!blocks.warm.empty()) {
    const uint64_t address = blocks.warm.back();
    blocks.warm.pop_back();
    warmBytes_ -= blockBytes;
    return address;
  }
  if (blocks.slabsWithRoom.empty()) {
    Slab slab{.pages = Pages(kSlabBytes + kPageBytes)};
    for (size_t end = kSlabBytes; end > 0; end -= blockBytes) slab.cold.push_back(end - blockBytes);
    const auto start = reinterpret_cast<uint64_t>(slab.pages.data());
    slabs_.emplace(start, std::move(slab));
    blocks.slabsWithRoom.insert(start);
  }
  const uint64_t start = *blocks.slabsWithRoom.begin();
  std::vector<uint32_t>& cold = slabs_.at(start).cold;
  const uint64_t address = start + cold.back();
  cold.pop_back();
  if (cold.empty()) blocks.slabsWithRoom.erase(start);
  return address;
}

void Heap::release(uint64_t address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  used_ -= bytes;
  if (bytes > kLargeBytes) return static_cast<void>(large_.erase(address));
  classes_[blockBytesFor(bytes)].warm.push_back(address);
  warmBytes_ += blockBytesFor(bytes);
  if (warmBytes_ <= kMostWarmBytes) return;
  for (auto& [blockBytes, blocks] : classes_) coolDown(blocks, blockBytes);
  warmBytes_ = 0;
}

void Heap::coolDown(SizeClass& blocks, size_t blockBytes) {
  std::set<uint64_t> changed;
  for (const uint64_t address : std::exchange(blocks.warm, {})) {
    auto& [start, slab] = *std::prev(slabs_.upper_bound(address));
    slab.cold.push_back(address - start);
    changed.insert(start);
  }
  for (const uint64_t start : changed) {
    Slab& slab = slabs_.at(start);
    if (slab.cold.size() == kSlabBytes / blockBytes) {
      blocks.slabsWithRoom.erase(start);
      slabs_.erase(start);
      continue;
    }
    std::ranges::sort(slab.cold, std::greater());
    discardFreePages(slab.pages, slab.cold, blockBytes);
    blocks.slabsWithRoom.insert(start);
  }
}

uint64_t Heap::freeBytes() {
  const std::lock_guard lock(mutex_);
  return capacity_ - used_;
}

}  // namespace rewarp::device::cpu
