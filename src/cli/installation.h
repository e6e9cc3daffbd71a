#pragma once

#include <string>

namespace rewarp::cli {

const char* version();

/// Holds the replacement libraries. It is found from where this program is, so an installation can be moved.
std::string libraryFolder();

}  // namespace rewarp::cli
