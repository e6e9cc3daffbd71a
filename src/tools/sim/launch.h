#pragma once

#include <string>
#include <utility>
#include <vector>

namespace rewarp::sim {

/// The environment variables under which a new process finds virtual Radeons. `gpus` is a list such as "gfx1100" or
/// "gfx1100,gfx942", and empty for the default; `libraryFolder` holds librewarp_sim.so. LD_PRELOAD extends the current
/// value. Throws InvalidValue for an unknown GPU and NoDevice if HIP or the simulator is not installed.
std::vector<std::pair<std::string, std::string>> launchEnvironment(const std::string& gpus,
                                                                   const std::string& libraryFolder);

}  // namespace rewarp::sim
