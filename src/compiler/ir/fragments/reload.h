#pragma once

#include <functional>

#include "compiler/ir/analysis/warp.h"

namespace rewarp::ir {

struct Reloading {
  KnownBlock block;
  std::function<bool(const Inst&)> expands;  ///< Whether it is an Mma that the target lacks.
  bool hasHalfDots = false;
  bool inLockStep = true;  ///< A lane sees what another of its warp has stored, with no barrier between.
};

/// For a target that has no LoadMatrix. It expands the products that `expands` names, and the matrix loads that it can
/// do more cheaply than `expandMissing`. Needs `structure`, and leaves SSA form.
void reloadFactors(Function& function, const Reloading& how);

}  // namespace rewarp::ir
