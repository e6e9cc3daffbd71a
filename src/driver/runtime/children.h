#pragma once

#include "driver/runtime/operation.h"

// Dynamic parallelism: kernels that launch kernels.
namespace rewarp::runtime {

/// Runs a kernel that uses CUDA's device runtime. The stream goes on once all its descendants are done.
void runWithChildren(Stream& stream, const LaunchOperation& parent);

/// Kernels ask for a device's attributes by CUDA's numbers, which only the driver library knows.
void setAttributeSource(int (*source)(Device& device, int attribute));

}  // namespace rewarp::runtime
