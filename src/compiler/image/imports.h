#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rewarp::image {

/// What a program or library asks the loader for.
struct Imports {
  std::vector<std::string> libraries;
  std::vector<std::string> functions;
  std::vector<std::string> searchPaths;  ///< DT_RPATH and DT_RUNPATH as written, one folder each.
};

/// Of a 64-bit ELF or PE file, and empty for any other. Damaged input throws InvalidImage.
Imports importsOf(std::string_view file);

}  // namespace rewarp::image
