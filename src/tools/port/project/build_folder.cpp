#include "tools/port/project/build_folder.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "support/error.h"
#include "support/folder.h"
#include "support/managed_folder.h"
#include "tools/port/project/output.h"
#include "tools/port/project/tree.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCopiesManifestName = ".rewarp-build";

bool isMadeByCompiler(const fs::path& path) {
  if (isAmong(extensionOf(path.filename().string()), ".o .a .ptx .cubin .fatbin")) return true;
  std::string magic(4, '\0');
  std::ifstream(path, std::ios::binary).read(magic.data(), std::ssize(magic));
  return magic == "\177ELF";
}

std::vector<fs::path> filesBelow(const std::string& folder) {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entryAt(entry.path().string()).kind == EntryKind::File) paths.push_back(entry.path());
  }
  return paths;
}

/// Older than any source, but not zero, which make takes for a file that is missing.
fs::file_time_type longAgo() {
  return std::chrono::file_clock::from_sys(std::chrono::sys_seconds(std::chrono::days(1)));
}

}  // namespace

BuildFolder::BuildFolder(const Project& project, std::string folder, const std::string& name)
    : project_(project), folder_(std::move(folder)) {
  const UserFolder parent(folder_);
  const std::string place = format("{}/{}", kBuildFolderName, name);
  if (parent.fingerprintOf(place) != kFolder) parent.put(place, {.kind = Content::Folder, .mode = 0777});
  path_ = fs::absolute(parent.pathOf(place)).lexically_normal().string();
}

void BuildFolder::copy(const std::string& sources) const {
  copy(readTree(sources, format("{}/{}", sources, kBuildFolderName)));
}

void BuildFolder::copy(std::vector<File> sources) const {
  ManagedFolder copies(path_, kCopiesManifestName);
  std::erase_if(sources, [](const File& file) { return file.kind == File::Omitted; });
  std::set<std::string> wanted;
  for (const File& file : sources) wanted.insert(file.path);
  const auto records = copies.records();
  for (auto record = records.rbegin(); record != records.rend(); ++record) {
    if (!wanted.contains(record->first)) copies.remove(record->first);
  }
  // What make changed here the last time gives way to the project's own file.
  for (const File& file : sources) {
    if (const auto obstacle = copies.put(file.path, contentOf(file), "", /*force=*/true))
      fail(Status::IllegalState, "{} is in the way of the build: remove it", copies.folder().pathOf(*obstacle));
  }
  copies.finish();
  const fs::file_time_type now = fs::last_write_time(copies.folder().pathOf(kCopiesManifestName));
  for (const fs::path& path : filesBelow(path_)) {
    if (isMadeByCompiler(path)) {
      fs::last_write_time(path, longAgo());
    } else if (wanted.contains(path.lexically_relative(path_).generic_string())) {
      fs::last_write_time(path, now);
    }
  }
}

std::vector<std::string> BuildFolder::programs() const {
  std::vector<std::string> paths;
  for (const fs::path& path : filesBelow(path_)) {
    const bool isExecutable = (entryAt(path.string()).mode & 0100) != 0;
    const bool isTrial =
        contains(path.generic_string(), "/CMakeFiles/") || contains(path.generic_string(), "/meson-private/");
    if (isExecutable && !isTrial && isMadeByCompiler(path) && fs::last_write_time(path) > longAgo())
      paths.push_back(path.lexically_relative(path_).generic_string());
  }
  std::ranges::sort(paths);
  return paths;
}

std::string BuildFolder::publish(const std::vector<std::string>& paths) const {
  ManagedFolder output(folder_, kManifestName);
  std::string kept;
  for (const std::string& path : paths) {
    const std::string built = format("{}/{}", path_, path), target = output.folder().pathOf(path);
    // The copy of a program that nvcc built gives way, but not that of a script.
    const bool isProjectsOwn = std::ranges::count(project_.files, path, &File::path) != 0 && !isMadeByCompiler(target);
    const Content content{.kind = Content::Copy, .data = built, .mode = entryAt(built).mode};
    if (isProjectsOwn || output.put(path, content, kBuildSource))
      kept += format("{} is a file of yours, so it was kept; what was built is {}\n", target, built);
  }
  output.finish();
  return kept;
}

}  // namespace rewarp::port
