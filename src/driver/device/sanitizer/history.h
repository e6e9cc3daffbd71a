#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/pages.h"

namespace rewarp::device::sanitizer {

/// The record of one access to a 4-byte word. It is one number, so that threads can share it without a lock, and so
/// that a later access has a greater one. Zero is no access.
///
///     bits   62-26   25-16    15-6   5        4        3-0
///            time    thread   site   strong   agreed   bytes
///
/// The site stands for a source position. A write is *agreed* if another thread wrote the same value there.
using Stamp = uint64_t;

namespace stamp {

inline constexpr unsigned kSiteShift = 6, kThreadShift = 16, kTimeShift = 26;
inline constexpr Stamp kBytes = 15, kAgreed = 16, kStrong = 32;
inline constexpr uint32_t kUnknownSite = 1023;
inline constexpr uint64_t kTimes = uint64_t{1} << 37;
/// `bytes` has a bit for each byte. No aligned access has these two patterns, so they stand for a word that
/// neighbouring threads cover together: two with a half each, or four with a byte each.
inline constexpr Stamp kTwoThreads = 5, kFourThreads = 7;

constexpr Stamp at(uint64_t time) { return time << kTimeShift; }
constexpr uint64_t timeOf(Stamp stamp) { return stamp >> kTimeShift; }
constexpr uint32_t siteOf(Stamp stamp) { return stamp >> kSiteShift & 1023; }

constexpr unsigned bytesOf(Stamp stamp) {
  const Stamp bytes = stamp & kBytes;
  return bytes == kTwoThreads || bytes == kFourThreads ? kBytes : bytes;
}

constexpr uint32_t threadOf(Stamp stamp, unsigned byte) {
  const Stamp bytes = stamp & kBytes;
  return (stamp >> kThreadShift & 1023) + (bytes == kTwoThreads ? byte / 2 : bytes == kFourThreads ? byte : 0);
}

/// The sign bit is set unless `old` surely does not race with `own`: it is before `unordered`, or the same thread's at
/// the same time, or both are strong. It has no branch, so that a loop over words becomes vector code.
constexpr uint64_t mayRace(Stamp old, Stamp own, Stamp unordered) {
  constexpr Stamp kIdentity = ~uint64_t{0} << kThreadShift | kBytes;
  return (unordered - 1 - old) & -((old ^ own) & kIdentity) & ~((old & own) << 58);
}

}  // namespace stamp

/// Neighbouring threads that access neighbouring memory, in whole words.
struct DenseAccess {
  Stamp *writes, *reads;  ///< At the first word.
  uint32_t words, bytesPerThread;
  Stamp first;  ///< Without `bytes`.
  Stamp unordered;
  /// In global memory, the stamps that this block left before its last barrier. They race with nothing of it.
  Stamp settledStart = 0, settledEnd = 0;
};

bool mayRaceAsRead(const DenseAccess& access);
bool mayRaceAsWrite(const DenseAccess& access);
void stampAsRead(const DenseAccess& access);
void stampAsWrite(const DenseAccess& access);

/// What has happened to a range of memory: five bytes for each of its own, which cost nothing until they are used.
class History {
 public:
  History(size_t bytes, bool hasStamps, bool hasWritten);

  /// For each word, its latest write, and the earliest of the reads that a write could still race with.
  Stamp *writes = nullptr, *reads = nullptr;
  uint8_t* written = nullptr;           ///< For each byte, 1 if anything has written it.
  std::atomic<size_t> writtenUpTo = 0;  ///< Every byte before this one has been, and perhaps more.
  /// No write has a later time. For global memory it is only the start of the operation.
  std::atomic<Stamp> latestWrite = 0;

  /// Whether each of the first so many bytes has been written.
  bool isWrittenUpTo(size_t bytes);
  void noteWrite(Stamp time) {
    if (latestWrite.load(std::memory_order_relaxed) < time) latestWrite.store(time, std::memory_order_relaxed);
  }
  void forgetStamps();

 private:
  size_t words_;
  Pages large_;
  std::vector<Stamp> small_;
};

}  // namespace rewarp::device::sanitizer
