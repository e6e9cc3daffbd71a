#include "tools/port/project/output.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/managed_folder.h"
#include "tools/port/project/build_files.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

class CopyWriter {
 public:
  CopyWriter(Project& project, const std::string& folder, bool force)
      : project_(project), output_(folder, kManifestName), realOutput_(realPath(folder)), force_(force) {
    for (const File& file : project.files) {
      if (!file.origin.empty() && file.kind != File::Link) originals_.insert(realPath(file.origin));
      (file.kind == File::Omitted ? omitted_ : wanted_).insert(file.path);
    }
  }

  void run() {
    const std::vector<File> leftovers = project_.isSingleFile ? std::vector<File>() : removeStale();
    for (File& file : project_.files) {
      if (file.kind != File::Omitted) write(file);
    }
    output_.finish();
    project_.files.insert(project_.files.end(), leftovers.begin(), leftovers.end());
  }

 private:
  /// Relative, so that the two folders can be moved together.
  std::string sourceOf(const std::string& root) const {
    return root.empty() ? "" : fs::path(root).lexically_proximate(realOutput_).generic_string();
  }

  bool isOmitted(fs::path path) const {
    while (!path.empty() && !omitted_.contains(path.generic_string())) path = path.parent_path();
    return !path.empty();
  }

  /// Removes what an earlier port of this project wrote for entries that it no longer has, and returns what stays.
  std::vector<File> removeStale() {
    const std::string ownSource = sourceOf(realPath(project_.folder));
    const auto records = output_.records();
    std::vector<File> leftovers;
    // Backwards, so that a folder is empty by its turn.
    for (auto each = records.rbegin(); each != records.rend(); ++each) {
      const auto& [path, record] = *each;
      const bool isOfUnknownSource = record.source.empty();
      if (record.source != ownSource && !isOfUnknownSource) continue;
      if (wanted_.contains(path) || isOmitted(path) || isSupportFile(path)) continue;
      const bool isGone = output_.folder().fingerprintOf(path) == kAbsent;
      if ((isGone || !isOfUnknownSource || force_) && output_.remove(path)) continue;
      leftovers.push_back({.kind = File::Omitted, .path = path, .origin = output_.folder().pathOf(path)});
      leftovers.back().leave("stale",
                             output_.isFree(path)
                                 ? "an earlier port wrote this, but the project has no such file; --force "
                                   "removes it"
                                 : "the project no longer has this file, but it was edited here, so it was kept");
    }
    return leftovers;
  }

  /// Files that were ported one by one share these.
  static bool isSupportFile(const std::string& path) { return path == kSupportHeaderName || path == kCMakeModuleName; }

  void write(File& file) {
    // What kept its folder from being written has been reported.
    if (!blocked_.empty() && liesWithin(file.path, blocked_)) return;
    if (file.kind != File::Folder && originals_.contains(format("{}/{}", realOutput_, file.path)))
      return file.leave("edited", format("{} is one of the sources, so it was kept", targetOf(file)));
    if (file.path == kSupportHeaderName && entryAt(targetOf(file)).kind == EntryKind::File) return writeHeader(file);
    const Content content = contentOf(file);
    if (!force_ && isTakenByAnotherSource(file, content)) return;
    const bool replaces = force_ || isPlainCopyOfLink(file);
    const std::optional<std::string> obstacle = output_.put(file.path, content, sourceOf(file.root), replaces);
    if (!obstacle) return;
    if (file.kind == File::Folder) blocked_ = file.path;
    // There is nothing to lose if porting gives what it gave last time.
    const auto record = output_.records().find(file.path);
    const bool isAsBefore = record != output_.records().end() && record->second.fingerprint == content.fingerprint();
    if (isAsBefore && *obstacle == file.path && file.kind != File::Folder) return;
    const bool isFolder = output_.folder().fingerprintOf(*obstacle) == kFolder;
    file.leave("edited", format("{} holds changes that were not made here, so it was kept; {}",
                                output_.folder().pathOf(*obstacle), isFolder ? "move it away" : "--force replaces it"));
  }

  std::string targetOf(const File& file) const { return output_.folder().pathOf(file.path); }

  /// Version 1 of the manifest lists no links. They were copied as they were.
  bool isPlainCopyOfLink(const File& file) const {
    return !file.origin.empty() && entryAt(file.origin).kind == EntryKind::Link &&
           output_.folder().fingerprintOf(file.path) == fingerprintAt(file.origin);
  }

  bool isTakenByAnotherSource(File& file, const Content& content) const {
    const auto found = output_.records().find(file.path);
    if (found == output_.records().end() || isSupportFile(file.path)) return false;
    const ManagedFolder::Record& record = found->second;
    if (record.source.empty() || record.source == kBuildSource || record.source == sourceOf(file.root)) return false;
    // If the other one is gone, the project was moved.
    const std::string other = (fs::path(realOutput_) / record.source / file.path).lexically_normal().generic_string();
    if (entryAt(other).kind == EntryKind::Absent || output_.folder().fingerprintOf(file.path) == kAbsent ||
        record.fingerprint == content.fingerprint()) {
      return false;
    }
    file.leave("collision", format("{} was ported from {}, so it was kept; port this to another folder, or replace it "
                                   "with --force",
                                   targetOf(file), other));
    return true;
  }

