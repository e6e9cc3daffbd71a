#pragma once

#include <memory>
#include <string>

#include "driver/device/device.h"

/// Fills the kernel cache for a GPU that need not be present. Failures throw.
namespace rewarp::device {

/// Compiles the variant that serves blocks of any shape, for "gfx1100" or the like.
void precompile(const ir::Kernel& kernel, const std::string& architecture);

/// `device`, except that each launch also compiles what it would need on each of `architectures`, which are separated
/// by commas.
std::unique_ptr<Device> alsoCompilingFor(std::unique_ptr<Device> device, const std::string& architectures);

}  // namespace rewarp::device
