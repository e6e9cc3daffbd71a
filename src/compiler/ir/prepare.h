#pragma once

#include "compiler/ir/ir.h"

namespace rewarp::ir {

struct PrepareOptions {
  /// Local memory for recursive calls. A thread that needs more traps.
  uint32_t stackBytes = 16384;
};

/// Validates a front end's program and brings it into the form that every device takes.
Kernel prepare(Program program, const PrepareOptions& options = {});

}  // namespace rewarp::ir
