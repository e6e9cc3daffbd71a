#include "support/radeons.h"

#include "support/windows/system.h"

namespace rewarp {

// Only HIP can tell which GPUs compute.
Radeons findRadeons(const std::string& /*root*/) { return {.throughWindows = true}; }

bool canReadAndWrite(const std::string& path) {
  return static_cast<bool>(windows::openFile(path, GENERIC_READ | GENERIC_WRITE));
}

}  // namespace rewarp
