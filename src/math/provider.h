#pragma once

#include <string>
#include <string_view>

#include "support/environment.h"
#include "support/log.h"

namespace rewarp::math {

/// If REWARP_MATH_VERBOSE is set, says once that `provider` has taken on some work. `rewarp check` reads these lines.
inline void servedBy(std::string_view provider) {
  static const bool verbose = environment("REWARP_MATH_VERBOSE").has_value();
  if (verbose) warnOnce("served by " + std::string(provider));
}

}  // namespace rewarp::math
