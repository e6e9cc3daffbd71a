#pragma once

#include "driver/device/device.h"

namespace rewarp::device {

/// The device as a 32-bit program needs it: all its memory is one block of `bytes`, or of half of what is free if that
/// is less, within 32 bits of `narrowBase`. A process can have one.
std::unique_ptr<Device> narrowed(std::unique_ptr<Device> device, uint64_t bytes);

/// Throws NotSupported if no device has been narrowed.
Address narrowBase();

}  // namespace rewarp::device
