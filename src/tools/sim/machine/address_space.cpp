#include "tools/sim/machine/address_space.h"

#include "support/error.h"

namespace rewarp::sim {

AddressSpace::Region AddressSpace::search(uint64_t address, uint64_t bytes) const {
  auto next = regions_.upper_bound(address);
  if (next != regions_.begin() && (--next)->second.holds(address, bytes)) return next->second;
  fail(Status::IllegalAddress, "access to {} bytes at {:#x}, which are not mapped for the GPU", bytes, address);
}

}  // namespace rewarp::sim
