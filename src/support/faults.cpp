#include "support/faults.h"

#include "support/format.h"

namespace rewarp {

std::string describe(const Fault& fault) {
  if (fault.status == Status::OutOfMemory) return "out of memory";
  return format("{} address {:#x}", fault.status == Status::MisalignedAddress ? "misaligned" : "illegal",
                fault.address);
}

}  // namespace rewarp
