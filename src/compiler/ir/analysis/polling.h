#pragma once

#include <vector>

#include "compiler/ir/analysis/graph.h"

namespace rewarp::ir {

/// For each loop, whether it may be waiting for another thread: it holds a Sleep, or one of its branches depends on
/// what an atomic, a load that is not weak, or a clock read in the loop gave.
std::vector<bool> findPollingLoops(const Function& function, const Loops& loops);

bool hasPollingLoop(const Function& function);

}  // namespace rewarp::ir
