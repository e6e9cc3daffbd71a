#pragma once

#include "compiler/codegen/gpu/emitter.h"

namespace rewarp::codegen::amd {

/// A job whose output is a code object that needs none of ROCm's device libraries.
Job emit(const gpu::Unit& unit);

}  // namespace rewarp::codegen::amd
