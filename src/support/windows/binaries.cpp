#include "support/binaries.h"

#include "support/windows/system.h"

// It needs windows.h first.
#include <psapi.h>

namespace rewarp {

std::vector<std::string> loadedBinaries() {
  std::vector<HMODULE> modules;
  for (DWORD bytes = sizeof(HMODULE); bytes > modules.size() * sizeof(HMODULE);) {
    modules.assign(bytes / sizeof(HMODULE), nullptr);
    if (!K32EnumProcessModules(GetCurrentProcess(), modules.data(), bytes, &bytes)) return {};
  }
  std::vector<std::string> paths;
  for (const HMODULE module : modules) {
    if (module != nullptr) paths.push_back(windows::portablePath(windows::modulePath(module)));
  }
  return paths;
}

}  // namespace rewarp
