#include "compiler/codegen/compiler.h"

#include "compiler/codegen/compiler_choice.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/platform.h"
#include "support/process.h"

namespace rewarp::codegen {
namespace {

std::string requireLinker(const Compiler& compiler) {
  const std::string beside = folderOf(realPath(compiler.path)) + "/ld.lld";
  for (const std::string& name : {beside, format("ld.lld-{}", compiler.version),
                                  format("ld.lld-{}", kNewestTestedCompiler), std::string("ld.lld")}) {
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

}  // namespace rewarp::codegen
