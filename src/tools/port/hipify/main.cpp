// Stands in for hipify-perl or hipify-clang, whichever it is called as. Their options take one dash or two.
#include <cstdio>
#include <filesystem>
#include <map>

#include "support/error.h"
#include "support/folder.h"
#include "support/user_folder.h"
#include "tools/port/project/output.h"
#include "tools/port/project/report.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSwitches = "inplace no-backup no-output print-stats examine quiet-warnings help h version";
constexpr std::string_view kWithValue = "o o-dir output-directory I";
/// They steer a compiler's parsing, or ask for what happens anyway.
constexpr std::string_view kIgnoredSwitches =
    "experimental cuda-kernel-execution-syntax default-preprocessor skip-excluded-preprocessor-conditional-blocks v";
constexpr std::string_view kIgnoredWithValue =
    "D p cuda-path cuda-gpu-arch extra-arg temp-dir clang-resource-directory whitelist";

constexpr const char* kHelp = R"(Ports CUDA files to HIP with Rewarp. `rewarp port` ports whole projects.
  -o FILE                                write there
  -o-dir DIR, --output-directory DIR     write DIR/FILE.hip
  -inplace                               replace FILE, and keep it as FILE.prehip unless -no-backup is given
  -no-output, -print-stats, -examine     write nothing; count the changes; both
  -quiet-warnings                        leave out the hints
  -I DIR                                 look there for the headers that declare the file's own names
  -D NAME, -- FLAGS...                   accepted; every preprocessor branch is ported anyway
)";

struct Invocation {
  std::map<std::string, std::string, std::less<>> options;
  std::vector<std::string> files, includeFolders;

  bool has(std::string_view option) const { return options.contains(option); }
};

Invocation parse(const std::vector<std::string>& words) {
  Invocation invocation;
  bool forCompiler = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    forCompiler |= word == "--";
    if (word.starts_with("-I") && word.size() > 2)
      invocation.includeFolders.push_back(word.substr(word[2] == '=' ? 3 : 2));
    if ((forCompiler && word != "-I") || ((word.starts_with("-I") || word.starts_with("-D")) && word.size() > 2))
      continue;
    if (!word.starts_with('-')) {
      invocation.files.push_back(word);
      continue;
    }
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals).substr(word.starts_with("--") ? 2 : 1);
    const bool takesValue = isAmong(name, kWithValue) || isAmong(name, kIgnoredWithValue);
    if (!takesValue && !isAmong(name, kSwitches) && !isAmong(name, kIgnoredSwitches))
      fail(Status::InvalidValue, "the option {} is not supported", word);
    if (takesValue && equals == kNowhere && ++i == words.size()) fail(Status::InvalidValue, "{} needs a value", word);
    const std::string value = equals != kNowhere ? word.substr(equals + 1) : takesValue ? words[i] : "";
    if (name == "I") invocation.includeFolders.push_back(value);
    if (takesValue || !isAmong(value, "false 0"))
      invocation.options[name == "output-directory" ? "o-dir" : name] = value;
  }
  if (invocation.has("o") && (invocation.files.size() > 1 || invocation.has("inplace")))
    fail(Status::InvalidValue, "-o takes one file, and not -inplace");
  return invocation;
}

void printStatistics(const File& file) {
  std::map<std::string, int> counts;
  for (const Finding& finding : file.findings) {
    if (finding.verdict == Verdict::Changed) ++counts[finding.message];
  }
  std::fprintf(stderr, "%s:\n", file.origin.c_str());
  for (const auto& [message, count] : counts) std::fprintf(stderr, "%6d  %s\n", count, message.c_str());
}

/// Empty for the standard output.
fs::path targetOf(const std::string& source, const Invocation& invocation, bool asClang) {
  if (!asClang && !invocation.has("inplace") && !invocation.has("o") && !invocation.has("o-dir")) return {};
  const fs::path target = invocation.has("inplace") ? source
                          : invocation.has("o")     ? invocation.options.at("o")
                                                    : source + ".hip";
  return invocation.has("o-dir") ? invocation.options.at("o-dir") / target.filename() : target;
}

void requireDistinctTargets(const Invocation& invocation, bool asClang) {
  if (!invocation.has("o-dir") || invocation.has("no-output") || invocation.has("examine")) return;
  std::map<fs::path, std::string> sources;
  for (const std::string& source : invocation.files) {
    const auto& [target, first] = *sources.emplace(targetOf(source, invocation, asClang), source).first;
    if (realPath(first) != realPath(source))
      fail(Status::InvalidValue, "{} and {} would both be written to {}", first, source, target.string());
  }
}

void write(const File& file, const Invocation& invocation, bool asClang) {
  if (invocation.has("inplace") && !invocation.has("no-backup")) {
    if (file.changed()) replaceKeepingBackup(file.origin, file.before, file.after);
  } else if (const fs::path target = targetOf(file.origin, invocation, asClang); !target.empty()) {
    ensureFolder(fs::absolute(target).parent_path().string());
    writeOutput(target.string(), file.after, file.mode | 0600);
  } else if (std::fwrite(file.after.data(), 1, file.after.size(), stdout) != file.after.size() ||
             std::fflush(stdout) != 0) {
    fail(Status::OperatingSystem, "cannot write to the standard output");
  }
}

void portFile(const std::string& path, const Invocation& invocation, bool asClang) {
  if (fs::is_directory(path)) fail(Status::InvalidValue, "{} is a folder; `rewarp port` takes those", path);
  // A script expects one file out for each file in.
  const Project project =
      portProject({.source = path, .includeFolders = invocation.includeFolders, .options = {.inlineSupport = true}});
  const File& file = project.files[0];
  for (const Finding& finding : file.findings) {
    const bool shown = finding.verdict == Verdict::Left
                           ? finding.rule != "include"
                           : finding.verdict == Verdict::Hint && !invocation.has("quiet-warnings");
    if (shown) std::fputs(describe(path, finding).c_str(), stderr);
  }
  if (invocation.has("print-stats") || invocation.has("examine")) printStatistics(file);
  if (!invocation.has("no-output") && !invocation.has("examine")) write(file, invocation, asClang);
}

int run(const std::string& name, const std::vector<std::string>& words) {
  int status = 2;
  try {
    const Invocation invocation = parse(words);
    if (invocation.has("version")) return std::printf("%s from Rewarp %s\n", name.c_str(), REWARP_VERSION), 0;
    if (invocation.has("help") || invocation.has("h"))
      return std::printf("Usage: %s [OPTIONS] FILE...\n%s", name.c_str(), kHelp), 0;
    if (invocation.files.empty()) fail(Status::InvalidValue, "no file was given; see --help");
    requireDistinctTargets(invocation, contains(name, "clang"));
    status = 1;
    for (const std::string& file : invocation.files) portFile(file, invocation, contains(name, "clang"));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name.c_str(), error.what());
    return status;
  }
}

}  // namespace
}  // namespace rewarp::port

int main(int count, char** words) {
  return rewarp::port::run(std::string(rewarp::port::fileNameOf(words[0])), {words + 1, words + count});
}
