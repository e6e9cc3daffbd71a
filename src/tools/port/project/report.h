#pragma once

#include <string>

#include "tools/port/project/project.h"

namespace rewarp::port {

/// In the style of a compiler. Changes are only counted unless `verbose` is set.
std::string textReport(const Project& project, bool verbose);
std::string describe(const std::string& file, const Finding& finding);
/// A unified diff, for `patch -p1` in the project's folder.
std::string diffOf(const Project& project);

}  // namespace rewarp::port
