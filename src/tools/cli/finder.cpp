#include "tools/cli/finder.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "compiler/image/fat_binary.h"
#include "compiler/image/host_file.h"
#include "support/entry.h"
#include "support/error.h"
#include "support/folder.h"
#include "support/platform.h"
#include "support/user_folder.h"
#include "tools/cli/libraries.h"
#include "tools/cli/unpack.h"

namespace rewarp::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostOpenFiles = 1000, kMostUnpackedBytes = uint64_t{1} << 30;
/// A conda package in a zip file is three deep.
constexpr unsigned kDeepestArchive = 4;

std::string fileNameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }
bool isLibraryName(const std::string& name) { return name.find(".so") != name.npos || name.ends_with(".dll"); }
bool isPackedPtx(const std::string& path) { return isPackedName(path) && fileNameOf(path).find(".ptx.") != path.npos; }
bool isPtx(const std::string& path) { return path.ends_with(".ptx") || isPackedPtx(path); }

/// A Python package loads the libraries of the packages that it depends on before its own, which then find them loaded.
const std::vector<std::string>& libraryFoldersOfPackages(const std::string& sitePackages) {
  static std::map<std::string, std::vector<std::string>> known = {{"", {}}};
  const auto [entry, isFresh] = known.try_emplace(sitePackages);
  if (!isFresh) return entry->second;
  for (const std::string& parent : {sitePackages + "nvidia/", sitePackages}) {
    for (const FileFacts& package : listFolder(parent)) {
      for (const char* name : {"/lib", "/lib64"}) {
        if (factsOf(parent + package.name + name)) entry->second.push_back(parent + package.name + name);
      }
    }
  }
  return entry->second;
}

}  // namespace

void Finder::run(const std::vector<std::string>& paths) {
  for (const std::string& given : paths) {
    std::error_code unreadable;
    if (!fs::exists(given, unreadable) && !unreadable) fail(Status::FileNotFound, "{} does not exist", given);
    const std::string path = fs::path(given).generic_string();
    root_ = realPath(path);
    addPath({.path = path, .file = path, .isNamed = true});
  }
  // Last, so that a library inside the paths counts for its own package, and one outside for the package that needs it.
  for (; !importers_.empty(); importers_.pop_front())
    addLibrariesOf(importers_.front().first, importers_.front().second);
  drain_(units_);
}

void Finder::addProblem(const Place& place, const std::string& problem) {
  found_.files.push_back({.path = place.path, .package = place.package, .problem = problem});
}

void Finder::addPath(const Place& place) try {
  const std::string real = realPath(place.file), name = fileNameOf(place.path);
  const EntryKind kind = entryAt(real).kind;
  if (kind == EntryKind::File && isLibraryName(name)) names_.insert(name);
  // It will be reached by its own name.
  if (kind == EntryKind::Folder && real != root_ && liesWithin(real, root_) &&
      entryAt(place.file).kind == EntryKind::Link)
    return;
  if (!seen_.insert(real).second) return;
  if (kind == EntryKind::Folder) return addFolder(place, real);
  if (kind == EntryKind::File) return isPackedName(name) ? addArchive(place) : addFile(place);
  if (place.isNamed) return addProblem(place, "it is neither a file nor a folder");
  // NVIDIA's libraries are not read anyway.
  if (kind == EntryKind::Link && isLibraryName(name) && !vendorLibraryNamed(name))
    addProblem(place, "it is a link that leads nowhere");
} catch (const Error& error) {
  addProblem(place, error.what());
}

void Finder::addFolder(const Place& place, const std::string& real) {
  if (real != root_ && liesWithin(root_, real))
    return addProblem(place, format("it is a link to {}, which holds what is being scanned", real));
  std::error_code error;
  std::set<std::string> names;
  for (fs::directory_iterator entry(place.file, error); !error && entry != fs::end(entry); entry.increment(error))
    names.insert(entry->path().filename().string());
  if (error) return addProblem(place, error.message());
  if (names.contains("conda-meta")) packages_.addCondaEnvironment(real);
  for (const std::string& name : names) {
    // Such as the backups of a staged folder.
    if (UserFolder::isReserved(name)) continue;
    const std::string path = (fs::path(place.path) / name).generic_string();
    addPath({.path = path, .file = path, .package = packages_.of(realPath(path))});
  }
}

void Finder::addFile(const Place& place) {
  if (vendorLibraryNamed(fileNameOf(place.path))) {
    found_.vendorFiles.push_back({place.path, place.package});
    return;
  }
  SurveyedFile file{.path = place.path, .package = place.package};
  try {
    if (!read(place, file)) {
      if (place.isNamed) addProblem(place, "it is not a program, a library, PTX or an archive");
      return;
    }
  } catch (const Error& error) {
    file.problem = error.what();
  }
  if (!file.imports.libraries.empty()) {
    Place& importer = importers_.emplace_back(found_.files.size(), place).second;
    importer.isRequired |= place.isNamed && file.isProgram;
  }
  found_.files.push_back(std::move(file));
  if (openFiles_ < kMostOpenFiles && unpackedBytes_ < kMostUnpackedBytes) return;
  drain_(units_);
  openFiles_ = unpackedBytes_ = 0;
}

