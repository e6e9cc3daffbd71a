#include "codegen/compiler.h"

#include <algorithm>
#include <cstdlib>

#include "support/environment.h"
#include "support/error.h"
#include "support/folder.h"
#include "support/process.h"

namespace rewarp::codegen {
namespace {

constexpr unsigned kOldestVersion = 19;
constexpr unsigned kNewestTestedVersion = 22;

std::string folderOf(const std::string& path) { return path.substr(0, path.rfind('/')); }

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
  for (unsigned version = kNewestTestedVersion; version >= kOldestVersion; --version) {
    names.push_back(format("clang-{}", version));
  }
  names.emplace_back("clang");
  for (const std::string& folder : rocmFolders()) {
    for (const char* place : {"/llvm/bin/clang", "/bin/clang"}) names.push_back(folder + place);
  }
  for (unsigned ahead = 1; ahead <= 8; ++ahead) names.push_back(format("clang-{}", kNewestTestedVersion + ahead));
  return names;
}

std::string requireLinker(const Compiler& compiler) {
  const std::string beside = folderOf(realPath(compiler.path)) + "/ld.lld";
  for (const std::string& name : {beside, format("ld.lld-{}", compiler.version),
                                  format("ld.lld-{}", kNewestTestedVersion), std::string("ld.lld")}) {
    if (auto path = findProgram(name)) return *path;
  }
  fail(Status::CompilerNotFound, "found no ld.lld beside {} or on PATH; install the lld package", compiler.path);
}

std::string complaintIn(const ProcessResult& result) {
  const size_t error = result.errors.find("error:");
  const size_t start = error == std::string::npos ? 0 : result.errors.rfind('\n', error) + 1;
  const std::string line = result.errors.substr(start, result.errors.find('\n', start) - start);
  if (!line.empty()) return line;
  return result.status.value_or(0) != 0 ? format("exit status {}", *result.status) : "it wrote nothing";
}

// The environment is empty so that the tool neither loads our audit library nor follows the user's settings for clang.
// The exit status may be lost to the host, so the output has to speak for itself.
std::string runTool(const std::vector<std::string>& command, std::string_view input, const std::string& kernel) {
  ProcessResult result = runProcess(command, {input, std::vector<std::string>{"LC_ALL=C", "PATH=/usr/bin:/bin"}});
  const bool complained =
      result.errors.find("error:") != std::string::npos || result.errors.find("Stack dump") != std::string::npos;
  if (result.status.value_or(0) != 0 || complained || result.output.empty()) {
    fail(Status::Internal, "{} could not compile kernel {}: {}", command[0], kernel, complaintIn(result));
  }
  return std::move(result.output);
}

}  // namespace

std::string Compiler::run(const Job& job) const {
  std::vector<std::string> command{path, "--no-default-config", "-w", "-fno-crash-diagnostics"};
  command.insert(command.end(), job.flags.begin(), job.flags.end());
  command.insert(command.end(), {"-x", "ir", "-", "-o", "-"});
  const std::string output = runTool(command, job.text, job.name);
  if (!job.link) return output;
  return runTool({requireLinker(*this), "-shared", "--no-undefined", "--threads=1", "/dev/stdin", "-o", "-"}, output,
                 job.name);
}

std::optional<Compiler> findCompiler() {
  if (const auto chosen = environment("REWARP_CLANG")) {
    auto compiler = inspect(*chosen);
    return compiler && (compiler->version == 0 || compiler->version >= kOldestVersion) ? compiler : std::nullopt;
  }
  for (const std::string& name : candidateNames()) {
    if (auto compiler = inspect(name); compiler && compiler->version >= kOldestVersion) return compiler;
  }
  return std::nullopt;
}

Compiler requireCompiler() {
  if (auto compiler = findCompiler()) return *compiler;
  if (const auto chosen = environment("REWARP_CLANG")) {
    fail(Status::CompilerNotFound, "REWARP_CLANG={} is not a clang of version {} or later", *chosen, kOldestVersion);
  }
  fail(Status::CompilerNotFound, "found no clang {} or later on PATH or in ROCm; install one, or set REWARP_CLANG",
       kOldestVersion);
}

std::vector<std::string> rocmFolders() {
  std::vector<std::string> folders;
  for (const char* variable : {"HIP_PATH", "ROCM_PATH"}) {
    if (auto folder = environment(variable)) folders.push_back(*folder);
  }
  folders.emplace_back("/opt/rocm");
  std::vector<std::string> versioned;
  for (const FileFacts& entry : listFolder("/opt")) {
    if (entry.name.starts_with("rocm-")) versioned.push_back("/opt/" + entry.name);
  }
  std::sort(versioned.begin(), versioned.end());
  folders.insert(folders.end(), versioned.rbegin(), versioned.rend());
  return folders;
}

}  // namespace rewarp::codegen
