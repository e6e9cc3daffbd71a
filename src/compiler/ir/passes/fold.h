#pragma once

#include "compiler/ir/ir.h"

namespace rewarp::ir {

/// Folds constants and algebraic identities, and reuses a value that a dominating instruction has computed. Leaves dead
/// instructions behind, and says whether it changed anything. Needs SSA.
bool foldValues(Function& function);

}  // namespace rewarp::ir
