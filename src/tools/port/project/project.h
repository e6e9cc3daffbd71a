#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/port/rewrite.h"

namespace rewarp::port {

struct File {
  enum Kind : uint8_t { Code, CMake, Makefile, Ptx, Other, Link, Support } kind = Other;
  std::string path;           ///< Relative to the project's folder, with "/".
  std::string origin;         ///< Where it was read, as reports name it. Empty for a file that the porter adds.
  std::string before, after;  ///< Both empty for an Other file, which is only copied.
  std::vector<Finding> findings;

  bool changed() const { return before != after; }
};

struct Project {
  std::string folder;
  bool isSingleFile = false;  ///< It is the first file and the headers that it includes.
  std::vector<File> files;
  std::set<std::string> libraries;  ///< To link, as in -lNAME.

  size_t count(Verdict verdict) const;
};

struct Request {
  std::string source;  ///< A file or a folder.
  std::string output;  ///< A folder that is not to be read, if any.
  std::vector<std::string> includeFolders;
  Options options;
};

/// Reads and ports a project, and writes nothing. Throws if the source cannot be read or is not text.
Project portProject(const Request& request);

/// Source text as the porter takes it: UTF-16 becomes UTF-8, since clang reads no other. Nothing if it is binary.
std::optional<std::string> asText(const std::string& bytes);

}  // namespace rewarp::port
