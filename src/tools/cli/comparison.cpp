#include "tools/cli/comparison.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/trace.h"
#include "tools/cli/evidence.h"
#include "tools/cli/launch.h"
#include "tools/cli/probes.h"

namespace rewarp::cli {
namespace {

constexpr std::chrono::milliseconds kFileClockTick(20);

int64_t modified(const std::string& file) { return factsOf(file).value_or(FileFacts()).modified; }

/// Makes a folder the current one while it lasts.
class Visit {
 public:
  explicit Visit(const std::string& folder) {
    if (!folder.empty()) std::filesystem::current_path(folder);
  }
  ~Visit() {
    std::error_code gone;
    std::filesystem::current_path(before_, gone);
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

 private:
  std::filesystem::path before_ = std::filesystem::current_path();
};

}  // namespace

std::vector<Option> comparisonOptions() {
  return {
      {"--tolerance", "X", "How far numbers may differ: relatively, or absolutely below 1 (default 1e-5)"},
      {.name = "--ignore", .value = "TEXT", .help = "Leave out lines that hold this", .repeatable = true},
      {.name = "--file", .value = "FILE", .help = "Also compare this file that the program writes", .repeatable = true},
      {.name = "--file-type",
       .value = "TYPE",
       .help = "Read the files as arrays of numbers",
       .choices = {"f32", "f64"}},
      {.name = "--outputs-only", .help = "Compare also if no kernel ran, or one failed"},
      {"--timeout", "SECONDS", "The limit for one run"}};
}

double Comparison::Side::median() const {
  std::vector<double> sorted = seconds;
  std::sort(sorted.begin(), sorted.end());
  return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
}

Comparison::Comparison(const Arguments& arguments, std::vector<Side> sides)
    : sides(std::move(sides)),
      program_(arguments.program),
      files_(arguments.values("--file")),
      needsKernels_(!arguments.has("--outputs-only")) {
  for (Side& side : this->sides) {
    Arguments own = arguments;
    own.given["--device"] = {side.device};
    side.supervision = {.variables = programVariables(settingsFrom(own)),
                        .seconds = arguments.number("--timeout", 0, 0),
                        .input = input_.get()};
  }
  text_ = {arguments.number("--tolerance", 1e-5, 0), arguments.values("--ignore")};
  data_ = text_;
  if (const auto type = arguments.value("--file-type")) data_.floatBytes = *type == "f32" ? 4 : 8;
}

void Comparison::requireDevices() const {
  if (needsKernels_ && std::ranges::all_of(sides, &Side::isNative))
    fail(Status::InvalidValue, "both devices are native, where Rewarp cannot see kernels run; add --outputs-only");
  for (const Side& side : sides) {
    if (side.isNative()) continue;
    try {
      inspect("devices", side.supervision.variables);
    } catch (const Error& error) {
      fail(Status::NoDevice, "the device {} cannot be used: {}", side.device, error.what());
    }
  }
}

void Comparison::requireSubstance() const {
  for (size_t i = files_.empty() ? 0 : 1; i < reference_.size(); ++i) {
    if (hasSubstance(reference_[i], i == 0 ? text_ : data_)) continue;
    fail(Status::InvalidValue, "there is nothing to compare: {} {}", nameOfOutput(i),
         hasSubstance(reference_[i], {}) ? "has only ignored lines" : "is empty");
  }
}

void Comparison::round(bool timed) {
  for (Side& side : sides) {
    const Outputs outputs = runOnce(side, timed);
    if (reference_.empty()) reference_ = outputs;
    for (size_t i = 0; i < outputs.size() && !difference; ++i) {
      const auto found = firstDifference(reference_[i], outputs[i], i == 0 ? text_ : data_);
      if (!found) continue;
      difference = format("{} differs between {} and {}{} at {}", nameOfOutput(i), sides[0].device,
                          timed ? "a later run on " : "", side.device, *found);
    }
  }
}

/// The run that warms up is traced, since a program that checks no errors prints the same on any device that fails.
Outcome Comparison::runWatched(const Side& side) const {
  const TemporaryFolder trace;
  Supervision supervision = side.supervision;
  supervision.variables["REWARP_TRACE"] = trace.path();
  supervision.variables["REWARP_TRACE_LIMIT"] = "4M";
  const Outcome outcome = supervise(program_, supervision);
  if (!outcome.good()) return outcome;
  if (const std::string doubt = doubtThatKernelsRan(format("{}/{}", trace.path(), kTraceLogName)); !doubt.empty())
    fail(Status::LaunchFailed, "on {}, {}\nWith --outputs-only, the outputs are compared all the same.", side.device,
         doubt);
  return outcome;
}

Comparison::Outputs Comparison::runOnce(Side& side, bool timed) const {
  const Visit visit(side.folder);
  // A file left by the other side must not pass for this side's.
  std::map<std::string, int64_t> written;
  for (const std::string& file : files_) written[file] = modified(file);
  if (!files_.empty()) std::this_thread::sleep_for(kFileClockTick);
  const bool isWatched = needsKernels_ && !timed && !side.isNative() && !side.isHip;
  const Outcome outcome = isWatched ? runWatched(side) : supervise(program_, side.supervision);
  if (!outcome.good()) {
    const size_t shown = std::min<size_t>(outcome.errors.size(), 2000);
    fail(Status::LaunchFailed, "on {}, {} {}\n{}", side.device, program_[0], outcome.describe(),
         outcome.errors.substr(outcome.errors.size() - shown));
  }
  if (timed) {
    side.seconds.push_back(outcome.seconds);
    side.peakBytes = std::max(side.peakBytes, outcome.peakBytes);
  }
  Outputs outputs = {outcome.output};
  for (const std::string& file : files_) {
    if (modified(file) == written[file]) {
      fail(Status::FileNotFound, "on {}, {} did not write {}", side.device, program_[0], file);
    }
    outputs.push_back(readFile(file));
  }
  return outputs;
}

}  // namespace rewarp::cli
