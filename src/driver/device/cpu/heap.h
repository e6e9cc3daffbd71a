#pragma once

#include <map>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "support/pages.h"

namespace rewarp::device::cpu {

/// Device memory. It lies apart from the host's heap and between guard pages, so that a kernel that runs past the end
/// of a buffer faults or hits another buffer, as on a GPU, and does not corrupt the application.
///
/// A large buffer has pages of its own. A small one is a block of a slab, whose blocks all have the same size. A freed
/// block stays warm, ready for the next request, until so many are that all their memory goes back to the system.
class Heap {
 public:
  explicit Heap(uint64_t capacity) : capacity_(capacity) {}

  /// Aligned to 512 bytes. Throws OutOfMemory.
  uint64_t allocate(size_t bytes);
  void release(uint64_t address, size_t bytes);
  uint64_t freeBytes();

 private:
  struct Slab {
    Pages pages;
    std::vector<uint32_t> cold;  ///< The offsets of its free blocks that are not warm, in falling order.
  };

  struct SizeClass {
    std::vector<uint64_t> warm;
    std::set<uint64_t> slabsWithRoom;  ///< Those with a cold block.
  };

  uint64_t takeBlock(size_t blockBytes);
  void coolDown(SizeClass& blocks, size_t blockBytes);

  std::mutex mutex_;
  const uint64_t capacity_;
  uint64_t used_ = 0, warmBytes_ = 0;
  std::unordered_map<uint64_t, Pages> large_;
  std::map<uint64_t, Slab> slabs_;  ///< By address.
  std::map<size_t, SizeClass> classes_;
};

}  // namespace rewarp::device::cpu
