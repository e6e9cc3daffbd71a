// Puts our libraries into an application's folder, and takes them out again.
//
// The manifest is written before anything else changes, and every later step is one rename. So wherever a kill lands,
// each file is in one of three states that `unstage` can tell apart: untouched, moved to its backup, or replaced.
// Any other state is the work of someone else, most often of the application's updater.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/folder.h"
#include "support/home.h"
#include "support/platform.h"
#include "support/shell.h"
#include "support/user_folder.h"
#include "tools/cli/commands.h"
#include "tools/cli/installation.h"
#include "tools/cli/output.h"

namespace rewarp::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char *kState = ".rewarp-stage", *kManifest = ".rewarp-stage/manifest.json";
/// For the originals that an update has made obsolete.
constexpr const char* kOldFiles = ".rewarp-old";

struct Change {
  std::string path;  ///< Relative to the application's folder.
  Fingerprint original, staged;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Change, path, original, staged)

/// What a command did to one file.
struct Step {
  std::string path;
  const char* action;
  std::string note;
};

std::string fileNameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }
std::string backupOf(size_t index) { return format("{}/backup-{}", kState, index); }
/// Our library, before it takes its place.
std::string newcomerOf(size_t index) { return format("{}/new-{}", kState, index); }
std::string sourceOf(const std::string& path) { return realPath(format("{}/{}", libraryFolder(), fileNameOf(path))); }

/// Every entry below a folder, relative to it and sorted. It enters neither links nor Rewarp's own folders.
std::vector<std::string> pathsBelow(const std::string& folder) {
  std::vector<std::string> paths;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    const bool isReserved = UserFolder::isReserved(entry->path().filename().string());
    if (isReserved || entryAt(entry->path().string()).kind != EntryKind::Folder) entry.disable_recursion_pending();
    paths.push_back(entry->path().lexically_relative(folder).generic_string());
  }
  std::ranges::sort(paths);
  return paths;
}

class Stage {
 public:
  explicit Stage(const std::string& path) : path_(path), folder_(path) {}

  std::vector<Step> apply() const {
    if (wasCutOff()) undo(false);
    if (folder_.fingerprintOf(kManifest) != kAbsent)
      fail(Status::IllegalState, "{} is already staged: run {} first", path_, command(""));
    std::vector<Step> steps;
    const auto [changes, present] = plan(steps);
    const Json manifest = versioned("stage-manifest", {{"files", nlohmann::json(changes)}, {"present", present}});
    folder_.put(kManifest, {.data = jsonText(manifest)});
    folder_.put(kHomeNote, {.data = homeNoteFor(libraryFolder())});
    for (size_t i = 0; i < changes.size(); ++i) {
      const std::string source = sourceOf(changes[i].path);
      folder_.put(newcomerOf(i), {.kind = Content::Copy, .data = source, .mode = entryAt(source).mode});
    }
    folder_.flush();
    for (size_t i = 0; i < changes.size(); ++i) {
      if (changes[i].original != kAbsent) folder_.move(changes[i].path, backupOf(i));
      folder_.move(newcomerOf(i), changes[i].path);
      steps.push_back({changes[i].path, changes[i].original == kAbsent ? "added" : "replaced"});
    }
    return steps;
  }

  std::vector<Step> undo(bool keepChanges) const {
    if (folder_.fingerprintOf(kState) == kAbsent) return {};
    Manifest manifest = readManifest();
    followMoves(manifest);
    const std::vector<Change>& changes = manifest.changes;
    std::vector<std::string> troubles;
    for (size_t i = 0; i < changes.size(); ++i) troubles.push_back(troubleWith(changes[i], i, keepChanges));
    std::vector<Step> steps;
    for (size_t i = 0; i < changes.size(); ++i) {
      steps.push_back(troubles[i].empty() ? restore(changes[i], i) : Step{changes[i].path, "kept", troubles[i]});
      if (const std::string place = dropBackup(changes[i], i); !place.empty())
        steps.back().note += format("{}the old file is now {}", troubles[i].empty() ? "" : "; ", place);
    }
    folder_.flush();
    removeState();
    return steps;
  }

 private:
  struct Manifest {
    std::vector<Change> changes;
    std::vector<std::string> present;  ///< The files that were Rewarp's libraries beforehand.
  };

  std::string command(const char* option) const { return format("rewarp unstage {}{}", option, shellWord(path_)); }

