#pragma once

#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "support/pages.h"

namespace rewarp::device::cpu {

/// Device memory. It lies apart from the host's heap and between guard pages, so that a kernel that runs past the end
/// of a buffer faults or hits another buffer, as on a GPU, and does not corrupt the application.
class Heap {
 public:
  explicit Heap(uint64_t capacity) : capacity_(capacity) {}

  /// Aligned to 512 bytes. Throws OutOfMemory.
  uint64_t allocate(size_t bytes);
  void release(uint64_t address, size_t bytes);
  uint64_t freeBytes();

 private:
  std::mutex mutex_;
  const uint64_t capacity_;
  uint64_t used_ = 0;
  std::unordered_map<uint64_t, Pages> large_;
  std::vector<Pages> slabs_;
  std::map<size_t, std::vector<uint64_t>> freeBySize_;
};

}  // namespace rewarp::device::cpu
