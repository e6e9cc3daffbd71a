#pragma once

#include "tools/cli/output.h"

namespace rewarp::cli {

/// Examines the layers from the bottom, up to the first broken one, and returns the fields of `doctor --json`.
Json diagnose(const Arguments& arguments);

std::string diagnosisText(const Json& diagnosis);

}  // namespace rewarp::cli
