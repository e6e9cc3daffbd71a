#pragma once

#include <map>
#include <mutex>
#include <set>

#include "driver/device/gpu/driver.h"

namespace rewarp::device::gpu {

/// The allocations of one GPU.
///
/// The vendor's release first waits for every stream, and one of those may be waiting for the very thread that
/// releases. So while any stream is busy, memory is only set aside: to be allocated again, or released later.
class Memory {
 public:
  explicit Memory(const Driver& driver) : driver_(driver) {}

  Address allocate(size_t bytes, MemoryKind kind);
  /// No work uses the memory any more.
  void release(Address address, size_t bytes, MemoryKind kind);
  /// Releases what was set aside, if no stream is busy.
  void tidy();
  /// Counts what was set aside as free.
  uint64_t freeBytes();

  Address pin(void* memory, size_t bytes);
  void unpin(void* memory);

  /// The streams that a release would wait for.
  void addStream(Handle stream);
  void removeStream(Handle stream);

  /// For LaunchValues::atomicLocks.
  Address atomicLocks();

 private:
  using Spares = std::multimap<std::pair<MemoryKind, size_t>, Address>;

  int allocateAfresh(Address& address, size_t bytes, MemoryKind kind);
  void releaseNow(Address address, MemoryKind kind);
  bool releaseSpares();

  const Driver& driver_;
  std::mutex mutex_;  ///< For all that follows.
  std::set<Handle> streams_;
  Spares spares_;
  std::map<void*, Address> pinned_;
  Address atomicLocks_ = 0;
};

}  // namespace rewarp::device::gpu
