#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>

// Simulated memory is always up to date. These follow what hardware's caches could hold, to find the reads that would
// have got an old value there. All addresses are the host's.
namespace rewarp::sim {

/// The cache of the compute unit on which a work-group runs. Other units' writes do not reach it: a line stays as it
/// was read until the group writes to it, reads past the cache, or acquires at the scope of the device.
class UnitCache {
 public:
  void invalidate() { starts_.fill(nullptr); }

  void evict(const std::byte* pointer, unsigned bytes) {
    for (const std::byte* start : {lineOf(pointer), lineOf(pointer + bytes - 1)}) {
      if (starts_[indexOf(start)] == start) starts_[indexOf(start)] = nullptr;
    }
  }

  /// Whether the cache would have given other bytes than memory holds.
  bool readIsStale(const std::byte* pointer, unsigned bytes) {
    const std::byte* start = lineOf(pointer);
    const size_t index = indexOf(start), offset = pointer - start;
    const bool present = starts_[index] == start;
    if (present && (offset + bytes > kLineBytes || std::memcmp(&lines_[index][offset], pointer, bytes) == 0)) {
      return false;
    }
    starts_[index] = start;
    std::memcpy(lines_[index].data(), start, kLineBytes);
    return present;
  }

 private:
  // Less than any GPU has, so that hardware would hold whatever this does.
  static constexpr size_t kLineBytes = 64, kLines = 64;

  static const std::byte* lineOf(const std::byte* pointer) {
    return pointer - reinterpret_cast<uintptr_t>(pointer) % kLineBytes;
  }
  static size_t indexOf(const std::byte* start) { return reinterpret_cast<uintptr_t>(start) / kLineBytes % kLines; }

  std::array<const std::byte*, kLines> starts_{};
  std::array<std::array<std::byte, kLineBytes>, kLines> lines_;
};

/// The latest writes of copies. On hardware a copy engine may make them, behind the back of the GPU's L2 cache.
class CopyLog {
 public:
  void add(const std::byte* start, const std::byte* end);
  /// Grows with each write.
  uint64_t time() const { return time_; }
  bool wroteSince(uint64_t time, const std::byte* pointer) const;

 private:
  struct Write {
    const std::byte *start, *end;
    uint64_t time;
  };

  std::deque<Write> writes_;
  uint64_t time_ = 0;
};

/// The words that a running kernel has read from the L2 cache, which is refreshed only between kernels.
class PolledWords {
 public:
  /// Whether a copy has written the word since the kernel first read it.
  bool readIsStale(const std::byte* pointer, const CopyLog& copies);

 private:
  struct Word {
    const std::byte* pointer = nullptr;
    uint64_t time = 0;
  };

  std::array<Word, 64> words_;
};

}  // namespace rewarp::sim
