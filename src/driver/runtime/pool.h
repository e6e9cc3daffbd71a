#pragma once

#include <compare>
#include <map>
#include <memory>
#include <mutex>

#include "driver/runtime/memory.h"
#include "driver/runtime/stream.h"

namespace rewarp::runtime {

/// A current amount and its high-water mark.
struct Gauge {
  uint64_t current = 0, high = 0;

  void add(uint64_t bytes) { high = std::max(high, current += bytes); }
};

/// Memory that is allocated and freed in stream order. A freed block can be taken again at once by the same stream, and
/// by another when the work before the free is done.
class Pool final : public Object {
 public:
  static constexpr const char* kNoun = "memory pool";

  /// Where a pool's memory lies. Each place has a default pool and a current one.
  struct Place {
    Device* device = nullptr;
    MemoryKind kind = MemoryKind::Device;
    int locationType = 1, locationId = 0;  ///< As CUDA numbers them. Several may name the same memory.

    auto operator<=>(const Place&) const = default;
  };

  struct Properties : Place {
    bool shareable = false;
    uint64_t maxBytes = 0;  ///< Zero for no limit.
    bool imported = false;
  };

  struct State {
    Gauge used, reserved;
    uint64_t releaseThreshold = 0;
    bool followEvents = true, opportunistic = true, internalDependencies = true;
    std::map<int, unsigned> access;  ///< CUDA's flags, by the ordinal of another device.
  };

  static std::shared_ptr<Pool> create(const Properties& properties);
  explicit Pool(const Properties& properties) : properties_(properties) {}

  const Properties& properties() const { return properties_; }

  /// Calls `use` with the state, under the pool's lock.
  template <class Use>
  auto withState(const Use& use) {
    const std::lock_guard lock(mutex_);
    return use(state_);
  }

  Address allocate(Stream& stream, size_t bytes);
  /// Releases unused blocks until it reserves at most `keep` bytes. Returns whether it released any.
  bool trim(uint64_t keep, bool wait = false);
  /// Its allocations stay valid until they are freed.
  void destroy();

 private:
  struct PoolAllocation;
  struct Block {
    std::shared_ptr<Storage> storage;
    Handle stream = 0;
    Marker freed;
  };

  std::shared_ptr<Storage> reuse(const Stream& stream, size_t bytes);
  std::shared_ptr<Storage> grow(size_t bytes);
  void takeBack(std::shared_ptr<Storage> storage, size_t bytes, Stream* stream);

  const Properties properties_;
  std::mutex mutex_;
  State state_;
  std::multimap<size_t, Block> unused_;
};

std::shared_ptr<Pool> defaultPool(const Pool::Place& place);
std::shared_ptr<Pool> currentPool(const Pool::Place& place);
void setCurrentPool(Pool& pool);

/// Brings the device's pools down to their release thresholds.
void trimPools(Device& device);
/// Releases all unused blocks, waiting if need be. Returns whether there were any.
bool emptyPools(Device& device);

}  // namespace rewarp::runtime
