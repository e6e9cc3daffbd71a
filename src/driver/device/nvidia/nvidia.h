#pragma once

#include <memory>
#include <vector>

#include "driver/device/device.h"

namespace rewarp::device {

/// The path of NVIDIA's own libcuda. Throws NoDevice.
std::string findNvidiaDriver();

/// The reference device: NVIDIA's GPUs, running only code that Rewarp has translated. Never empty: throws NoDevice.
std::vector<std::unique_ptr<Device>> openNvidia();

}  // namespace rewarp::device
