#include "compiler/codegen/compiler.h"

#include <algorithm>
#include <cstdlib>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/platform.h"
#include "support/process.h"

namespace rewarp::codegen {
namespace {

constexpr unsigned kOldestVersion = 19;
constexpr unsigned kNewestTestedVersion = 22;

/// Zig carries a whole clang and lld, and is the smallest way to get them on Windows.
bool isZig(const std::string& path) { return path.ends_with(format("/zig{}", kProgramSuffix)); }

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
  // On Windows the clang on PATH is often Visual Studio's, which cannot compile for AMD GPUs.
  if (!kOnWindows) names.emplace_back("clang");
  for (const std::string& folder : rocmFolders()) {
    for (const char* place : {"/llvm/bin/clang", "/bin/clang"}) names.push_back(folder + place);
  }
  if (kOnWindows) names.emplace_back("clang");
  for (unsigned ahead = 1; ahead <= 8; ++ahead) names.push_back(format("clang-{}", kNewestTestedVersion + ahead));
  if (kOnWindows) names.emplace_back("zig");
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

std::string runTool(const std::vector<std::string>& command, std::string_view input, const std::string& kernel) {
  ProcessResult result = runProcess(command, {input, plainEnvironment()});
  if (result.status != 0 || result.output.empty()) {
    fail(Status::Internal, "{} could not compile kernel {}: {}", command[0], kernel, complaintIn(result));
  }
  return std::move(result.output);
}

std::string linkShared(const Compiler& compiler, std::string_view object, const std::string& kernel) {
  std::vector<std::string> command{compiler.path, "ld.lld"};
  if (!isZig(compiler.path)) command = {requireLinker(compiler)};
  // Windows has no name for standard input.
  std::optional<TemporaryFolder> folder;
  const std::string input = kOnWindows ? folder.emplace().path() + "/kernel.o" : "/dev/stdin";
  if (folder) writeFileAtomically(input, object);
  command.insert(command.end(), {"-shared", "--no-undefined", "--threads=1", input, "-o", "-"});
  return runTool(command, object, kernel);
}

}  // namespace

std::string Compiler::run(const Job& job) const {
  std::vector<std::string> command{path, "--no-default-config", "-w", "-fno-crash-diagnostics"};
  if (isZig(path)) command.insert(command.begin() + 1, "clang");
  command.insert(command.end(), job.flags.begin(), job.flags.end());
  command.insert(command.end(), {"-x", "ir", "-", "-o", "-"});
  const std::string output = runTool(command, job.text, job.name);
  return job.link ? linkShared(*this, output, job.name) : output;
}

void dumpIfAsked(const std::string& kernel, const std::string& suffix, const std::function<std::string()>& text) {
  if (const auto folder = environment("REWARP_DUMP_DIR"))
    writeFileAtomically(format("{}/{:.200}.{}", *folder, kernel, suffix), text());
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
  if (!kOnWindows) folders.emplace_back("/opt/rocm");
  const std::string parent = kOnWindows ? environment("ProgramFiles").value_or("C:") + "/AMD/ROCm/" : "/opt/";
  std::vector<std::string> versioned;
  for (const FileFacts& entry : listFolder(parent)) {
    if (kOnWindows || entry.name.starts_with("rocm-")) versioned.push_back(parent + entry.name);
  }
  std::sort(versioned.begin(), versioned.end());
  folders.insert(folders.end(), versioned.rbegin(), versioned.rend());
  return folders;
}

}  // namespace rewarp::codegen
