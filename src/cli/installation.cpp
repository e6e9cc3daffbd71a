#include "cli/installation.h"

#include "support/file.h"

namespace rewarp::cli {

const char* version() { return REWARP_VERSION; }

std::string libraryFolder() {
  const std::string program = ownBinaryPath();
  return program.substr(0, program.rfind('/', program.rfind('/') - 1)) + "/lib/rewarp";
}

}  // namespace rewarp::cli
