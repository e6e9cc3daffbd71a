#pragma once

#include <optional>

#include "compiler/codegen/gpu/generate.h"
#include "driver/device/device.h"

namespace rewarp::device::gpu {

/// The variant that runs a launch fastest. `sharedBytes` is from `totalSharedBytes`.
codegen::gpu::Variant bestVariant(const codegen::gpu::Target& target, const Launch& launch, uint32_t sharedBytes);

/// The variant that serves the same launches and those of other block shapes: all of them, or those with whole rows.
codegen::gpu::Variant generalized(const codegen::gpu::Variant& variant, bool wholeRows);

}  // namespace rewarp::device::gpu
