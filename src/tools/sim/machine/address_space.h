#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

namespace rewarp::sim {

/// The GPUs' page table. An address need not be the host's: pinned memory gets a second one.
class AddressSpace {
 public:
  struct Region {
    uint64_t address = 0;
    uint64_t size = 0;
    std::byte* host = nullptr;
    bool onHost = false;  ///< It lies across the bus, and not in video memory.
    /// The host sees each access at once, so the GPU's L2 cache neither holds it nor does its atomics.
    bool fineGrained = false;

    bool holds(uint64_t start, uint64_t bytes) const {
      return start - address < size && bytes <= size - (start - address);
    }
  };

  /// Pages of the process's own that GPUs reach at the same address, through the kernel's HMM.
  struct Mirror {
    uint64_t end = 0;
    unsigned gpus = 0;  ///< One bit for each that has access.
    bool migrated = false;
    bool fineGrained = true;
  };

  void map(const Region& region);
  void unmap(uint64_t address);
  /// Calls `change` for each run of pages in the range. Pages that were not mirrored start as the default.
  void changeMirrors(uint64_t address, uint64_t size, const std::function<void(Mirror&)>& change);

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

  /// The address of the access that found nothing mapped, once there has been one.
  std::optional<uint64_t> missed() const { return missed_; }

 private:
  using Mirrors = std::map<uint64_t, Mirror>;

  Region search(uint64_t address, uint64_t bytes) const;
  /// Makes sure that no run crosses `address`, and gives the first one from there on.
  Mirrors::iterator splitMirrorsAt(uint64_t address);

  std::map<uint64_t, Region> regions_;
  Mirrors mirrors_;
  Region recent_;
  mutable std::optional<uint64_t> missed_;
};

}  // namespace rewarp::sim
