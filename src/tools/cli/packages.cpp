#include "tools/cli/packages.h"

#include <nlohmann/json.hpp>

#include "support/file.h"
#include "support/folder.h"
#include "support/format.h"

namespace rewarp::cli {

void PackageNames::addCondaEnvironment(const std::string& prefix) {
  using Parsed = nlohmann::json;
  const auto skipsBulk = [](int /*depth*/, Parsed::parse_event_t event, const Parsed& parsed) {
    return event != Parsed::parse_event_t::key || parsed != "paths_data";
  };
  for (const FileFacts& file : listFolder(prefix + "/conda-meta")) {
    if (!file.name.ends_with(".json")) continue;
    const Parsed record = Parsed::parse(readFile(format("{}/conda-meta/{}", prefix, file.name)), skipsBulk, false);
    if (!record.is_object() || !record.value("name", Parsed()).is_string()) continue;
    for (const Parsed& path : record.value("files", Parsed::array())) {
      if (path.is_string()) owners_[format("{}/{}", prefix, path.get<std::string>())] = record["name"];
    }
  }
}

std::string PackageNames::of(const std::string& realPath) const {
  if (const auto owner = owners_.find(realPath); owner != owners_.end()) return owner->second;
  const size_t start = sitePackagesOf(realPath).size();
  // The dot ends the name in "cupy.libs" and in "module.abi3.so".
  return start == 0 ? "" : realPath.substr(start, realPath.find_first_of("./", start) - start);
}

std::string sitePackagesOf(const std::string& path) {
  for (const std::string_view folder : {"site-packages/", "dist-packages/"}) {
    if (const size_t at = path.rfind(folder); at != std::string::npos) return path.substr(0, at + folder.size());
  }
  return "";
}

}  // namespace rewarp::cli
