#pragma once

#include <string>
#include <vector>

// Where AMD's installers and the distributions put ROCm. None of these folders need exist.
namespace rewarp {

/// The roots, each with a bin or lib below it, best first.
std::vector<std::string> rocmFolders();

/// Those of the maths libraries that belong to the HIP runtime at `hipPath`, which may be a bare name.
std::vector<std::string> rocmLibraryFolders(const std::string& hipPath);

}  // namespace rewarp