  /// Every library goes to the top, and also wherever the application keeps its own of that name.
  Manifest plan(std::vector<Step>& skipped) const {
    const std::vector<std::string> names = servedLibraries();
    if (names.empty()) fail(Status::FileNotFound, "{} holds no libraries: install Rewarp again", libraryFolder());
    const auto isServed = [&](const std::string& path) { return std::ranges::binary_search(names, fileNameOf(path)); };
    std::vector<std::string> paths = names;
    for (const std::string& path : pathsBelow(path_)) {
      const std::string place = folder_.pathOf(path);
      if (fileNameOf(path) == kState && factsOf(place + "/manifest.json"))
        fail(Status::IllegalState, "{} is already staged: unstage it first", fs::path(place).parent_path().string());
      if (isServed(path) && path != fileNameOf(path)) paths.push_back(path);
      if (entryAt(place).kind != EntryKind::Link || liesWithin(realPath(place), realPath(path_))) continue;
      if (std::ranges::any_of(listFolder(place), isServed, &FileFacts::name))
        skipped.push_back({path, "skipped", "it leads out of the folder, to libraries that need a stage of their own"});
    }
    Manifest manifest;
    for (const std::string& path : paths) {
      const Change change{path, folder_.fingerprintOf(path), fingerprintAt(sourceOf(path))};
      if (change.original == kFolder || change.original == kSpecial)
        fail(Status::InvalidValue, "{} is not a file", folder_.pathOf(path));
      if (Json::parse(jsonText(path)) != path) fail(Status::InvalidValue, "the name {} is not UTF-8", path);
      change.original == change.staged ? manifest.present.push_back(path) : manifest.changes.push_back(change);
    }
    return manifest;
  }

  Manifest readManifest() const {
    const std::string path = folder_.pathOf(kManifest);
    if (folder_.obstacleTo(kManifest)) fail(Status::IllegalState, "{} is not a folder", folder_.pathOf(kState));
    if (folder_.fingerprintOf(kManifest) == kAbsent) {
      if (std::ranges::any_of(folder_.namesIn(kState), [](auto& name) { return name.starts_with("backup"); }))
        fail(Status::IllegalState, "{} holds backups, but their manifest is gone", folder_.pathOf(kState));
      return {};
    }
    try {
      const nlohmann::json json = readJson(path);
      if (json.value("version", 1) != 1)
        fail(Status::NotSupported, "{} was written by a later version of Rewarp", path);
      Manifest manifest{json.at("files").get<std::vector<Change>>(), json.value("present", std::vector<std::string>())};
      // A folder may come from anywhere, with a manifest of someone else's making.
      for (const Change& change : manifest.changes) {
        const bool isLibrary = kOnWindows ? change.path.ends_with(".dll") : fileNameOf(change.path).starts_with("lib");
        if (!isLibrary || !staysInside(change.path))
          fail(Status::InvalidValue, "{} names {}, which is no library of that folder", path, change.path);
      }
      return manifest;
    } catch (const Json::exception& error) {
      fail(Status::InvalidValue, "{} is damaged: {}", path, error.what());
    }
  }

  /// Whether an earlier stage or unstage has done only a part of its work.
  bool wasCutOff() const {
    if (folder_.fingerprintOf(kState) == kAbsent) return false;
    const std::vector<Change> changes = readManifest().changes;
    for (size_t i = 0; i < changes.size(); ++i) {
      if (folder_.fingerprintOf(changes[i].path) == changes[i].original || isBetweenRenames(changes[i], i)) return true;
    }
    return changes.empty();
  }

  bool isBetweenRenames(const Change& change, size_t index) const {
    return folder_.fingerprintOf(change.path) == kAbsent && folder_.fingerprintOf(newcomerOf(index)) != kAbsent;
  }

  /// An updater may rename a folder, and keep the files in it that have not changed. The backup then belongs where our
  /// library has gone. Throws if it is not clear which backup that is.
  void followMoves(Manifest& manifest) const {
    std::vector<Change>& changes = manifest.changes;
    std::vector<Change> moved = changes;
    for (const std::string& path : pathsBelow(path_)) {
      const auto isNamesake = [&](const Change& change) { return fileNameOf(change.path) == fileNameOf(path); };
      const auto namesake = std::ranges::find_if(changes, isNamesake);
      if (namesake == changes.end() || folder_.fingerprintOf(path) != namesake->staged) continue;
      if (std::ranges::count(changes, path, &Change::path) + std::ranges::count(manifest.present, path) > 0) continue;
      std::vector<size_t> missing;
      for (size_t i = 0; i < changes.size(); ++i) {
        const bool hasOriginal = changes[i].original != kAbsent && folder_.fingerprintOf(backupOf(i)) != kAbsent;
        if (isNamesake(changes[i]) && hasOriginal && folder_.fingerprintOf(moved[i].path) == kAbsent)
          missing.push_back(i);
      }
      const auto isAlike = [&](size_t i) { return changes[i].original == changes[missing[0]].original; };
      if (missing.empty() || !std::ranges::all_of(missing, isAlike)) {
        fail(Status::IllegalState,
             "{} is Rewarp's library, but was not staged there, so nothing was restored: delete it, run {}, and then "
             "let the application's installer repair that file",
             folder_.pathOf(path), command("--keep-changes "));
      }
      moved[missing[0]].path = path;
    }
    changes = moved;
  }

