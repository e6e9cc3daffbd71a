#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/port/rewrite.h"

namespace rewarp::port {

struct File {
  enum Kind : uint8_t {
    Code,
    CMake,
    Presets,
    Makefile,
    Meson,
    SetupPy,
    Ptx,
    Support,  ///< One that the porter adds.
    Other,    ///< Only copied, unless code includes it.
    Foreign,  ///< One of NVIDIA's own headers, which is only copied.
    Link,
    Folder,
    Omitted,  ///< Neither ported nor copied. Its finding says why.
  } kind = Other;
  std::string path;           ///< Relative to the project's folder, with "/".
  std::string origin;         ///< Where it was read, as reports name it. Empty for a file that the porter adds.
  std::string before, after;  ///< Empty for one that is only copied. A link has its target in both.
  std::vector<Finding> findings;
  int mode = 0666;
  std::string root;        ///< The real path of the folder that the user named and that `path` starts from.
  bool isOutside = false;  ///< A link led out of that folder to it.
  bool usesCuda = false;
  std::vector<uint32_t> originalLines;  ///< For each line of code in `after`, its line in `before`.

  bool isBuildFile() const { return kind >= CMake && kind <= SetupPy; }
  bool changed() const { return before != after; }
  void leave(std::string_view rule, std::string message) {
    findings.push_back({Verdict::Left, rule, std::move(message)});
  }
};

struct Project {
  std::string folder;
  bool isSingleFile = false;        ///< It is the first file and the headers that it includes.
  std::vector<File> files;          ///< A folder comes before what it holds.
  std::set<std::string> libraries;  ///< CUDA's that it needs, as in -lNAME.
  bool isDual = false, launchesFromDevice = false;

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
