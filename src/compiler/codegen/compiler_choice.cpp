#include "compiler/codegen/compiler_choice.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/home.h"
#include "support/platform.h"
#include "support/process.h"
#include "support/rocm.h"

namespace rewarp::codegen {
namespace {

// Every clang keeps its own headers in ../lib/clang/VERSION.
unsigned installedVersion(const std::string& realBinary) {
  const size_t suffix = realBinary.rfind("/clang-");
  if (suffix == realBinary.rfind('/') && suffix != std::string::npos) {
    if (const int named = std::atoi(realBinary.c_str() + suffix + 7); named > 0) return named;
  }
  int version = 0;
  for (const FileFacts& entry : listFolder(folderOf(realBinary) + "/../lib/clang")) {
    version = std::max(version, std::atoi(entry.name.c_str()));
  }
  return version;
}

std::optional<Compiler> inspect(const std::string& name) {
  const auto path = findProgram(name);
  if (!path) return std::nullopt;
  const std::string binary = realPath(*path);
  const FileFacts facts = factsOf(binary).value_or(FileFacts{});
  return Compiler{*path, installedVersion(binary), format("{} {} {}", binary, facts.bytes, facts.modified)};
}

std::vector<std::string> candidateNames() {
  std::vector<std::string> names;
  for (unsigned version = kNewestTestedCompiler; version >= kOldestCompiler; --version) {
    names.push_back(format("clang-{}", version));
  }
  // On Windows the clang on PATH is often Visual Studio's, which cannot compile for AMD GPUs.
  if (!kOnWindows) names.emplace_back("clang");
  for (const std::string& folder : rocmFolders()) {
    for (const char* place : {"/llvm/bin/clang", "/lib/llvm/bin/clang", "/bin/clang"}) names.push_back(folder + place);
  }
  if (kOnWindows) names.emplace_back("clang");
  for (unsigned ahead = 1; ahead <= 8; ++ahead) names.push_back(format("clang-{}", kNewestTestedCompiler + ahead));
  names.emplace_back("zig");
  return names;
}

/// For a compiler whose files do not show its version. Zero if it does not say either.
unsigned askVersion(const Compiler& compiler) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::string, unsigned>;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(compiler.identity); found != known.end()) return found->second;
  std::vector<std::string> command{compiler.path, "-dumpversion"};
  if (isZig(compiler.path)) command.insert(command.begin() + 1, "clang");
  return known[compiler.identity] = std::atoi(runProcess(command, {"", plainEnvironment()}).output.c_str());
}

bool isNewEnough(const Compiler& compiler, unsigned oldest) {
  if (compiler.version != 0) return compiler.version >= oldest;
  // One that is too old for every target says so by failing. One that is too old for a few gives them wrong code.
  return oldest == kOldestCompiler || askVersion(compiler) >= oldest;
}

bool isBetter(unsigned version, unsigned other) {
  return std::max(version, other) <= kNewestTestedCompiler ? version > other : version < other;
}

}  // namespace

bool isZig(const std::string& path) { return path.ends_with(format("/zig{}", kProgramSuffix)); }

std::optional<Compiler> findCompiler(unsigned oldest) {
  if (const auto chosen = environment("REWARP_CLANG")) {
    auto compiler = inspect(*chosen);
    return compiler && isNewEnough(*compiler, oldest) ? compiler : std::nullopt;
  }
  if (const auto carried = carriedFile(format("zig{}", kProgramSuffix))) {
    if (auto compiler = inspect(*carried)) {
      compiler->version = kNewestTestedCompiler;
      return compiler;
    }
  }
  std::optional<Compiler> best;
  for (const std::string& name : candidateNames()) {
    auto compiler = inspect(name);
    if (compiler && compiler->version == 0 && isZig(compiler->path)) compiler->version = askVersion(*compiler);
    if (!compiler || compiler->version < oldest) continue;
    // Where the system's clang comes after ROCm's, it may be one that cannot compile for AMD GPUs.
    if (kOnWindows && best && name == "clang") continue;
    if (!best || isBetter(compiler->version, best->version)) best = std::move(compiler);
    if (best->version == kNewestTestedCompiler) break;
  }
  return best;
}

Compiler requireCompiler(unsigned oldest) {
  if (auto compiler = findCompiler(oldest)) return *compiler;
  const char* reason = oldest > kOldestCompiler ? ", which this GPU needs" : "";
  if (const auto chosen = environment("REWARP_CLANG")) {
    fail(Status::CompilerNotFound, "REWARP_CLANG={} is not a clang of version {} or later{}", *chosen, oldest, reason);
  }
  fail(Status::CompilerNotFound, "found no clang {} or later on PATH or in ROCm{}; install one, or set REWARP_CLANG",
       oldest, reason);
}

}  // namespace rewarp::codegen
