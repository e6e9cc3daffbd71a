#pragma once

#include <map>
#include <optional>
#include <string>

#include "support/user_folder.h"

namespace rewarp {

/// A user's folder with a manifest of what Rewarp wrote there, so that a later run replaces and removes only what is
/// still as Rewarp left it.
///
/// The manifest's first line is "rewarp-manifest 2". Each further one has five fields between tabs, in which "%", tabs
/// and line ends are written as %XX:
///
///     wrote   file:5e0c...   644   ../src   kernels/a.cu
///
/// These are the state, the fingerprint, the mode that was asked for, the source and the path. Before an entry is
/// written, a line with the state "writing" is appended. It counts only if the entry turns out to have that
/// fingerprint, so a run may be killed at any point. Version 1 has no first line, and "HASH PATH" for each file.
class ManagedFolder {
 public:
  struct Record {
    Fingerprint fingerprint;
    int mode = 0777;
    std::string source;  ///< What it was made from, in the caller's own words. Empty in version 1.
  };

  /// `manifestName` is a reserved name. Throws if the manifest is damaged or of a later version.
  ManagedFolder(const std::string& path, std::string manifestName);

  const UserFolder& folder() const { return folder_; }
  const std::map<std::string, Record>& records() const { return records_; }

  /// Whether nothing stands there, or what Rewarp wrote.
  bool isFree(const std::string& path) const;

  /// Returns the user's entry that is in the way, and has then changed nothing. With `force`, only a folder that is
  /// not empty is in the way. An entry follows changes of `content.mode`, and otherwise keeps the user's mode.
  [[nodiscard]] std::optional<std::string> put(const std::string& path, const Content& content,
                                               const std::string& source = "", bool force = false);

  /// Removes an entry and its record, unless it was changed. A folder stays if it holds anything.
  bool remove(const std::string& path);

  /// Rewrites the manifest with one line for each entry. Nothing is lost without this.
  void finish();

 private:
  void load();
  void takeLine(std::string_view line);
  void announce(const std::string& path, const Record& record);
  void followMode(const std::string& path, int mode) const;
  bool isOurs(const std::string& path, const Fingerprint& now) const;

  UserFolder folder_;
  std::string manifestName_;
  std::map<std::string, Record> records_;
  bool isAppendable_ = false;
};

}  // namespace rewarp
