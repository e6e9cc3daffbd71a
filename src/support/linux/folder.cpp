#include "support/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

namespace rewarp {

std::optional<FileFacts> factsOf(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return FileFacts{path.substr(path.rfind('/') + 1), static_cast<uint64_t>(info.st_size),
                   info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec};
}

std::vector<FileFacts> listFolder(const std::string& path) {
  std::vector<FileFacts> files;
  DIR* folder = opendir(path.c_str());
  if (folder == nullptr) return files;
  while (const dirent* entry = readdir(folder)) {
    const std::string name = entry->d_name;
    if (name == "." || name == "..") continue;
    if (auto facts = factsOf(path + "/" + name)) files.push_back(std::move(*facts));
  }
  closedir(folder);
  return files;
}

std::string realPath(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) != nullptr ? resolved : path;
}

void createPrivateFolder(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), 0700);
  }
}

bool isTrustedFolder(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISDIR(info.st_mode)) return false;
  // Many systems give each user a group of their own, and let it write by default.
  const bool ownGroup = info.st_gid == getegid() && getegid() == geteuid();
  const mode_t others = ownGroup ? S_IWOTH : S_IWOTH | S_IWGRP;
  return (info.st_uid == geteuid() || info.st_uid == 0) && (info.st_mode & others) == 0;
}

void touchFile(const std::string& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

bool removeFile(const std::string& path) { return unlink(path.c_str()) == 0; }

}  // namespace rewarp
