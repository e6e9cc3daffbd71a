#include "tools/cli/installation.h"

#include <algorithm>

#include "support/file.h"
#include "support/folder.h"
#include "support/platform.h"

namespace rewarp::cli {
namespace {

std::string prefix() {
  const std::string program = ownBinaryPath();
  return folderOf(folderOf(program));
}

}  // namespace

const char* version() { return REWARP_VERSION; }

std::string libraryFolder() { return prefix() + "/lib/rewarp"; }

std::string shareFolder() { return prefix() + "/share/rewarp"; }

std::vector<std::string> servedLibraries() {
  std::vector<std::string> names;
  for (const FileFacts& file : listFolder(libraryFolder())) {
    const bool isLibrary = kOnWindows ? file.name.ends_with(".dll") : file.name.find(".so.") != std::string::npos;
    if (isLibrary && file.name.find("rewarp") == std::string::npos) names.push_back(file.name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace rewarp::cli
