#pragma once

#include <string>

#include "compiler/ir/ir.h"

namespace rewarp::ir {

/// Text for people; nothing reads it back.
std::string print(const Function& function, const Inst& inst);
std::string print(const Function& function);

}  // namespace rewarp::ir
