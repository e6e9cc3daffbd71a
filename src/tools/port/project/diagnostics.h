#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/port/project/project.h"

/// What a compiler says about ported files, put back at the lines of the originals.
namespace rewarp::port {

struct CompileError {
  size_t file = 0;    ///< Into Project::files.
  uint32_t line = 1;  ///< In the original.
  std::string message;
};

/// The errors in what clang or GCC wrote. One in a header that is not the project's goes to the project's line that
/// led there, and is dropped if the compiler names none.
std::vector<CompileError> errorsIn(std::string_view log, const Project& project);

/// Each becomes something that is left, unless its line has such a finding already.
void leaveErrors(const std::vector<CompileError>& errors, Project& project);

}  // namespace rewarp::port
