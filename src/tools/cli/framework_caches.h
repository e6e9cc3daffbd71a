#pragma once

#include <string>

#include "tools/cli/launch.h"

namespace rewarp::cli {

/// Frameworks cache compiled kernels by compute capability, and so cannot tell our device from one of NVIDIA's. What
/// they stored in a run on NVIDIA's driver has no PTX, and what they store here is tuned for other hardware.
///
/// These variables give each a place of its own under `cacheFolder`. One that the user has set is left out. If the
/// folder is not this user's alone there are none, since frameworks run what they find there.
Variables separateFrameworkCaches(const std::string& cacheFolder);

}  // namespace rewarp::cli
