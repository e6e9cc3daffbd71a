// Puts our libraries into an application's folder, and takes them out again.
//
// The manifest is written before anything else changes, and every later step is one rename. So wherever a kill lands,
// each file is in one of three states that `unstage` can tell apart: untouched, moved to its backup, or replaced.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/file.h"
#include "support/hash.h"
#include "support/platform.h"
#include "support/storage.h"
#include "tools/cli/commands.h"
#include "tools/cli/installation.h"
#include "tools/cli/output.h"

namespace rewarp::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char *kStateName = ".rewarp-stage", *kAbsent = "absent";

struct Change {
  std::string path;              ///< Relative to the application's folder.
  std::string original, staged;  ///< Fingerprints.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Change, path, original, staged)

std::string fingerprintOf(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status)) return kAbsent;
  if (fs::is_symlink(status)) return "link:" + hashOf(fs::read_symlink(path).string());
  return fs::is_regular_file(status) ? "file:" + hashOf(MappedFile(path.string()).bytes()) : "other";
}

class Stage {
 public:
  explicit Stage(const std::string& folder) : folder_(folder), lock_(folder) {}

  std::vector<Change> apply() const {
    if (fs::exists(state_)) {
      fail(Status::IllegalState, "{0} is already staged, at least in part: run 'rewarp unstage' on it first",
           folder_.string());
    }
    const std::vector<Change> changes = plan();
    fs::create_directory(state_);
    writeFileAtomically(manifest_.string(),
                        jsonText(versioned("stage-manifest", {{"files", nlohmann::json(changes)}})));
    for (size_t i = 0; i < changes.size(); ++i) fs::copy_file(sourceOf(changes[i].path), kept("new", i));
    lock_.flush();
    for (size_t i = 0; i < changes.size(); ++i) {
      if (changes[i].original != kAbsent) fs::rename(folder_ / changes[i].path, kept("backup", i));
      fs::rename(kept("new", i), folder_ / changes[i].path);
    }
    return changes;
  }

  std::vector<Change> undo() const {
    if (!fs::exists(state_)) return {};
    const std::vector<Change> changes = readManifest();
    for (size_t i = 0; i < changes.size(); ++i) requireRestorable(changes[i], kept("backup", i));
    for (size_t i = 0; i < changes.size(); ++i) {
      if (changes[i].original == kAbsent) {
        fs::remove(folder_ / changes[i].path);
      } else if (fingerprintOf(folder_ / changes[i].path) != changes[i].original) {
        fs::create_directories((folder_ / changes[i].path).parent_path());
        fs::rename(kept("backup", i), folder_ / changes[i].path);
      }
      fs::remove(kept("backup", i));
    }
    lock_.flush();
    fs::remove_all(state_);
    return changes;
  }

 private:
  fs::path kept(const char* kind, size_t index) const { return state_ / format("{}-{}", kind, index); }
  static fs::path sourceOf(const fs::path& path) { return libraryFolder() / path.filename(); }

  /// Every library goes to the top, and also wherever the application keeps its own of that name.
  std::vector<Change> plan() const {
    const std::vector<std::string> names = servedLibraries();
    if (names.empty()) fail(Status::FileNotFound, "{} holds no libraries: install Rewarp again", libraryFolder());
    std::vector<std::string> paths = names;
    for (auto entry = fs::recursive_directory_iterator(folder_); entry != fs::end(entry); ++entry) {
      if (entry->path().filename() == kStateName) {
        fail(Status::IllegalState, "{} is already staged: unstage it first", entry->path().parent_path().string());
      }
      const bool served = std::count(names.begin(), names.end(), entry->path().filename()) != 0;
      if (served && entry.depth() > 0) paths.push_back(entry->path().lexically_relative(folder_).generic_string());
    }
    std::vector<Change> changes;
    for (const std::string& path : paths) {
      const Change change{path, fingerprintOf(folder_ / path), fingerprintOf(sourceOf(path))};
      if (change.original == change.staged) continue;
      if (change.original == "other") fail(Status::InvalidValue, "{} is not a file", (folder_ / path).string());
      if (Json::parse(jsonText(path)) != path) fail(Status::InvalidValue, "the name {} is not UTF-8", path);
      changes.push_back(change);
    }
    return changes;
  }

  std::vector<Change> readManifest() const {
    if (!fs::exists(manifest_)) {
      for (const fs::directory_entry& entry : fs::directory_iterator(state_)) {
        if (!entry.path().filename().string().starts_with("backup")) continue;
        fail(Status::IllegalState, "{} holds backups, but their manifest is gone", state_.string());
      }
      return {};
    }
    try {
      const auto changes = nlohmann::json(readJson(manifest_.string())).at("files").get<std::vector<Change>>();
      for (const Change& change : changes) requireInside(change.path);
      return changes;
    } catch (const Json::exception& error) {
      fail(Status::InvalidValue, "{} is damaged: {}", manifest_.string(), error.what());
    }
  }

  // A folder may come from anywhere, with a manifest of someone else's making.
  void requireInside(const fs::path& path) const {
    const fs::path parent =
        fs::weakly_canonical((folder_ / path).parent_path()).lexically_relative(fs::canonical(folder_));
    const bool isLibrary = kOnWindows ? path.extension() == ".dll" : path.filename().string().starts_with("lib");
    if (parent.empty() || *parent.begin() == ".." || !isLibrary) {
      fail(Status::InvalidValue, "{} names {}, which is no library of that folder", manifest_.string(), path.string());
    }
  }

  void requireRestorable(const Change& change, const fs::path& backup) const {
    const std::string path = (folder_ / change.path).string(), now = fingerprintOf(path);
    if (now == change.original) return;
    if (now != change.staged && now != kAbsent) {
      fail(Status::IllegalState,
           "{} has changed since it was staged, so nothing was restored: move it away and try again", path);
    }
    if (change.original != kAbsent && fingerprintOf(backup) != change.original) {
      fail(Status::IllegalState, "{}, the backup of {}, is missing or changed, so nothing was restored",
           backup.string(), path);
    }
  }

  fs::path folder_, state_ = folder_ / kStateName, manifest_ = state_ / "manifest.json";
  FolderLock lock_;
};

int presentChanges(const Arguments& arguments, const std::string& name, const std::vector<Change>& changes,
                   const char* ifNew, const char* ifOld) {
  Json files = Json::array();
  std::string text = changes.empty() ? "Nothing to do.\n" : "";
  for (const Change& change : changes) {
    const char* action = change.original == kAbsent ? ifNew : ifOld;
    files.push_back({{"path", change.path}, {"action", action}});
    text += format("{:9}{}\n", action, change.path);
  }
  present(arguments, name, {{"files", files}}, text);
  return kExitGood;
}

std::vector<Option> options() {
  return {{.name = "DIR", .help = "The application's folder", .required = true}, jsonOption()};
}

}  // namespace

Command stageCommand() {
  return {.name = "stage",
          .summary = "Put Rewarp's libraries in an application's folder, keeping backups",
          .examples = {"rewarp stage ~/apps/renderer"},
          .options = options(),
          .run = [](const Arguments& arguments) {
            return presentChanges(arguments, "stage", Stage(*arguments.value("DIR")).apply(), "added", "replaced");
          }};
}

Command unstageCommand() {
  return {.name = "unstage",
          .summary = "Restore a staged folder, byte for byte",
          .examples = {"rewarp unstage ~/apps/renderer"},
          .options = options(),
          .run = [](const Arguments& arguments) {
            return presentChanges(arguments, "unstage", Stage(*arguments.value("DIR")).undo(), "removed", "restored");
          }};
}

}  // namespace rewarp::cli
