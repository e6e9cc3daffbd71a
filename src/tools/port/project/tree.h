#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/port/project/project.h"

/// Decides which of the entries in a folder are the project's own, and reads them.
namespace rewarp::port {

/// By its name, for a path that is relative to the project's folder.
File::Kind kindOf(std::string_view path);

/// The file that `path` names in `folder`. Throws if it cannot be read.
File readProjectFile(const std::string& folder, const std::string& path, File::Kind kind);

/// The porter leaves alone the names that a project declares, so NVIDIA's headers must not pass for the project's.
File setAsideIfForeign(File file);

/// Every entry, but for Rewarp's own, those of version control and the folder `excluded`. Whatever else is left out
/// is an Omitted file.
std::vector<File> readTree(const std::string& folder, const std::string& excluded);

}  // namespace rewarp::port
