#pragma once

#include <string>

#include "tools/port/project/project.h"

namespace rewarp::port {

struct Check {
  size_t compiled = 0;   ///< Source files that the compiler has judged.
  size_t unchecked = 0;  ///< Those that it could not. Each has a hint that says why.
  std::string obstacle;  ///< Why none was tried, if so.
};

/// Has clang read each ported source file, in a temporary folder, and adds its errors to what is left. None of the
/// project's own scripts is run, so the flags are guessed from its files.
Check checkByCompiling(Project& project);

}  // namespace rewarp::port