  /// Files that were ported one by one share the header, so it never loses a section.
  void writeHeader(const File& file) {
    const std::string existing = readFile(targetOf(file));
    if (!force_ && !output_.isFree(file.path)) {
      const std::string extended = extendSupportHeader(existing, file.after);
      if (extended != existing)
        output_.folder().put(file.path, {.data = extended}, Content{.data = existing}.fingerprint());
      return;
    }
    const std::string text = file.origin.empty() ? supportHeader(sectionsIn(file.after) | sectionsIn(existing),
                                                                 macrosHiddenIn(file.after + existing))
                                                 : extendSupportHeader(file.after, existing);
    ensure(!output_.put(file.path, {.data = text}, "", force_), "a free path can be written");
  }

  Project& project_;
  ManagedFolder output_;
  std::string realOutput_;
  bool force_;
  std::set<std::string> originals_;  ///< Real paths.
  std::set<std::string> wanted_, omitted_;
  std::string blocked_;
};

void replaceIn(const UserFolder& folder, const std::string& path, std::string_view before, std::string_view after) {
  const Content old{.data = before, .mode = entryAt(folder.pathOf(path)).mode, .durable = true};
  const Fingerprint fingerprint = old.fingerprint();
  for (int number = 0;; ++number) {
    const std::string backup = format("{}{}{}", path, kBackupSuffix, number == 0 ? "" : format(".{}", number));
    const Fingerprint there = folder.fingerprintOf(backup);
    if (there == kAbsent) folder.put(backup, old);
    if (there == kAbsent || there == fingerprint) break;
  }
  folder.put(path, {.data = after}, fingerprint);
}

void addSupportFile(const UserFolder& folder, File& file) {
  const Fingerprint there = folder.fingerprintOf(file.path);
  if (there == kAbsent) return folder.put(file.path, {.data = file.after});
  if (!there.starts_with("file:")) return file.leave("edited", format("{} is not a file", folder.pathOf(file.path)));
  const std::string existing = readFile(folder.pathOf(file.path));
  const std::string extended = extendSupportHeader(existing, file.after);
  if (extended != existing) folder.put(file.path, {.data = extended}, there);
}

}  // namespace

// The copy is there to be worked on, so its owner may always change it.
Content contentOf(const File& file) {
  switch (file.kind) {
    case File::Folder: return {.kind = Content::Folder, .mode = file.mode | 0700};
    case File::Link: return {.kind = Content::Link, .data = file.after};
    case File::Other:
    case File::Foreign: return {.kind = Content::Copy, .data = file.origin, .mode = file.mode | 0600};
    default: return {.data = file.after, .mode = file.mode | 0600};
  }
}

void writeToFolder(Project& project, const std::string& folder, bool force) {
  if (realPath(folder) == realPath(project.folder))
    fail(Status::InvalidValue, "{} is the source's own folder; use --in-place for that", folder);
  ensureFolder(folder, project.isSingleFile ? 0777 : entryAt(realPath(project.folder)).mode | 0700);
  CopyWriter(project, folder, force).run();
}

void leaveOutsideFiles(Project& project) {
  for (File& file : project.files) {
    if (!file.isOutside || !file.changed()) continue;
    file.after = file.before;
    std::erase_if(file.findings, [](const Finding& finding) { return finding.verdict == Verdict::Changed; });
    file.leave("outside", format("this is {}, which lies outside the project, so it was not changed; use -o, or port a "
                                 "folder that holds both",
                                 realPath(file.origin)));
  }
}

void writeInPlace(Project& project) {
  leaveOutsideFiles(project);
  // The other files follow from what the code uses, so a run that is cut off must leave the code for the next one.
  for (const bool isCodesTurn : {false, true}) {
    for (File& file : project.files) {
      if (!file.changed() || (file.kind == File::Code) != isCodesTurn) continue;
      if (file.origin.empty()) {
        addSupportFile(UserFolder(project.folder), file);
        continue;
      }
      const std::string path = fs::path(realPath(file.origin)).lexically_relative(file.root).generic_string();
      const UserFolder folder(file.root);
      // Two paths of a project may lead to one file.
      if (folder.fingerprintOf(path) != Content{.data = file.after}.fingerprint())
        replaceIn(folder, path, file.before, file.after);
    }
  }
}

void replaceKeepingBackup(const std::string& path, std::string_view before, std::string_view after) {
  const fs::path real = realPath(path);
  replaceIn(UserFolder(real.parent_path().string()), real.filename().string(), before, after);
}

}  // namespace rewarp::port
