#include "tools/port/project/tree.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/user_folder.h"
#include "tools/port/names/names.h"
#include "tools/port/project/build_files.h"
#include "tools/port/project/dual.h"
#include "tools/port/project/output.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

bool isPresent(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

bool isBackup(std::string_view name) {
  const size_t end = name.find_last_not_of("0123456789");
  const bool isNumbered = end != kNowhere && end + 1 < name.size() && name[end] == '.';
  return name.substr(0, isNumbered ? end : name.size()).ends_with(kBackupSuffix);
}

/// Most headers of NVIDIA's toolkit and libraries open with one notice, which its samples do not have.
bool isNvidiasHeader(const std::string& path, std::string_view text) {
  constexpr size_t kOpening = 400;
  const std::string_view opening = text.substr(0, kOpening), name = fileNameOf(path);
  const bool hasVendorsName =
      (name.starts_with("cu") || name.starts_with("nv") || name == "nccl.h") && findHeader(name);
  return isAmong(extensionOf(path), ".h .hpp .cuh") && contains(opening, "NVIDIA") &&
         (hasVendorsName || contains(opening, "NOTICE TO LICENSEE"));
}

bool holdsInstalledPackages(const fs::path& folder) {
  return isAmong(folder.filename().string(), "site-packages dist-packages") || isPresent(folder / "pyvenv.cfg") ||
         isPresent(folder / "conda-meta") || (isPresent(folder / "bin/nvcc") && isPresent(folder / "nvvm"));
}

/// A folder that also has a CMakeLists.txt is a source folder that was built in.
bool isCMakeBuildFolder(const fs::path& folder) {
  return isPresent(folder / "CMakeCache.txt") && !isPresent(folder / "CMakeLists.txt");
}

bool isWrittenByCMake(const fs::path& path) {
  const std::string name = path.filename().string();
  if (!isAmong(name, "CMakeCache.txt CMakeFiles cmake_install.cmake Makefile") ||
      !isPresent(path.parent_path() / "CMakeCache.txt")) {
    return false;
  }
  return name != "Makefile" || readFile(path.string()).starts_with("# CMAKE generated file");
}

bool isOurBuildFolder(const fs::path& path) {
  return path.filename() == kBuildFolderName &&
         std::ranges::all_of(listFolder(path.string()), [](const FileFacts& each) {
           return each.name == "rocm" || each.name.starts_with("gfx") || each.name.starts_with("cuda");
         });
}

/// Whether any file below the folder passes the test. CMake's trials of the compiler do not count.
bool holdsFile(const fs::path& folder, bool (*test)(const std::string& name)) {
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name == "CMakeFiles") entry.disable_recursion_pending();
    if (test(name)) return true;
  }
  return false;
}

bool isCuda(const std::string& name) { return isAmong(extensionOf(name), ".cu .cuh"); }
bool isPortable(const std::string& name) { return kindOf(name) != File::Other; }

class TreeReader {
 public:
  TreeReader(const std::string& folder, const std::string& excluded)
      : folder_(folder), root_(realPath(folder)), excluded_(excluded.empty() ? "" : realPath(excluded)) {}

  std::vector<File> run() {
    readFolder("");
    return std::move(files_);
  }

 private:
  std::string originOf(const std::string& path) const { return (folder_ / path).lexically_normal().generic_string(); }

  File& add(const std::string& path, File::Kind kind) {
    return files_.emplace_back(File{.kind = kind, .path = path, .origin = originOf(path), .root = root_});
  }

  void omit(const std::string& path, Verdict verdict, const std::string& reason) {
    add(path, File::Omitted).findings.push_back({verdict, "skipped", reason});
  }

