#pragma once

#include <string>
#include <vector>

#include "tools/port/project/project.h"

/// Every build runs in hip-build/GPU inside the ported project, so that no tool can touch the user's files.
namespace rewarp::port {

class BuildFolder {
 public:
  /// Creates it. `folder` holds the ported project.
  BuildFolder(const Project& project, std::string folder, const std::string& name);

  /// Absolute.
  const std::string& path() const { return path_; }

  /// For make, which builds beside the sources: copies a folder here as it is now, with the user's edits. To make,
  /// all that a compiler has made then looks out of date, and nothing else does.
  void copy(const std::string& sources) const;
  void copy(std::vector<File> sources) const;

  /// The programs and shared libraries that have been built, as paths relative to this folder.
  std::vector<std::string> programs() const;

  /// Copies what was built to the same path in the ported project. Returns a line for each that a file of the user's
  /// is in the way of.
  std::string publish(const std::vector<std::string>& paths) const;

 private:
  const Project& project_;
  std::string folder_, path_;
};

}  // namespace rewarp::port
