// ptxas, nvlink and fatbinary, whoever starts them: nvcc, clang, Triton or XLA.
//
// The real tool always runs, so what is built stays fit for NVIDIA's GPUs. We only see to it that the PTX reaches the
// result. For `nvcc -arch=native`, which asks for machine code alone:
//
//   ptxas k.ptx -o k.cubin                        k.cubin gets a section that holds k.ptx
//   fatbinary --image3=kind=elf,file=k.cubin      that section leaves the cubin and becomes an image of kind ptx

#include <algorithm>
#include <cstdio>
#include <optional>
#include <regex>

#include "compiler/image/fat_binary.h"
#include "compiler/image/host_file.h"
#include "compiler/image/load.h"
#include "driver/runtime/identity.h"
#include "loader/rtc/call.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/process.h"
#include "support/self.h"
#include "support/stand_in.h"

namespace rewarp::rtc {
namespace {

using Words = std::vector<std::string>;
using Sources = std::vector<ptx::Source>;

constexpr int kLetItRun = -1, kFailed = 255;

/// Empty for a file that holds none, which is the real tool's to judge.
Sources ptxOf(std::string_view content, const std::string& name) {
  try {
    return image::ptxIn(content, name, runtime::configuredCapability());
  } catch (const Error&) {
    return {};
  }
}

/// Files that the real tool reads in place of those that it was given.
class Substitutes {
 public:
  std::string add(std::string_view content, std::string_view extension) {
    if (!folder_) folder_.emplace();
    const std::string path = format("{}/{}{}", folder_->path(), count_++, extension);
    overwriteFile(path, content);
    return path;
  }

  /// The cubin as NVIDIA's tool wrote it, or `path` itself if we added nothing to that file.
  std::string withoutPtx(std::string_view content, const std::string& path) {
    const std::string original = image::isCubin(content) ? image::withoutAddedSection(content) : "";
    return original.empty() ? path : add(original, ".cubin");
  }

