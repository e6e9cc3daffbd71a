#pragma once

#include "driver/device/device.h"

namespace rewarp::device {

/// Info::architecture of such a device, without and with matrix units that we can use.
inline constexpr const char *kVulkanArchitecture = "vulkan", *kVulkanMatrixArchitecture = "vulkan-matrix";

enum class Vulkans : uint8_t {
  Gpus,  ///< It loads no driver on a machine that shows no GPU.
  Best,  ///< The GPUs if there are any, and otherwise the drivers that run on the CPU.
  All,
};

/// Discrete GPUs first, then integrated ones, then software. Never empty: throws NoDevice with the reason.
std::vector<std::unique_ptr<Device>> openVulkan(Vulkans which);

/// Has the first Vulkan driver compile the kernel, and runs nothing. RADV can do that for a GPU that is not there.
void compileForVulkan(ir::Kernel kernel);

}  // namespace rewarp::device
