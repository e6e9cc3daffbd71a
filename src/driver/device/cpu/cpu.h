#pragma once

#include "driver/device/device.h"

namespace rewarp::device {

/// The host's cores as one device.
std::unique_ptr<Device> openCpu();

}  // namespace rewarp::device
