#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace rewarp::sim {

/// The GPUs' page table. An address need not be the host's: pinned memory gets a second one.
class AddressSpace {
 public:
  struct Region {
    uint64_t address = 0;
    uint64_t size = 0;
    std::byte* host = nullptr;

    bool holds(uint64_t start, uint64_t bytes) const {
      return start - address < size && bytes <= size - (start - address);
    }
  };

  void map(const Region& region) { regions_[region.address] = region; }
  void unmap(uint64_t address) {
    regions_.erase(address);
    recent_ = {};
  }

  /// These throw IllegalAddress unless all the bytes lie in one region.
  const Region& regionOf(uint64_t address, uint64_t bytes) {
    if (!recent_.holds(address, bytes)) recent_ = search(address, bytes);
    return recent_;
  }
  std::byte* translate(uint64_t address, uint64_t bytes) {
    const Region& region = regionOf(address, bytes);
    return region.host + (address - region.address);
  }
  template <class T>
  T& at(uint64_t address) {
    return *reinterpret_cast<T*>(translate(address, sizeof(T)));
  }

 private:
  Region search(uint64_t address, uint64_t bytes) const;

  std::map<uint64_t, Region> regions_;
  Region recent_;
};

}  // namespace rewarp::sim
