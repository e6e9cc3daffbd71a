#pragma once

#include <vector>

#include "compiler/ir/analysis/warp.h"

namespace rewarp::codegen::cpu {

/// For each value, the shape that it has in most warps, on the guess that lanes leave loops together and that clamps do
/// not bite. Only the groups and offsets mean anything, and code must test them before relying on them.
std::vector<ir::Shape> predictShapes(const ir::Function& function, const ir::WarpAnalysis& warp);

}  // namespace rewarp::codegen::cpu
