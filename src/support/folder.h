#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// None of these throws: callers use them for things that they can do without.
namespace rewarp {

struct FileFacts {
  std::string name;  ///< The last part of its path.
  uint64_t bytes = 0;
  int64_t modified = 0;  ///< Nanoseconds since 1970.
};

std::optional<FileFacts> factsOf(const std::string& path);

/// What a folder holds, in no order. Empty if it cannot be read.
std::vector<FileFacts> listFolder(const std::string& path);

/// With links followed. A path that does not exist comes back as it is.
std::string realPath(const std::string& path);

/// Creates what is missing of the path, for this user alone.
void createPrivateFolder(const std::string& path);

/// Whether the folder exists and only this user or the administrator can change it.
bool isTrustedFolder(const std::string& path);

/// Sets the time of last modification to now.
void touchFile(const std::string& path);

bool removeFile(const std::string& path);

}  // namespace rewarp
