#pragma once

#include <string>

#include "tools/cli/command.h"
#include "tools/port/project/build.h"

/// `rewarp port --verify`: the CPU device gives NVIDIA's results, so the original that runs there judges its port.
namespace rewarp::cli {

struct Verification {
  bool equal = false;
  std::string text;  ///< For the user, in whole lines.
};

/// That of this machine's first Radeon, or else one for the simulator.
std::string gpuToVerifyOn();

/// Builds the original. Then runs the command in `arguments`, or else each program, in both build folders.
Verification verify(const Arguments& arguments, const port::Project& project, port::BuildRequest request,
                    const port::BuildResult& ported, const std::string& gpu);

}  // namespace rewarp::cli