void Finder::addArchive(const Place& place) try {
  if (place.depth == kDeepestArchive) fail(Status::InvalidValue, "it lies in {} other archives", place.depth);
  if (place.depth == 0) budget_ = unpackingBudget(place.file);
  if (!scratch_) scratch_.emplace();
  const auto placeOf = [&](const std::string& name, const std::string& file) {
    const std::string path = name.empty() ? place.path.substr(0, place.path.rfind('.')) : place.path + "/" + name;
    const std::string package = packages_.of(path);
    const bool isPackage = place.depth == 0 && (place.path.ends_with(".whl") || place.path.ends_with(".conda"));
    return Place{.path = path,
                 .file = file,
                 .package = isPackage         ? fileNameOf(place.path)
                            : package.empty() ? place.package
                                              : package,
                 .depth = place.depth + 1};
  };
  const auto wants = [&](const std::string& name, std::string_view start) {
    if (isLibraryName(fileNameOf(name))) names_.insert(fileNameOf(name));
    if (!vendorLibraryNamed(fileNameOf(name)))
      return !start.empty() && (name.empty() || isPtx(name) || isPackedName(name) || image::mayHoldCode(start));
    addFile(placeOf(name, ""));
    return false;
  };
  const auto take = [&](const std::string& name, const std::string& file) {
    if (!isPackedName(name)) return addFile(placeOf(name, file));
    addArchive(placeOf(name, file));
    removeFile(file);
  };
  unpack(place.file, {.wants = wants,
                      .take = take,
                      .isSingleFile = isPackedPtx(place.path),
                      .folder = scratch_->path(),
                      .budget = budget_});
} catch (const Error& error) {
  addProblem(place, error.what());
}

bool Finder::read(const Place& place, SurveyedFile& file) {
  const std::shared_ptr<MappedFile> mapping(new MappedFile(place.file), [place](MappedFile* closed) {
    delete closed;
    if (place.depth > 0) removeFile(place.file);
  });
  const std::string_view bytes = mapping->bytes();
  const bool isWholeModule = isPtx(place.path) || image::isCubin(bytes);
  if (!isWholeModule && !image::mayHoldCode(bytes)) return false;
  const size_t queued = units_.size();
  if (isWholeModule) {
    units_.push_back({found_.files.size(), mapping, {bytes}});
  } else {
    file.windows = image::isPe(bytes);
    file.imports = image::importsOf(bytes);
    for (const auto& [name, content] : image::sectionsOf(bytes)) {
      file.isProgram |= name == ".interp";
      if (name == ".rodata" || name == ".rdata") file.openedByName.merge(driverLibrariesNamedIn(content));
    }
    addUnits(mapping);
    mapping->evict();
  }
  openFiles_ += units_.size() > queued ? 1 : 0;
  unpackedBytes_ += units_.size() > queued && place.depth > 0 ? bytes.size() : 0;
  return true;
}

void Finder::addUnits(const std::shared_ptr<MappedFile>& mapping) {
  const auto [wholes, objects] = image::deviceCodeIn(mapping->bytes());
  // Beside linked objects stands the machine code that was made of them.
  const bool areObjectsEnough = !objects.empty() && std::ranges::all_of(objects, image::hasPtx);
  for (const std::string_view whole : wholes) {
    units_.push_back({.file = found_.files.size(),
                      .mapping = mapping,
                      .images = {whole},
                      .countsWithoutPtx = objects.empty(),
                      .mayBorrow = !areObjectsEnough});
  }
  if (objects.empty()) return;
  units_.push_back({.file = found_.files.size(),
                    .mapping = mapping,
                    .images = objects,
                    .mayBorrow = false,
                    .yieldsToTwin = !areObjectsEnough && !wholes.empty()});
}

void Finder::addLibrariesOf(size_t index, Place place) {
  const bool isForWindows = found_.files[index].windows;
  if (place.depth == 0) {
    const std::string origin = folderOf(realPath(place.file));
    std::vector<std::string> own = found_.files[index].imports.searchPaths;
    for (std::string& folder : own) {
      for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
        if (folder.starts_with(token)) folder.replace(0, token.size(), origin);
      }
    }
    // Linux does not look there by itself, but the scripts that start applications nearly always ask it to.
    own.push_back(origin);
    place.searchPaths.insert(place.searchPaths.begin(), own.begin(), own.end());
  }
  const std::vector<std::string> names = found_.files[index].imports.libraries;
  for (const std::string& name : names) {
    const std::optional<VendorLibrary> vendor = vendorLibraryNamed(name);
    if (vendor && vendor->served()) continue;
    std::optional<std::string> path = findLibraryIn(place.searchPaths, name);
    if (!path) path = findLibraryIn(libraryFoldersOfPackages(sitePackagesOf(realPath(place.file))), name);
    // Windows' own libraries have no GPU code, and many of their names stand for no file.
    const bool isSystemSearched = isForWindows == kOnWindows && (vendor || !isForWindows);
    if (!path && isSystemSearched) path = findSystemLibrary(name);
    if (path) {
      addPath({.path = *path,
               .file = *path,
               .package = place.package,
               .isRequired = place.isRequired,
               .searchPaths = place.searchPaths});
    } else if (isSystemSearched && !names_.contains(name)) {
      found_.files[index].missingLibraries.push_back(name);
      found_.files[index].isRequired = place.isRequired;
    }
  }
}

}  // namespace rewarp::cli
