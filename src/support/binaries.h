#pragma once

#include <string>
#include <vector>

namespace rewarp {

/// The paths of the program and of each shared library that it has loaded so far. Some may name no file.
std::vector<std::string> loadedBinaries();

}  // namespace rewarp
