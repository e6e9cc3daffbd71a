#pragma once

#include <vector>

#include "compiler/ir/analysis/warp.h"

namespace rewarp::codegen::cpu {

/// For each value, the shape that it has in most warps, on the guess that lanes leave loops together and that clamps do
/// not bite. Only the groups and offsets mean anything, and code must test them before relying on them.
///
/// `min(i, n - 1)` is varying, for all that can be proved, and is predicted to count up from lane to lane as `i` does.
std::vector<ir::Shape> predictShapes(const ir::Function& function, const ir::WarpAnalysis& warp);

}  // namespace rewarp::codegen::cpu
