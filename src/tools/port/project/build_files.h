#pragma once

#include <string_view>

#include "tools/port/project/flags.h"
#include "tools/port/rewrite.h"

namespace rewarp::port {

/// Converted CMake files include this one, which lies beside the support header.
constexpr std::string_view kCMakeModuleName = "rewarp_hip.cmake";

/// `path` is relative to the project's folder.
Ported portCMake(std::string_view path, std::string_view text, FlagContext context);
Ported portMakefile(std::string_view text, FlagContext context);

}  // namespace rewarp::port
