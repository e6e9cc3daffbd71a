#pragma once

#include <string>
#include <string_view>

#include "tools/port/project/project.h"

/// Every file is replaced whole or not at all.
namespace rewarp::port {

/// Lists what was written to a folder, so that a later run can tell its own files from edited ones.
constexpr std::string_view kManifestName = ".rewarp-port";
constexpr std::string_view kBackupSuffix = ".prehip";
constexpr std::string_view kBuildFolderName = "hip-build";

/// A file that was edited since it was written is kept, and reported as left, unless `force` is set.
void writeToFolder(Project& project, const std::string& folder, bool force);
void writeInPlace(const Project& project);
/// Keeps the old content in FILE.prehip, or in FILE.prehip.N if that holds something else.
void replaceKeepingBackup(const std::string& path, std::string_view before, std::string_view after);

}  // namespace rewarp::port