  static std::vector<std::string> namesIn(const fs::path& folder) {
    std::error_code error;
    std::vector<std::string> names;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry); entry.increment(error))
      names.push_back(entry->path().filename().string());
    if (error) fail(Status::OperatingSystem, "cannot read {}: {}", folder.string(), error.message());
    std::ranges::sort(names);
    return names;
  }

  void readFolder(const std::string& path) {
    const std::vector<std::string> names = namesIn(folder_ / path);
    const std::string real = realPath((folder_ / path).string());
    if (!path.empty()) add(path, File::Folder).mode = entryAt(real).mode;
    open_.push_back(real);
    for (const std::string& name : names) {
      const std::string inner = path.empty() ? name : format("{}/{}", path, name);
      if (UserFolder::isReserved(name) || isBackup(name) || isAmong(name, ".git .hg .svn")) continue;
      try {
        readEntry(inner);
      } catch (const Error& error) {
        omit(inner, Verdict::Left, error.what());
      }
    }
    open_.pop_back();
  }

  void readEntry(const std::string& path) {
    const std::string place = (folder_ / path).string(), real = realPath(place);
    const EntryKind kind = entryAt(real).kind;
    if (real == excluded_ || (kind == EntryKind::Folder && isOurBuildFolder(place))) return;
    if (isWrittenByCMake(place)) return omit(path, Verdict::Hint, "CMake wrote this, so it is left out");
    if (entryAt(place).kind == EntryKind::Link && addIfItStaysLink(path, real, kind)) return;
    if (kind == EntryKind::File) {
      files_.push_back(setAsideIfForeign(readProjectFile(folder_.string(), path, kindOf(path))));
    } else if (kind != EntryKind::Folder) {
      omit(path, Verdict::Left, "this is a pipe, a socket or a device, so it is left out");
    } else if (holdsInstalledPackages(place)) {
      omit(path, Verdict::Hint, "this holds installed packages, so it is left out");
    } else if (isCMakeBuildFolder(place) && !holdsFile(place, isCuda)) {
      omit(path, Verdict::Hint, "this is a build folder of CMake, so it is left out");
    } else if (isCMakeBuildFolder(place)) {
      omit(path, Verdict::Left, "this is a build folder of CMake, so it is left out, though it holds CUDA files");
    } else if (std::ranges::any_of(open_, [&](const std::string& each) { return liesWithin(each, real); })) {
      omit(path, Verdict::Left, format("this link leads back to {}, which holds it, so it is left out", real));
    } else {
      readFolder(path);
    }
  }

  /// What a link must say in the copy. Empty if what lies behind it is to take its place.
  std::string targetInCopy(const std::string& path, const std::string& real, EntryKind reached) const {
    const std::string text = linkTargetOf((folder_ / path).string());
    const bool leadsNowhere = reached == EntryKind::Link;
    if (leadsNowhere) return text;
    if (!liesWithin(real, root_)) {
      // Data sets stay where they are. Code is ported as if it lay here.
      const bool holdsCode = reached == EntryKind::Folder && !holdsInstalledPackages(real) &&
                             (liesWithin(root_, real) || holdsFile(real, isPortable));
      return reached == EntryKind::File || holdsCode ? "" : real;
    }
    const fs::path from = fs::path(path).parent_path();
    const std::string written = (from / text).lexically_normal().generic_string();
    if (staysInside(written) && realPath((folder_ / written).string()) == real) return text;
    return fs::path(real).lexically_relative(root_ / from).generic_string();
  }

  bool addIfItStaysLink(const std::string& path, const std::string& real, EntryKind reached) {
    const std::string target = targetInCopy(path, real, reached);
    if (target.empty()) return false;
    File& link = add(path, File::Link);
    link.before = link.after = target;
    return true;
  }

  fs::path folder_;
  std::string root_, excluded_;
  std::vector<std::string> open_;  ///< The real paths of the folders that are being read.
  std::vector<File> files_;
};

}  // namespace

File::Kind kindOf(std::string_view path) {
  // A template for configure_file is of the kind that it becomes.
  if (path.ends_with(".in")) path.remove_suffix(3);
  const std::string name = lowerCase(fileNameOf(path)), extension = extensionOf(path);
  if (path == kSupportHeaderName || path == kCMakeModuleName) return File::Support;
  if (path.starts_with(format("{}/", kStandInFolder)) || path.ends_with(format(".cu{}", kMesonSuffix)))
    return File::Support;
  if (name == kSupportHeaderName || name == kCMakeModuleName) return File::Other;
  if (isAmong(extension, ".cu .cuh .c .cc .cpp .cxx .c++ .h .hh .hpp .hxx .h++ .inl .inc .ipp .tpp .tcc"))
    return File::Code;
  if (name == "cmakelists.txt" || extension == ".cmake") return File::CMake;
  if (isAmong(name, "cmakepresets.json cmakeuserpresets.json")) return File::Presets;
  if (name == "meson.build") return File::Meson;
  if (name == "setup.py") return File::SetupPy;
  if (name.starts_with("makefile") || name == "gnumakefile" || isAmong(extension, ".mk .mak .make"))
    return File::Makefile;
  return extension == ".ptx" ? File::Ptx : File::Other;
}

File readProjectFile(const std::string& folder, const std::string& path, File::Kind kind) {
  File file{.kind = kind,
            .path = path,
            .origin = (fs::path(folder) / path).lexically_normal().generic_string(),
            .root = realPath(folder)};
  if (kind != File::Other) {
    file.after = file.before = readFile(file.origin);
  } else if (!std::ifstream(fs::path(file.origin))) {
    fail(Status::OperatingSystem, "cannot read {}: {}", file.origin, lastSystemError());
  }
  const std::string real = realPath(file.origin);
  file.mode = entryAt(real).mode;
  file.isOutside = !liesWithin(real, file.root);
  return file;
}

File setAsideIfForeign(File file) {
  if (file.kind != File::Code || !isNvidiasHeader(file.path, file.before)) return file;
  file.kind = File::Foreign;
  file.before = file.after = "";
  file.findings.push_back({Verdict::Hint, "skipped", "this is one of NVIDIA's own headers, so it stays as it is"});
  return file;
}

std::vector<File> readTree(const std::string& folder, const std::string& excluded) {
  return TreeReader(folder, excluded).run();
}

}  // namespace rewarp::port
