#pragma once

#include <string_view>

#include "tools/port/project/flags.h"
#include "tools/port/rewrite.h"

namespace rewarp::port {

/// Converted CMake files include this one, which lies beside the support header.
constexpr std::string_view kCMakeModuleName = "rewarp_hip.cmake";

/// Converted Meson files name NAME.cu with this added.
constexpr std::string_view kMesonSuffix = ".c++";

/// `path` is relative to the project's folder.
Ported portCMake(std::string_view path, std::string_view text, FlagContext context);
Ported portMakefile(std::string_view path, std::string_view text, FlagContext context);
Ported portPresets(std::string_view text, FlagContext context);
Ported portMeson(std::string_view text, const FlagContext& context);
Ported portSetupPy(std::string_view text, const FlagContext& context);

}  // namespace rewarp::port
