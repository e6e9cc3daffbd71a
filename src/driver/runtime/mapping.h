#pragma once

#include <atomic>
#include <memory>

#include "driver/device/virtual_memory.h"
#include "driver/runtime/memory.h"

// Virtual memory management: addresses and memory that the application gets apart and puts together itself.
// None of it belongs to a context.
namespace rewarp::runtime {

/// Throws NotSupported if the device has none.
device::VirtualMemory& virtualMemoryOf(const Device& device);

class Physical final : public Object {
 public:
  static constexpr const char* kNoun = "allocation handle";

  struct Properties {
    Device* device = nullptr;
    MemoryKind kind = MemoryKind::Device;
    bool shareable = false;
    bool forArrays = false;  ///< What CUDA calls a tile pool.
  };

  static std::shared_ptr<Physical> create(const Properties& properties, size_t bytes);
  Physical(const Properties& properties, std::unique_ptr<device::Backing> backing)
      : properties_(properties), backing_(std::move(backing)) {}

  const Properties& properties() const { return properties_; }
  device::Backing& backing() const { return *backing_; }

  /// They count the application's references to the handle. A mapping keeps the memory, but not the handle.
  void retain();
  void release();

 private:
  const Properties properties_;
  const std::unique_ptr<device::Backing> backing_;
  unsigned references_ = 1;
};

Address reserveRange(Device& device, size_t bytes, size_t alignment, Address hint);
void freeRange(Address address, size_t bytes);

void mapRange(Address address, size_t bytes, Physical& physical, size_t offset);
/// The range may have gaps, but may not cut a mapping.
void unmapRange(Address address, size_t bytes);
/// The range consists of whole mappings.
void setRangeAccess(Address address, size_t bytes, const Device& device, Access access);

Access accessAt(Address address, const Device& device);
/// The start and size of the reservation that holds an address, or zeros.
std::pair<Address, size_t> reservationAt(Address address);
std::shared_ptr<Physical> physicalAt(Address address);

}  // namespace rewarp::runtime
