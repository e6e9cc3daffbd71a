#pragma once

#include <map>
#include <string>

namespace rewarp::cli {

/// Tells which package of a Python or conda environment a file belongs to.
class PackageNames {
 public:
  /// `prefix` is the real path of a folder that has a conda-meta.
  void addCondaEnvironment(const std::string& prefix);

  /// Conda's name for it, or else the name that Python imports it by. Empty if it belongs to none.
  std::string of(const std::string& realPath) const;

 private:
  std::map<std::string, std::string> owners_;
};

/// The site-packages or dist-packages that holds `path`, with a closing slash. Empty if there is none.
std::string sitePackagesOf(const std::string& path);

}  // namespace rewarp::cli
