#include "support/rocm.h"

#include <algorithm>
#include <cstdio>

#include "support/environment.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/home.h"
#include "support/platform.h"
#include "support/process.h"

namespace rewarp {
namespace {

using Folders = std::vector<std::string>;

/// pip puts HIP and the compiler in this package, and the maths libraries in others beside it.
constexpr const char* kCorePackage = "/_rocm_sdk_core";

/// Those in `parent` whose names are `stem` and then a version, such as rocm-6.4, with the newest first.
Folders versionsIn(const std::string& parent, const std::string& stem) {
  std::vector<std::pair<std::pair<int, int>, std::string>> found;
  for (const FileFacts& entry : listFolder(parent)) {
    if (!entry.name.starts_with(stem)) continue;
    std::pair<int, int> version;
    std::sscanf(entry.name.c_str() + stem.size(), "%9d.%9d", &version.first, &version.second);
    found.emplace_back(version, parent + "/" + entry.name);
  }
  std::ranges::sort(found, std::greater());
  Folders folders;
  for (const auto& [version, folder] : found) folders.push_back(folder);
  return folders;
}

/// Of the active Python environment, and of the one that Rewarp was installed in.
Folders sitePackages() {
  Folders prefixes, folders;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment(variable)) prefixes.push_back(*prefix);
  }
  const std::string own = homeFolder() ? folderOf(folderOf(*homeFolder())) : "";
  if (!kOnWindows && !own.empty()) prefixes.push_back(own);
  for (const std::string& prefix : prefixes) {
    for (const std::string& python : kOnWindows ? Folders{prefix + "/Lib"} : versionsIn(prefix + "/lib", "python")) {
      folders.push_back(python + "/site-packages");
    }
  }
  // The wheel for Windows keeps the whole installation in its package.
  if (own.ends_with("/site-packages/rewarp")) folders.push_back(folderOf(own));
  return folders;
}

void append(Folders& folders, const Folders& more) { folders.insert(folders.end(), more.begin(), more.end()); }

}  // namespace

Folders rocmFolders() {
  Folders folders;
  for (const char* variable : {"HIP_PATH", "ROCM_PATH"}) {
    if (auto folder = environment(variable)) folders.push_back(*folder);
  }
  for (const std::string& packages : sitePackages()) folders.push_back(packages + kCorePackage);
  // A tarball may be unpacked anywhere.
  if (const auto tool = findProgram("hipconfig")) folders.push_back(folderOf(folderOf(realPath(*tool))));
  if (kOnWindows) {
    append(folders, versionsIn(environment("ProgramFiles").value_or("C:") + "/AMD/ROCm", ""));
    return folders;
  }
  append(folders, {"/opt/rocm", "/opt/rocm/core"});
  append(folders, versionsIn("/opt/rocm", "core-"));
  append(folders, versionsIn("/opt", "rocm-"));
  folders.emplace_back("/usr/lib64/rocm");  // Fedora's compiler.
  return folders;
}

Folders rocmLibraryFolders(const std::string& hipPath) {
  if (const auto chosen = environment("REWARP_ROCM_LIBRARIES")) return {*chosen};
  const size_t end = hipPath.find_last_of("/\\");
  if (end == std::string::npos) return {"/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"};
  const std::string beside = hipPath.substr(0, end), root = folderOf(beside);
  Folders folders{beside};
  if (!root.ends_with(kCorePackage)) return folders;
  for (const std::string& package : versionsIn(folderOf(root), "_rocm_sdk_libraries")) {
    folders.push_back(package + beside.substr(root.size()));
  }
  return folders;
}

}  // namespace rewarp
