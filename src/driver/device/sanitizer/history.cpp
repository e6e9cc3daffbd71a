#include "driver/device/sanitizer/history.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "support/processor.h"

namespace rewarp::device::sanitizer {
namespace {

/// A warp of the widest accesses.
constexpr size_t kMostWords = 256;

/// For each size of access from 1 to 32 bytes, what each word's stamp has more than the first thread's.
constexpr auto kSteps = [] {
  std::array<std::array<Stamp, kMostWords>, 6> steps{};
  for (size_t size = 0; size < steps.size(); ++size) {
    const Stamp bytes = size == 0 ? stamp::kFourThreads : size == 1 ? stamp::kTwoThreads : stamp::kBytes;
    for (size_t word = 0; word < kMostWords; ++word)
      steps[size][word] = (4 * word >> size) << stamp::kThreadShift | bytes;
  }
  return steps;
}();

enum class Job : uint8_t { TestRead, TestWrite, StampRead, StampWrite };

template <Job kJob, bool kHasSettled>
[[gnu::always_inline]] inline bool visitWords(const DenseAccess& access) {
  const Stamp* __restrict steps = kSteps[std::countr_zero(access.bytesPerThread)].data();
  Stamp* __restrict writes = access.writes;
  Stamp* __restrict reads = access.reads;
  const Stamp first = access.first, unordered = access.unordered;
  // Like `mayRace`, these answer in the sign bit.
  const auto isUnsettled = [start = access.settledStart, last = access.settledEnd - 1](Stamp old) {
    return kHasSettled ? (old - start) | (last - old) : ~Stamp{0};
  };
  const auto isObsolete = [&](Stamp read) { return (read - unordered) | ~isUnsettled(read); };
  uint64_t signs = 0;
  for (size_t word = 0, words = access.words; word < words; ++word) {
    const Stamp own = first + steps[word];
    const auto mayRace = [&](Stamp old) { return stamp::mayRace(old, own, unordered) & isUnsettled(old); };
    if (kJob == Job::TestRead || kJob == Job::TestWrite) signs |= mayRace(writes[word]);
    if (kJob == Job::TestWrite) signs |= mayRace(reads[word]);
    if (kJob == Job::StampWrite) writes[word] = own;
    if (kJob == Job::StampRead) signs |= isObsolete(reads[word]);
  }
  // Blocks on other cores may read the same words, so nothing is stored unless it must be.
  for (size_t word = 0, words = access.words; kJob == Job::StampRead && signs >> 63 != 0 && word < words; ++word) {
    reads[word] = static_cast<int64_t>(isObsolete(reads[word])) < 0 ? first + steps[word] : reads[word];
  }
  return signs >> 63 != 0;
}

template <Job kJob>
[[gnu::target("avx2")]] bool visitWithAvx2(const DenseAccess& access) {
  return access.settledStart == access.settledEnd ? visitWords<kJob, false>(access) : visitWords<kJob, true>(access);
}

template <Job kJob>
bool visit(const DenseAccess& access) {
  static const bool hasAvx2 = hostProcessor().levelNumber >= 3;
  return hasAvx2 ? visitWithAvx2<kJob>(access) : visitWords<kJob, true>(access);
}

}  // namespace

bool mayRaceAsRead(const DenseAccess& access) { return visit<Job::TestRead>(access); }
bool mayRaceAsWrite(const DenseAccess& access) { return visit<Job::TestWrite>(access); }
void stampAsRead(const DenseAccess& access) { visit<Job::StampRead>(access); }
void stampAsWrite(const DenseAccess& access) { visit<Job::StampWrite>(access); }

History::History(size_t bytes, bool hasStamps, bool hasWritten) : words_(hasStamps ? bytes / 4 + 2 : 0) {
  constexpr size_t kMostSmallCells = 1 << 15;
  const size_t cells = 2 * words_ + (hasWritten ? bytes / sizeof(Stamp) + 2 : 0);
  if (cells > kMostSmallCells) {
    large_ = Pages(cells * sizeof(Stamp));
  } else {
    small_.resize(cells);
  }
  Stamp* start = cells > kMostSmallCells ? reinterpret_cast<Stamp*>(large_.data()) : small_.data();
  if (hasStamps) writes = start, reads = start + words_;
  if (hasWritten) written = reinterpret_cast<uint8_t*>(start + 2 * words_);
}

bool History::isWrittenUpTo(size_t bytes) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  size_t known = writtenUpTo;
  if (known >= bytes) return true;
  while (known + sizeof kOnes <= bytes && std::memcmp(written + known, &kOnes, sizeof kOnes) == 0)
    known += sizeof kOnes;
  while (known < bytes && written[known] == 1) ++known;
  writtenUpTo.store(known, std::memory_order_relaxed);
  return known == bytes;
}

void History::forgetStamps() {
  std::replace_if(writes, writes + 2 * words_, std::identity(), 0);
  latestWrite = 0;
}

}  // namespace rewarp::device::sanitizer
