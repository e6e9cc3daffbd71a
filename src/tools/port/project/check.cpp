#include "tools/port/project/check.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>

#include "support/error.h"
#include "support/file.h"
#include "support/process.h"
#include "support/threads.h"
#include "support/user_folder.h"
#include "tools/port/project/diagnostics.h"
#include "tools/port/project/dual.h"
#include "tools/port/project/toolchain.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// A source file, and what came of compiling it.
struct Unit {
  size_t file = 0;
  std::vector<CompileError> errors;
  std::string obstacle;
};

/// The first part of a compiler's message that is in quotes.
std::string_view quotedIn(std::string_view message) {
  const size_t open = message.find('\''), close = message.find('\'', open + 1);
  return close == kNowhere ? "" : message.substr(open + 1, close - open - 1);
}

size_t sharedStart(std::string_view a, std::string_view b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

class Checker {
 public:
  explicit Checker(Project& project) : project_(project) {
    for (const File& file : project.files) {
      if (file.isBuildFile()) buildText_ += file.after + '\n';
      if (file.kind == File::Code) byName_.emplace(fileNameOf(file.path), file.path);
    }
    for (const File& file : project.files) {
      if (file.kind == File::Code) readIncludes(file);
    }
  }

  Check run() {
    std::vector<Unit> units;
    for (size_t i = 0; i < project_.files.size(); ++i) {
      if (isUnit(project_.files[i])) units.push_back({i});
    }
    if (units.empty()) return {.obstacle = "there is no source file that uses CUDA"};
    writeSources();
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < units.size(); i = next++) compile(units[i]);
    };
    std::vector<Thread> threads;
    while (threads.size() < std::min<size_t>(usableCores(), units.size()))
      threads.push_back(startThread("check", work));
    threads.clear();

    Check check;
    for (const Unit& unit : units) {
      ++(unit.obstacle.empty() ? check.compiled : check.unchecked);
      leaveErrors(unit.errors, project_);
      if (unit.obstacle.empty()) continue;
      project_.files[unit.file].findings.push_back(
          {Verdict::Hint, "unchecked", format("this was not checked by compiling: {}", unit.obstacle)});
    }
    return check;
  }

 private:
  /// Notes the folders that the file's #include lines may need searched.
  void readIncludes(const File& file) {
    const Source source(file.path, file.after);
    for (const Directive& directive : source.directives) {
      const std::string_view spelled = source.included(directive);
      if (spelled.empty()) continue;
      const std::string_view name = spelled.substr(1, spelled.size() - 2);
      included_.emplace(fileNameOf(name));
      const auto [first, last] = byName_.equal_range(fileNameOf(name));
      for (auto each = first; each != last; ++each) {
        const std::string path = format("/{}", each->second);
        if (path.ends_with(format("/{}", name))) folders_.insert(path.substr(0, path.size() - name.size()));
      }
    }
  }

  /// A project may hold old files that its build never names.
  bool mayBeBuilt(const File& file) const {
    return buildText_.empty() || contains(buildText_, fs::path(file.path).stem().string()) ||
           buildText_.find_first_of("*%") != kNowhere || contains(lowerCase(buildText_), "aux_source_directory");
  }

  bool isUnit(const File& file) const {
    if (file.kind != File::Code) return false;
    const bool isCuda = extensionOf(file.path) == ".cu";
    if (project_.isSingleFile) return &file == project_.files.data() && (isCuda || isCppFile(file.path));
    const bool isPorted = isCuda || (file.usesCuda && isCppFile(file.path));
    return isPorted && !included_.contains(std::string(fileNameOf(file.path))) && mayBeBuilt(file);
  }

  void writeSources() const {
    const UserFolder folder(copy_.path());
    for (const File& file : project_.files) {
      const bool isLink = file.kind == File::Link;
      if (isLink || file.kind == File::Code || file.kind == File::Support)
        folder.put(file.path, {.kind = isLink ? Content::Link : Content::Text, .data = file.after});
    }
  }

  Words commandFor(const File& file) const {
    Words command = toolchain_.flags(kDefaultGpu);
    const bool isCpp20 =
        contains(buildText_, "++20") || contains(buildText_, "STANDARD 20") || contains(buildText_, "_std_20");
    command.insert(
        command.begin(),
        {toolchain_.compiler, "-x", "hip", isCpp20 ? "-std=c++20" : "-std=c++17", "-fsyntax-only", "--cuda-device-only",
         "-nogpulib", format("--offload-arch={}", kDefaultGpu), "-w", "-fgpu-rdc", "-fno-caret-diagnostics",
         format("-I{}/{}", copy_.path(), kStandInFolder), format("{}/{}", copy_.path(), file.path)});
    // Of two headers with one name, the nearer is the likelier. Neither may hide one of the system's.
    Words folders(folders_.begin(), folders_.end());
    std::ranges::stable_sort(folders, std::greater(),
                             [&](const std::string& each) { return sharedStart(each.substr(1), file.path); });
    for (const std::string& folder : folders) command.push_back("-idirafter" + copy_.path() + folder);
    return command;
  }

  /// Whether the error may only come from a flag or a file that the real build supplies.
  std::string obstacleIn(const CompileError& error) const {
    const std::string_view name = quotedIn(error.message);
    if (error.message.ends_with("file not found")) return format("{} was not found", name);
    const bool mayBeMacro = upperCase(name) == name || contains(buildText_, format("-D{}", name));
    if (name.size() > 1 && mayBeMacro && contains(buildText_, name))
      return format("it needs {} from the build; use --build", name);
    const bool isAskedFor = contains(project_.files[error.file].before, "error " + error.message);
    return isAskedFor && !buildText_.empty() ? "an #error asks for the build's flags; use --build" : "";
  }

  void compile(Unit& unit) const {
    try {
      const ProcessResult process = runProcess(commandFor(project_.files[unit.file]));
      if (process.status == 0) return;
      unit.errors = errorsIn(process.errors, project_);
      unit.obstacle = unit.errors.empty()
                          ? format("the compiler failed: {:.200}", process.errors.substr(0, process.errors.find('\n')))
                          : obstacleIn(unit.errors[0]);
    } catch (const Error& error) {
      unit.obstacle = error.what();
    }
    if (!unit.obstacle.empty()) unit.errors.clear();
  }

  Project& project_;
  const Toolchain toolchain_;
  const TemporaryFolder copy_;
  std::string buildText_;
  std::multimap<std::string_view, std::string_view> byName_;
  std::set<std::string> included_, folders_;
};

}  // namespace

Check checkByCompiling(Project& project) {
  try {
    return Checker(project).run();
  } catch (const Error& error) {
    return {.obstacle = error.what()};
  }
}

}  // namespace rewarp::port
