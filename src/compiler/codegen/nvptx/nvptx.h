#pragma once

#include "compiler/codegen/gpu/emitter.h"

namespace rewarp::codegen::nvptx {

/// A job whose output is PTX text.
Job emit(const gpu::Unit& unit);

}  // namespace rewarp::codegen::nvptx
