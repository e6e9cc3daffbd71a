#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/entry.h"
#include "support/storage.h"

/// The one way in which a command changes what is in a user's folder.
namespace rewarp {

/// What stands at a path: "file:HASH", "link:HASH", or one of these.
using Fingerprint = std::string;
inline constexpr const char *kAbsent = "absent", *kFolder = "folder", *kSpecial = "other";

/// Of the entry itself, if it is a link. A file of any size takes little memory.
Fingerprint fingerprintAt(const std::string& path);

/// What to put at a path.
struct Content {
  enum Kind : uint8_t { Text, Copy, Link, Folder } kind = Text;
  std::string_view data;  ///< The text, the path of the file to copy, or the link's target.
  int mode = 0666;        ///< For a new entry, and subject to the umask. A file that is replaced keeps its own.
  bool durable = false;   ///< It is on the disk before it gets its name, as a backup must be.

  Fingerprint fingerprint() const;
};

/// Exclusive use of a folder that exists. Paths are relative to it, with "/".
///
/// - Nothing outside it changes: a path that has ".." or passes through a link is refused.
/// - Nothing is lost unseen: the caller says what it expects to replace, and anything else is refused.
/// - Each change is one rename, so after a kill an entry is either old or new.
///
/// Names that start with ".rewarp-" are reserved for Rewarp's records and for files that are still being written.
class UserFolder {
 public:
  /// Waits while another command works there.
  explicit UserFolder(const std::string& path);

  static bool isReserved(std::string_view name) { return name.starts_with(".rewarp-"); }

  /// As messages name it and other programs can open it.
  std::string pathOf(const std::string& path) const;

  /// The first folder on the way to `path` that is really a link or a file.
  std::optional<std::string> obstacleTo(const std::string& path) const;

  /// Behind an obstacle, everything is absent.
  Fingerprint fingerprintOf(const std::string& path) const;

  /// Sorted. None unless `path` is a folder. The empty path is this folder itself.
  std::vector<std::string> namesIn(const std::string& path) const;

  /// Creates the folders on the way. A folder can be replaced only if it is empty.
  void put(const std::string& path, const Content& content, const Fingerprint& expected = kAbsent) const;

  void move(const std::string& from, const std::string& to, const Fingerprint& expected = kAbsent) const;
  void remove(const std::string& path, const Fingerprint& expected) const;
  void removeIfEmpty(const std::string& path) const;

  /// Removes what a `put` of that path left when it was killed.
  void removeUnfinished(const std::string& path) const;

  /// Returns once all changes would survive a power cut.
  void flush() const { lock_.flush(); }

 private:
  void prepare(const std::string& path, const Fingerprint& expected) const;

  std::string path_;
  FolderLock lock_;
};

/// Whether a path has neither a root nor "..", so that it can leave a folder only through a link.
bool staysInside(std::string_view path);

/// Whether `path` is `folder` or lies in it. Both are in the same form, such as that of `realPath`.
bool liesWithin(std::string_view path, std::string_view folder);

/// Creates a folder with `mode` unless it exists, and those above it with the usual mode. Returns `path`.
const std::string& ensureFolder(const std::string& path, int mode = 0777);

/// Writes the file that the user named as an output. A link is followed, a pipe or a device is written to, and a file
/// is replaced whole and keeps its mode.
void writeOutput(const std::string& path, std::string_view text, int mode = 0666);

}  // namespace rewarp
