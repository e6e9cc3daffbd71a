#pragma once

#include <string_view>

#include "compiler/ir/ir.h"

namespace rewarp::ir {

/// Checks signatures, block structure, and that definitions dominate their uses. Throws Internal, naming `stage` and
/// the offending instruction. Blocks that nothing reaches are not checked.
void validate(const Function& function, std::string_view stage);

}  // namespace rewarp::ir
