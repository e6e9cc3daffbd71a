#pragma once

#include <string>
#include <string_view>

#include "support/user_folder.h"
#include "tools/port/project/project.h"

/// Writes a ported project. What cannot be written without a loss is kept, and becomes a finding of the project.
namespace rewarp::port {

constexpr const char* kManifestName = ".rewarp-port";
constexpr std::string_view kBackupSuffix = ".prehip";
constexpr std::string_view kBuildFolderName = "hip-build";
/// In the manifest, the source of what --build made. Ported files have the folder that they came from.
constexpr const char* kBuildSource = "<build>";

/// Its views point into `file`.
Content contentOf(const File& file);

/// Makes `folder` the ported copy, and removes what an earlier port wrote for files that are gone. With `force`, it
/// replaces files that were edited, or ported from another source.
void writeToFolder(Project& project, const std::string& folder, bool force);

/// Undoes the changes to files that lie outside the project, since neither --in-place nor a patch may make them.
void leaveOutsideFiles(Project& project);

/// Keeps each old content in FILE.prehip, or in FILE.prehip.N if that holds something else.
void writeInPlace(Project& project);

/// The same for one file, wherever it lies.
void replaceKeepingBackup(const std::string& path, std::string_view before, std::string_view after);

}  // namespace rewarp::port
