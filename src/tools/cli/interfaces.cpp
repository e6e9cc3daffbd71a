#include "tools/cli/interfaces.h"

#include <nlohmann/json.hpp>

#include "support/file.h"
#include "support/folder.h"
#include "tools/cli/installation.h"

namespace rewarp::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interface, prefixes, code, unsupported, parameters, enums)

bool Interface::covers(const std::string& function) const {
  return std::any_of(prefixes.begin(), prefixes.end(), [&](const std::string& prefix) {
    if (!function.starts_with(prefix)) return false;
    const char next = function[prefix.size()];
    return (next >= 'A' && next <= 'Z') || (next == '_' && library == "cufftw");
  });
}

std::vector<Interface> loadInterfaces() {
  const std::string folder = shareFolder() + "/interfaces/";
  std::vector<Interface> interfaces;
  for (const FileFacts& file : listFolder(folder)) {
    if (!file.name.ends_with(".json")) continue;
    interfaces.push_back(nlohmann::json::parse(readFile(folder + file.name)).get<Interface>());
    interfaces.back().library = file.name.substr(0, file.name.find('.'));
  }
  return interfaces;
}

}  // namespace rewarp::cli
