#include "tools/sim/isa/visibility.h"

#include <utility>

namespace rewarp::sim {

void CopyLog::add(const std::byte* start, const std::byte* end) {
  constexpr size_t kMostWrites = 256;
  if (writes_.size() == kMostWrites) writes_.pop_front();
  writes_.push_back({start, end, ++time_});
}

bool CopyLog::wroteSince(uint64_t time, const std::byte* pointer) const {
  for (auto write = writes_.rbegin(); write != writes_.rend() && write->time > time; ++write) {
    if (pointer >= write->start && pointer < write->end) return true;
  }
  return false;
}

bool PolledWords::readIsStale(const std::byte* pointer, const CopyLog& copies) {
  Word& slot = words_[reinterpret_cast<uintptr_t>(pointer) / 4 % words_.size()];
  const Word earlier = std::exchange(slot, {pointer, copies.time()});
  return earlier.pointer == pointer && copies.wroteSince(earlier.time, pointer);
}

}  // namespace rewarp::sim
