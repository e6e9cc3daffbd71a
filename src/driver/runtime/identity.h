#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "driver/device/device.h"
#include "driver/runtime/capability.h"

// How devices are presented. NVML must agree with the driver on all of it.
namespace rewarp::runtime {

/// Nominal values for every device, which no runtime tells us.
inline constexpr uint32_t kMemoryClockKilohertz = 1000000, kMemoryBusBits = 256;

/// The same in every process.
std::array<uint8_t, 16> uuidOf(const device::Info& info);

/// "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
std::string uuidTextOf(const device::Info& info);

/// Those that CUDA_VISIBLE_DEVICES lists, in its order. Throws NoDevice if that leaves none.
std::vector<std::unique_ptr<device::Device>> visibleDevices(std::vector<std::unique_ptr<device::Device>> all);

}  // namespace rewarp::runtime
