#pragma once

#include <array>
#include <memory>

#include "driver/device/device.h"
#include "support/shared_memory.h"

namespace rewarp::device {

/// Memory with no address of its own. Its mappings keep the content alive.
class Backing {
 public:
  virtual ~Backing() = default;
  virtual size_t bytes() const = 0;
  /// A new file descriptor, for one that was created shareable or imported.
  virtual int newDescriptor() const = 0;
};

/// Memory that was allocated in the ordinary way, as two processes share it. The sharing ends when `lease` is dropped.
struct SharedRange {
  using Ticket = std::array<std::byte, 48>;

  Ticket ticket{};
  Address address = 0;
  size_t bytes = 0;
  std::shared_ptr<void> lease;
};

/// The optional part of a device that maps and shares memory. The runtime has checked all ranges.
class VirtualMemory {
 public:
  /// Every address, size and offset of a reservation or mapping is a multiple of this.
  static constexpr size_t kGranularity = 2 << 20;

  virtual ~VirtualMemory() = default;
  virtual Address reserve(size_t bytes, size_t alignment, Address hint) = 0;
  virtual void unreserve(Address address, size_t bytes) = 0;
  virtual std::unique_ptr<Backing> create(size_t bytes, bool shareable) = 0;
  virtual std::unique_ptr<Backing> import(int descriptor) = 0;
  /// A new mapping allows no access.
  virtual void map(Address address, size_t bytes, Backing& backing, size_t offset) = 0;
  virtual void unmap(Address address, size_t bytes) = 0;
  virtual void protect(Address address, size_t bytes, Access access) = 0;

  /// The device is idle. The lease is dropped before the memory is released.
  virtual SharedRange share(Address address, size_t bytes) = 0;
  virtual SharedRange open(const SharedRange::Ticket& ticket) = 0;
};

/// For a device that shares the host's memory. Its allocations must lie in pages that hold nothing but device memory.
VirtualMemory& hostVirtualMemory();

}  // namespace rewarp::device
