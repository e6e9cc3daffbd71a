#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "driver/device/virtual_memory.h"
#include "driver/runtime/driver.h"
#include "support/handles.h"

// The unified address space: which memory lies at an address, and whose it is.
namespace rewarp::runtime {

using device::MemoryKind;

class Stream;
struct Advice;

/// Memory of a device's, released on destruction. Whoever drops it makes sure that no work still uses it.
class Storage {
 public:
  Storage(Device& device, size_t bytes, MemoryKind kind);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Address address() const { return address_; }
  size_t bytes() const { return bytes_; }

  /// Set once other processes can open it.
  std::shared_ptr<device::SharedRange> shared;

 private:
  Device& device_;
  size_t bytes_;
  MemoryKind kind_;
  Address address_;
};

/// Which call made an allocation, and so which may free it.
enum class Origin : uint8_t { Plain, Registered, Internal, Pool, Graph, Mapping, Import };

struct Placement {
  Address address = 0;
  size_t bytes = 0;
  MemoryKind kind = MemoryKind::Device;
  Origin origin = Origin::Plain;
  Device* device = nullptr;
  const Context* context = nullptr;  ///< Frees it when it ends. Null for memory that outlives contexts.
  unsigned flags = 0;                ///< As the application gave them.
};

struct Allocation : Placement {
  explicit Allocation(const Placement& placement, std::shared_ptr<void> owner = nullptr);
  virtual ~Allocation() = default;

  /// Frees it in the order of `stream`, or at once if that is null. By default, it waits for the work that may use it.
  virtual void free(Stream* stream);

  bool contains(Address start, size_t length) const {
    return start >= address && start - address <= bytes && length <= bytes - (start - address);
  }

  const uint64_t id;
  const Handle contextHandle;
  const std::shared_ptr<void> owner;  ///< Keeps the memory itself.
  /// They differ only for registered memory, which is then listed under both.
  Address hostAddress = address, deviceAddress = address;
  Handle pool = 0;
  std::shared_ptr<std::map<Address, Advice>> advice;
  std::atomic<bool> synchronousCopies = kind == MemoryKind::Managed;
};

void addAllocation(std::shared_ptr<Allocation> allocation);
/// Throws InvalidValue if it is gone already.
void removeAllocation(const Allocation& allocation);
void removeAllocationsOf(const Context& context);

/// An allocation that overlaps the range, or null.
std::shared_ptr<Allocation> findAllocation(Address address, size_t bytes = 1);
/// Throws InvalidValue unless the range is inside one allocation or in adjacent mappings. Returns the first.
std::shared_ptr<Allocation> allocationCovering(Address address, size_t bytes);

/// Allocates memory and lists it. `placement.address` is ignored.
std::shared_ptr<Allocation> allocate(Placement placement);
Address allocate(Context& context, size_t bytes, MemoryKind kind, unsigned flags = 0);

/// Frees device or managed memory that starts at `address`.
void freeDeviceMemory(Address address, Stream* stream);
void freeHostMemory(Address address);

void registerHostMemory(Context& context, Address address, size_t bytes, unsigned flags);
void unregisterHostMemory(Address address);

/// Waits for all work that could be using the allocation, as CUDA does before it frees.
void waitForUsers(const Allocation& allocation);

/// Both ends are readable by the host.
void copyOnHost(const device::Copy& copy);

inline void* pointerTo(Address address) { return reinterpret_cast<void*>(address); }
inline Address addressOf(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace rewarp::runtime
