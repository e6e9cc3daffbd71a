#pragma once

#include "compiler/codegen/compiler.h"

namespace rewarp::codegen {

/// As `compileAndStore`, for a kernel that a program waits for. If stderr is a terminal, a line tells of a long wait.
std::string compileForLaunch(const Job& job);

}  // namespace rewarp::codegen
