#pragma once

#include <string>

#include "tools/port/project/project.h"

namespace rewarp::port {

struct BuildResult {
  bool succeeded = true;
  bool delivered = true;  ///< False if a file of the user's stands where a program was to be copied.
  std::string log;        ///< What the tools said, and what was built.
};

/// Builds the ported project in `folder` for one GPU, such as gfx1100: with CMake or make if it has their files, and
/// otherwise one program for each file with a main function. Throws if no HIP or no compiler is found.
BuildResult build(const Project& project, const std::string& folder, const std::string& gpu);

}  // namespace rewarp::port
