#include "tools/sim/machine/address_space.h"

#include <algorithm>

#include "support/error.h"

namespace rewarp::sim {

void AddressSpace::map(const Region& region) {
  // Nobody tells the driver that mirrored pages were unmapped, but these must have been.
  const auto end = splitMirrorsAt(region.address + region.size);
  mirrors_.erase(splitMirrorsAt(region.address), end);
  regions_[region.address] = region;
  recent_ = {};
}

void AddressSpace::unmap(uint64_t address) {
  regions_.erase(address);
  recent_ = {};
}

AddressSpace::Mirrors::iterator AddressSpace::splitMirrorsAt(uint64_t address) {
  const auto next = mirrors_.lower_bound(address);
  if (next == mirrors_.begin() || std::prev(next)->second.end <= address) return next;
  const Mirror whole = std::prev(next)->second;
  std::prev(next)->second.end = address;
  return mirrors_.emplace(address, whole).first;
}

void AddressSpace::changeMirrors(uint64_t address, uint64_t size, const std::function<void(Mirror&)>& change) {
  const uint64_t end = address + size;
  splitMirrorsAt(end);
  for (auto run = splitMirrorsAt(address); address < end; address = run->second.end, ++run) {
    const uint64_t nextStart = run == mirrors_.end() ? end : std::min(run->first, end);
    if (nextStart != address) run = mirrors_.emplace(address, Mirror{.end = nextStart}).first;
    change(run->second);
  }
  recent_ = {};
}

AddressSpace::Region AddressSpace::search(uint64_t address, uint64_t bytes) const {
  auto next = regions_.upper_bound(address);
  if (next != regions_.begin() && (--next)->second.holds(address, bytes)) return next->second;

  if (auto after = mirrors_.upper_bound(address); after != mirrors_.begin()) {
    const auto& [start, mirror] = *std::prev(after);
    const bool runsOn = address + bytes > mirror.end && after != mirrors_.end() && after->first == mirror.end;
    const Region region{.address = start,
                        .size = (runsOn ? address + bytes : mirror.end) - start,
                        .host = reinterpret_cast<std::byte*>(start),
                        .onHost = !mirror.migrated,
                        // The host may take a migrated page back at any time, so its atomics must suit the bus too.
                        .fineGrained = mirror.fineGrained};
    if (mirror.gpus != 0 && region.holds(address, bytes)) return region;
  }
  missed_ = address;
  fail(Status::IllegalAddress, "access to {} bytes at {:#x}, which are not mapped for the GPU", bytes, address);
}

}  // namespace rewarp::sim
