#pragma once

#include <string>
#include <vector>

#include "tools/port/project/project.h"

namespace rewarp::port {

struct BuildResult {
  bool succeeded = true;
  bool delivered = true;              ///< False if a file of the user's stands where a program was to be copied.
  std::string log;                    ///< What the tools said, and what was built.
  std::string folder;                 ///< Where it was built.
  std::vector<std::string> programs;  ///< Relative to that folder.
};

struct BuildRequest {
  std::string folder;                    ///< That of the ported project.
  std::vector<std::string> arguments;    ///< For cmake, meson setup, make, setup.py or the compiler.
  std::vector<std::string> environment;  ///< NAME=VALUE
  bool bringsData = false;  ///< The programs will run where they are built, and may read the project's files.
};

/// Builds the ported project for one GPU, such as gfx1100: with its build system if it has one, and otherwise one
/// program for each file with a main function. Throws if no HIP or no compiler is found.
BuildResult buildPort(const Project& project, const BuildRequest& request, const std::string& gpu);

/// Builds the project as it was before, in the same way, with nvcc and for the compute capability that a port stands
/// for. Throws if there is no nvcc.
BuildResult buildOriginal(const Project& project, const BuildRequest& request);

}  // namespace rewarp::port
