#include "driver/runtime/advice.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "driver/runtime/memory.h"
#include "support/bits.h"
#include "support/pages.h"

namespace rewarp::runtime {
namespace {

/// Each entry holds from its address up to the next entry's.
using Runs = std::map<Address, Advice>;

std::mutex mutex;

Runs::iterator splitAt(Runs& runs, Address address) {
  return runs.emplace(address, std::prev(runs.upper_bound(address))->second).first;
}

}  // namespace

void changeAdvice(Address address, size_t bytes, const std::function<void(Advice&)>& change) {
  const auto allocation = allocationCovering(address, bytes);
  if (bytes == 0 || allocation->kind != MemoryKind::Managed) {
    fail(Status::InvalidValue, "the {} bytes at {:#x} are not managed memory", bytes, address);
  }
  const std::lock_guard lock(mutex);
  if (!allocation->advice) allocation->advice = std::make_shared<Runs>(Runs{{0, {}}});
  Runs& runs = *allocation->advice;
  const auto end = splitAt(runs, alignUp(address + bytes, kPageBytes));
  for (auto run = splitAt(runs, address - address % kPageBytes); run != end; ++run) change(run->second);
}

Advice commonAdvice(Address address, size_t bytes) {
  std::optional<Advice> common;
  changeAdvice(address, bytes, [&](const Advice& advice) {
    if (!common) common = advice;
    common->readMostly &= advice.readMostly;
    if (common->preferred != advice.preferred) common->preferred = {};
    if (common->lastPrefetch != advice.lastPrefetch) common->lastPrefetch = {};
    std::erase_if(common->accessedBy, [&](const auto& location) { return !advice.accessedBy.contains(location); });
  });
  return *common;
}

bool isPreferredOnHost(const Allocation& allocation) {
  constexpr int kOnDevice = 1;  // All later types of location are the host's.
  const std::lock_guard lock(mutex);
  return allocation.advice &&
         std::ranges::any_of(*allocation.advice, [](const auto& run) { return run.second.preferred.type > kOnDevice; });
}

}  // namespace rewarp::runtime
