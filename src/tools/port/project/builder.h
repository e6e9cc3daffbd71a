#pragma once

#include <string>
#include <vector>

#include "support/user_folder.h"
#include "tools/port/project/build.h"
#include "tools/port/project/build_folder.h"

namespace rewarp::port {

using Words = std::vector<std::string>;

/// How one vendor's compiler is given to each build system.
struct Recipes {
  Words environment;  ///< NAME=VALUE, for every command.
  Words cmake, make, meson;
  Words compile;    ///< The command for a project without a build system, up to its source files.
  Words several;    ///< Its flags for a program of more than one file.
  Words libraries;  ///< Its flags for linking.
};

/// Runs a project's build system in a build folder.
class Builder {
 public:
  /// `name` is that of the build folder, such as gfx1100.
  Builder(const Project& project, const BuildRequest& request, const std::string& name);

  /// Writes a file of the build's own, at a path relative to hip-build, and returns where it is.
  std::string put(const std::string& path, const Content& content) const;
  /// A shell script that runs `command` with its own arguments, once `preparation` has changed them.
  std::string putScript(const std::string& path, std::string_view preparation, const Words& command) const;

  /// `sources` is the folder that holds the project's files.
  BuildResult run(const std::string& sources, const Recipes& recipes);

  /// Copies the programs to the same places in the ported project, unless the build system has a tree of its own.
  void deliver(BuildResult& result) const;

 private:
  bool has(File::Kind kind, std::string_view paths) const;
  void execute(const Words& command);
  void buildPrograms(const std::string& sources, const Recipes& recipes);

  const Project& project_;
  const BuildRequest& request_;
  BuildFolder build_;
  Words environment_;
  BuildResult result_;
  bool hasOwnTree_ = false;
};

}  // namespace rewarp::port
