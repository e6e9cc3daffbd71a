#pragma once

#include "driver/device/gpu/driver.h"
#include "driver/device/virtual_memory.h"
#include "support/library.h"

namespace rewarp::device {

/// Mapping and sharing through HIP's own functions, for the GPU that `driver` is bound to.
std::unique_ptr<VirtualMemory> hipVirtualMemory(const Library& library, const gpu::Driver& driver, int ordinal);

}  // namespace rewarp::device
