#pragma once

#include <string>
#include <vector>

namespace rewarp::cli {

const char* version();

/// Holds the replacement libraries. It is found from where this program is, so an installation can be moved.
std::string libraryFolder();

/// Holds the data files.
std::string shareFolder();

/// The sonames, such as libcuda.so.1, that this installation replaces. Sorted.
std::vector<std::string> servedLibraries();

}  // namespace rewarp::cli
