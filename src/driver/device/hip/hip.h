#pragma once

#include <memory>
#include <string>
#include <vector>

#include "driver/device/device.h"

namespace rewarp::device {

struct HipInstallation {
  std::string path;
  int major = 0, minor = 0;
};

/// Loads AMD's HIP runtime, version 6 or later. Throws NoDevice with the reason.
HipInstallation findHip();

/// Every AMD GPU that we can compile for, discrete ones first. Never empty: throws NoDevice with the reason.
std::vector<std::unique_ptr<Device>> openHip();

}  // namespace rewarp::device
