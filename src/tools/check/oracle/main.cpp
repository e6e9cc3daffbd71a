// oracle [--record | --emit FOLDER] [--only TEXT] [FILE.cases...]
// With no files it takes those that are installed with it.

#include <algorithm>
#include <cstdio>
#include <optional>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "tools/check/oracle/oracle.h"

namespace {

using namespace rewarp;

std::string fileName(const std::string& path) { return path.substr(path.find_last_of("/\\") + 1); }

/// Removes an option and its value from the words.
std::optional<std::string> takeOption(std::vector<std::string>& words, std::string_view name) {
  for (auto word = words.begin(); word != words.end() && word + 1 != words.end(); ++word) {
    if (*word != name) continue;
    std::string value = std::move(word[1]);
    words.erase(word, word + 2);
    return value;
  }
  return std::nullopt;
}

std::vector<std::string> installedSuites() {
  const std::string program = ownBinaryPath();
  const std::string folder =
      program.substr(0, program.size() - fileName(program).size()) + "../../../share/rewarp/oracle";
  std::vector<std::string> paths;
  for (const FileFacts& file : listFolder(folder)) {
    if (file.name.ends_with(".cases")) paths.push_back(folder + '/' + file.name);
  }
  std::ranges::sort(paths);
  return paths;
}

void emit(const std::string& path, const std::string& only, const std::string& folder) {
  size_t number = 0;
  for (const oracle::Batch& batch : oracle::readSuite(path, only)) {
    writeFileAtomically(format("{}/{}.{}.ptx", folder, fileName(path), number++), oracle::assemble(batch).ptx);
  }
}

}  // namespace

int main(int count, char** arguments) try {
  std::vector<std::string> paths(arguments + 1, arguments + count);
  const bool records = std::erase(paths, "--record") != 0;
  const std::optional<std::string> folder = takeOption(paths, "--emit");
  const oracle::CheckOptions options{environment("REWARP_DEVICE").value_or(""),
                                     takeOption(paths, "--only").value_or("")};
  if (paths.empty() && !records) paths = installedSuites();
  if (paths.empty()) fail(Status::InvalidValue, "usage: oracle [--record | --emit FOLDER] [--only TEXT] FILE.cases...");
  if (folder) {
    for (const std::string& path : paths) emit(path, options.only, *folder);
    return 0;
  }

  const oracle::Driver driver;
  std::puts(driver.describe().c_str());
  size_t passed = 0, known = 0, problems = 0;
  for (const std::string& path : paths) {
    const oracle::Outcome outcome = records ? oracle::record(driver, path) : oracle::check(driver, path, options);
    for (const std::string& problem : outcome.problems) std::puts(problem.c_str());
    std::puts(format("{}: {} {}, {} known failures, {} problems", fileName(path), outcome.passed,
                     records ? "recorded" : "passed", outcome.knownFailures, outcome.problems.size())
                  .c_str());
    std::fflush(stdout);
    passed += outcome.passed;
    known += outcome.knownFailures;
    problems += outcome.problems.size();
  }
  if (!records)
    std::printf("%zu cases match an NVIDIA GPU, %zu differ as expected, %zu are wrong\n", passed, known, problems);
  return problems == 0 && passed + known > 0 ? 0 : 1;
} catch (const Error& error) {
  std::fprintf(stderr, "oracle: %s\n", error.what());
  return 2;
}
