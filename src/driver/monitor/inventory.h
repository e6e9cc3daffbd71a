#pragma once

#include <string>
#include <vector>

#include "driver/device/device.h"

/// The devices that REWARP_DEVICE selects, as the driver finds them. CUDA_VISIBLE_DEVICES hides none.
namespace rewarp::monitor {

struct Listing {
  device::Info info;
  uint64_t freeBytes = 0;
};

/// Opens the devices, and so starts their vendor's runtime in this process. Throws NoDevice.
std::vector<Listing> listHere();

/// The same, but a child process opens them. A vendor's runtime does not survive a fork, and programs such as PyTorch
/// ask NVML in place of the driver precisely so that they can fork afterwards.
std::vector<Listing> listThroughChild();

/// The child is our nvidia-smi with this option, and prints what `encode` gives.
inline constexpr const char* kListOption = "--rewarp-list";
std::string encode(const std::vector<Listing>& listings);

}  // namespace rewarp::monitor
