#include "driver/device/cpu/heap.h"

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace rewarp::device::cpu {
namespace {

constexpr size_t kSlabBytes = 2 << 20, kLargeBytes = kSlabBytes / 8;

size_t sizeClass(size_t bytes) { return std::bit_ceil(std::max<size_t>(bytes, 512)); }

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
    const size_t size = sizeClass(bytes);
    std::vector<uint64_t>& free = freeBySize_[size];
    if (free.empty()) {
      const auto slab = reinterpret_cast<uint64_t>(slabs_.emplace_back(kSlabBytes + kPageBytes).data());
      for (size_t end = kSlabBytes; end > 0; end -= size) free.push_back(slab + end - size);
    }
    address = free.back();
    free.pop_back();
  }
  used_ += bytes;
  return address;
}

void Heap::release(uint64_t address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > kLargeBytes) {
    large_.erase(address);
  } else {
    freeBySize_[sizeClass(bytes)].push_back(address);
  }
  used_ -= bytes;
}

uint64_t Heap::freeBytes() {
  const std::lock_guard lock(mutex_);
  return capacity_ - used_;
}

}  // namespace rewarp::device::cpu
