// ptxas and nvlink, when a program such as Triton or XLA starts them.

#include <algorithm>

#include "compiler/image/load.h"
#include "driver/runtime/identity.h"
#include "loader/rtc/call.h"
#include "support/ancestry.h"
#include "support/error.h"
#include "support/file.h"

namespace rewarp::rtc {
namespace {

using Words = std::vector<std::string>;

constexpr int kLetItRun = -1, kFailed = 255;

bool contains(const Words& words, std::initializer_list<std::string_view> any) {
  return std::ranges::find_first_of(words, any) != words.end();
}

/// nvcc starts its tools through a shell. Unless it was asked for a cubin, it builds a program that must stay fit for
/// NVIDIA's GPUs.
bool isPartOfBuild(const std::vector<Words>& lineage) {
  return std::ranges::any_of(lineage, [](const Words& command) {
    return !command.empty() && ("/" + command[0]).ends_with("/nvcc") && !contains(command, {"-cubin", "--cubin"});
  });
}

struct Job {
  std::string output = "elf.o";
  Words inputs;
};

/// Options take their values in several ways and change between releases, so any other word that names a file is an
/// input.
Job jobOf(const Words& command) {
  Job job;
  for (size_t i = 1; i < command.size(); ++i) {
    const std::string& word = command[i];
    if ((word == "-o" || word == "--output-file") && i + 1 < command.size()) {
      job.output = command[++i];
    } else if (word.starts_with("-o=") || word.starts_with("--output-file=")) {
      job.output = word.substr(word.find('=') + 1);
    } else if (word == "-") {
      job.inputs.emplace_back("/dev/stdin");
    } else if (!word.starts_with('-') && isOrdinaryFile(word)) {
      job.inputs.push_back(word);
    }
  }
  return job;
}

int standIn() {
  const std::vector<Words> lineage = commandLineage(3);
  const Words& command = lineage.at(0);
  const Job job = jobOf(command);
  if (job.inputs.empty() || isPartOfBuild(lineage) || contains(command, {"-V", "--version", "-h", "--help"})) {
    return kLetItRun;
  }
  std::vector<ptx::Source> sources;
  for (const std::string& path : job.inputs) {
    for (ptx::Source& source : image::ptxIn(readFile(path), path, runtime::configuredCapability())) {
      sources.push_back(std::move(source));
    }
  }
  overwriteFile(job.output, image::wrapPtx(sources));
  return 0;
}

}  // namespace
}  // namespace rewarp::rtc

int rewarp_standInForTool() { return rewarp::rtc::guarded(rewarp::rtc::kFailed, rewarp::rtc::standIn); }