  /// Why the original cannot be put back. Empty if it can. Throws instead, unless the user has accepted that.
  std::string troubleWith(const Change& change, size_t index, bool keepChanges) const {
    const Fingerprint now = folder_.fingerprintOf(change.path);
    if (now == change.original) return "";
    if (now == change.staged || isBetweenRenames(change, index)) {
      if (change.original == kAbsent || folder_.fingerprintOf(backupOf(index)) == change.original) return "";
      fail(Status::IllegalState, "{}, the backup of {}, is missing or changed, so nothing was restored",
           folder_.pathOf(backupOf(index)), folder_.pathOf(change.path));
    }
    const char* trouble = now == kAbsent ? "has gone since it was staged" : "has changed since it was staged";
    if (keepChanges) return format("it {}", trouble);
    fail(Status::IllegalState, "{} {}, so nothing was restored. If the application was updated, run {}",
         folder_.pathOf(change.path), trouble, command("--keep-changes "));
  }

  Step restore(const Change& change, size_t index) const {
    const Fingerprint now = folder_.fingerprintOf(change.path);
    if (change.original == kAbsent) {
      folder_.remove(change.path, now);
      return {change.path, "removed"};
    }
    if (now != change.original) folder_.move(backupOf(index), change.path, now);
    return {change.path, "restored"};
  }

  /// A backup that is still there is the only copy of its content, unless the application has the same again.
  /// Returns where it was set aside, if it was.
  std::string dropBackup(const Change& change, size_t index) const {
    const Fingerprint backup = folder_.fingerprintOf(backupOf(index));
    if (backup == kAbsent || backup == folder_.fingerprintOf(change.path)) {
      folder_.remove(backupOf(index), backup);
      return "";
    }
    const std::string place =
        format("{}/{}-{}", kOldFiles, backup.substr(backup.find(':') + 1), fileNameOf(change.path));
    folder_.move(backupOf(index), place, folder_.fingerprintOf(place) == backup ? backup : kAbsent);
    return place;
  }

  /// Files that the user has put there stay.
  void removeState() const {
    for (const std::string& name : folder_.namesIn(kState)) {
      const std::string path = format("{}/{}", kState, name);
      const bool isNewcomer = name.starts_with("new-") && name.find_first_not_of("0123456789", 4) == std::string::npos;
      if (isNewcomer || path == kHomeNote || UserFolder::isReserved(name) || name.starts_with("manifest.json.tmp-"))
        folder_.remove(path, folder_.fingerprintOf(path));
    }
    folder_.remove(kManifest, folder_.fingerprintOf(kManifest));
    folder_.removeIfEmpty(kState);
  }

  std::string path_;
  UserFolder folder_;
};

int presentSteps(const Arguments& arguments, const std::string& name, const std::vector<Step>& steps) {
  Json files = Json::array();
  std::string text = steps.empty() ? "Nothing to do.\n" : "";
  bool complete = true;
  for (const Step& step : steps) {
    files.push_back({{"path", step.path}, {"action", step.action}, {"note", step.note}});
    text += format("{:9}{}{}{}\n", step.action, step.path, step.note.empty() ? "" : ": ", step.note);
    complete &= std::string_view(step.action) != "skipped";
  }
  present(arguments, name, {{"files", files}}, text);
  return complete ? kExitGood : kExitProblem;
}

Option folderOption() { return {.name = "DIR", .help = "The application's folder", .required = true}; }

}  // namespace

Command stageCommand() {
  return {.name = "stage",
          .summary = "Put Rewarp's libraries in an application's folder, keeping backups",
          .examples = {"rewarp stage ~/apps/renderer"},
          .options = {folderOption(), jsonOption()},
          .run = [](const Arguments& arguments) {
            return presentSteps(arguments, "stage", Stage(*arguments.value("DIR")).apply());
          }};
}

Command unstageCommand() {
  return {
      .name = "unstage",
      .summary = "Restore a staged folder, byte for byte",
      .examples = {"rewarp unstage ~/apps/renderer"},
      .options = {folderOption(),
                  {.name = "--keep-changes", .help = "Leave the files that an update replaced or removed as they are"},
                  jsonOption()},
      .run = [](const Arguments& arguments) {
        const Stage stage(*arguments.value("DIR"));
        return presentSteps(arguments, "unstage", stage.undo(arguments.has("--keep-changes")));
      }};
}

}  // namespace rewarp::cli
