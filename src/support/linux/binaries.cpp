#include "support/binaries.h"

#include <link.h>

namespace rewarp {

std::vector<std::string> loadedBinaries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* info, size_t /*size*/, void* list) {
    // The loader gives the main program an empty name.
    static_cast<std::vector<std::string>*>(list)->emplace_back(*info->dlpi_name != '\0' ? info->dlpi_name
                                                                                        : "/proc/self/exe");
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

}  // namespace rewarp