 private:
  std::optional<TemporaryFolder> folder_;
  unsigned count_ = 0;
};

/// Without the audit library, so that it does not come here again.
ProcessResult runRealTool(const Words& command, std::string_view input = {}) {
  Words variables;
  for (const auto& [name, value] : wholeEnvironment()) {
    if (name != "LD_AUDIT") variables.push_back(format("{}={}", name, value));
  }
  return runProcess(command, {.input = input, .environment = variables});
}

int64_t modifiedAt(const std::string& path) { return factsOf(path).value_or(FileFacts{}).modified; }

/// These streams are the tool's own.
int finish(const ProcessResult& result) {
  std::fwrite(result.errors.data(), 1, result.errors.size(), stderr);
  const bool written = std::fwrite(result.output.data(), 1, result.output.size(), stdout) == result.output.size();
  return written && std::fflush(stdout) == 0 ? result.status.value_or(kFailed) : kFailed;
}

bool hasOption(const Words& command, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(command, [&](const std::string& word) {
    return std::ranges::count(names, std::string_view(word).substr(0, word.find('='))) != 0;
  });
}

/// What nvlink makes of LTO-IR before it makes machine code of that.
Sources optimizedPtx(Words command, const std::string& file) {
  const auto output = std::ranges::find(command, "-o");
  if (command.end() - output < 2) return {};
  output[1] = file;
  command.emplace_back("--emit-ptx");
  return runRealTool(command).status == 0 ? ptxOf(readFile(file), "<LTO>") : Sources();
}

/// ptxas or nvlink. Options take their values in several ways and change between releases, so any word that names a
/// file with PTX is an input.
int makeCubin(Words command) {
  // The runtime of a host program hands us the PTX of each object, unless they hold only LTO-IR.
  const bool linksForHost = hasOption(command, {"--register-link-binaries"});
  const bool optimizes = hasOption(command, {"-dlto", "--dlto", "-lto", "--link-time-opt"});
  if (linksForHost && !optimizes) return kLetItRun;
  std::string output = "elf.o", piped;
  Sources sources;
  Substitutes substitutes;
  for (size_t i = 1; i < command.size(); ++i) {
    std::string& word = command[i];
    if ((word == "-o" || word == "--output-file") && i + 1 < command.size()) {
      output = command[++i];
    } else if (word.starts_with("-o=") || word.starts_with("--output-file=")) {
      output = word.substr(word.find('=') + 1);
    } else if (word == "-" || word == "/dev/stdin") {
      piped = readFile("/dev/stdin");
      std::ranges::move(ptxOf(piped, "<stdin>"), std::back_inserter(sources));
    } else if (!word.starts_with('-') && isOrdinaryFile(word)) {
      const std::string content = readFile(word);
      // Without its folder, which may be a temporary one, so that a build gives the same bytes each time.
      std::ranges::move(ptxOf(content, word.substr(word.rfind('/') + 1)), std::back_inserter(sources));
      word = substitutes.withoutPtx(content, word);
    }
  }
  if (linksForHost && !sources.empty()) return kLetItRun;
  if (optimizes && sources.empty()) sources = optimizedPtx(command, substitutes.add("", ".ptx"));
  if (sources.empty() && piped.empty()) return kLetItRun;
  // A run that only checks its input writes nothing, and must not give another program's cubin this PTX.
  const int64_t before = modifiedAt(output);
  ProcessResult result = runRealTool(command, piped);
  if (result.status != 0 || sources.empty()) return finish(result);
  if (image::isCubin(result.output)) {
    result.output = image::wrapPtx(sources, result.output);
  } else if (isOrdinaryFile(output) && modifiedAt(output) != before) {
    const std::string cubin = readFile(output);
    if (image::isCubin(cubin)) overwriteFile(output, image::wrapPtx(sources, cubin));
  }
  return finish(result);
}

/// PTX that a fat binary has or could have, as `image::choosePtx` judges it.
struct Candidate {
  std::string target;  ///< Such as "86" or "90a".
  std::string text;    ///< Empty if the command already names it.
};

std::string firstMatch(const std::string& text, const char* pattern) {
  std::smatch match;
  return std::regex_search(text, match, std::regex(pattern)) ? match.str(1) : "";
}

std::string targetOf(const std::string& text) {
  constexpr size_t kLongestLine = 80;
  const size_t line = ("\n" + text).find("\n.target");
  return line == std::string::npos ? "" : firstMatch(text.substr(line, kLongestLine), "sm_([0-9]+[a-z]?)");
}

const Candidate* chooseCandidate(const std::vector<Candidate>& candidates) {
  std::vector<image::Entry> entries;
  for (const Candidate& each : candidates) {
    entries.push_back({.architecture = static_cast<uint32_t>(std::stoul(each.target)),
                       .specific = std::isalpha(each.target.back()) != 0});
  }
  const image::Entry* best = image::choosePtx(entries, runtime::configuredCapability());
  return best != nullptr ? &candidates[best - entries.data()] : nullptr;
}

/// fatbinary. An image is --image3=kind=elf,sm=86,file=PATH or, before CUDA 13, --image=profile=sm_86,file=PATH.
int makeFatBinary(Words command) {
  const Words given = command;
  constexpr std::string_view kFileKey = ",file=";
  std::vector<Candidate> candidates;
  Substitutes substitutes;
  bool namesProfiles = false;
  for (std::string& word : command) {
    const size_t key = word.find(kFileKey);
    if (!word.starts_with("--image") || key == std::string::npos) continue;
    const std::string kind = word.substr(0, key), path = word.substr(key + kFileKey.size());
    namesProfiles = kind.find("profile=") != std::string::npos;
    if (const std::string target = firstMatch(kind, "(?:kind=ptx,sm=|compute_)([0-9]+[a-z]?)"); !target.empty()) {
      candidates.insert(candidates.begin(), {.target = target});  // The first of equals is chosen.
      continue;
    }
    const std::string content = isOrdinaryFile(path) ? readFile(path) : "";
    const Sources sources = image::isCubin(content) ? ptxOf(content, path) : Sources();
    // An image holds one module, so several that were linked stay in their cubin.
    if (sources.size() != 1 || targetOf(sources[0].text).empty()) continue;
    candidates.push_back({.target = targetOf(sources[0].text), .text = sources[0].text});
    word = format("{}{}{}", kind, kFileKey, substitutes.withoutPtx(content, path));
  }
  if (const Candidate* best = chooseCandidate(candidates); best != nullptr && !best->text.empty()) {
    command.push_back(format("{}{}{}{}", namesProfiles ? "--image=profile=compute_" : "--image3=kind=ptx,sm=",
                             best->target, kFileKey, substitutes.add(best->text, ".ptx")));
  }
  return command == given ? kLetItRun : finish(runRealTool(command));
}

int standIn() {
  const Words command = ownCommand();
  return command[0].ends_with("/fatbinary") ? makeFatBinary(command) : makeCubin(command);
}

}  // namespace
}  // namespace rewarp::rtc

int rewarp_standInForTool() { return rewarp::rtc::guarded(rewarp::rtc::kFailed, rewarp::rtc::standIn); }
