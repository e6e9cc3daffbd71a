#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/replay.h"
#include "support/supervise.h"
#include "support/trace.h"
#include "tools/cli/commands.h"
#include "tools/cli/difference.h"
#include "tools/cli/evidence.h"
#include "tools/cli/launch.h"
#include "tools/cli/output.h"
#include "tools/cli/probes.h"

namespace rewarp::cli {
namespace {

/// Standard output, then each --file.
using Outputs = std::vector<std::string>;

constexpr std::chrono::milliseconds kFileClockTick(20);

int64_t modified(const std::string& file) { return factsOf(file).value_or(FileFacts()).modified; }

struct Side {
  std::string device;
  Supervision supervision;
  std::vector<double> seconds;
  uint64_t peakBytes = 0;

  bool isNative() const { return device == "native"; }

  double median() const {
    std::vector<double> sorted = seconds;
    std::sort(sorted.begin(), sorted.end());
    return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  }
};

class Comparison {
 public:
  explicit Comparison(const Arguments& arguments)
      : program_(arguments.program),
        files_(arguments.values("--file")),
        needsKernels_(!arguments.has("--outputs-only")) {
    const std::vector<std::string> devices = arguments.values("--device");
    if (devices.size() != 2) throw UsageError("give --device twice");
    for (const std::string& device : devices) {
      Arguments own = arguments;
      own.given["--device"] = {device};
      const Variables variables = programVariables(settingsFrom(own));
      sides.push_back(
          {device, {.variables = variables, .seconds = arguments.number("--timeout", 0, 0), .input = input_.get()}});
    }
    text_ = {arguments.number("--tolerance", 1e-5, 0), arguments.values("--ignore")};
    data_ = text_;
    if (const auto type = arguments.value("--file-type")) data_.floatBytes = *type == "f32" ? 4 : 8;
  }

  /// Throws unless each side is what its name says.
  void requireDevices() const {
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

  /// Throws if the outputs are equal only because there is nothing in them. With files, standard output may be empty.
  void requireSubstance() const {
    for (size_t i = files_.empty() ? 0 : 1; i < reference_.size(); ++i) {
      if (hasSubstance(reference_[i], i == 0 ? text_ : data_)) continue;
      fail(Status::InvalidValue, "there is nothing to compare: {} {}", nameOfOutput(i),
           hasSubstance(reference_[i], {}) ? "has only ignored lines" : "is empty");
    }
  }

  /// Runs each side once, and holds the outputs to the first run's. A failed run throws.
  void round(bool timed) {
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

  std::vector<Side> sides;
  std::optional<std::string> difference;

 private:
  std::string nameOfOutput(size_t index) const { return index == 0 ? "standard output" : files_[index - 1]; }

  /// The run that warms up is traced, since a program that checks no errors prints the same on any device that fails.
  Outcome runWatched(const Side& side) const {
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

  Outputs runOnce(Side& side, bool timed) const {
    // A file left by the other side must not pass for this side's.
    std::map<std::string, int64_t> written;
    for (const std::string& file : files_) written[file] = modified(file);
    if (!files_.empty()) std::this_thread::sleep_for(kFileClockTick);
    const bool isWatched = needsKernels_ && !timed && !side.isNative();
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

  std::vector<std::string> program_, files_;
  bool needsKernels_;
  std::shared_ptr<InputReplay> input_ = std::make_shared<InputReplay>();
  Likeness text_, data_;
  Outputs reference_;
};

int run(const Arguments& arguments) {
  Comparison comparison(arguments);
  const double runs = arguments.number("--runs", 5, 1);
  try {
    comparison.requireDevices();
    for (int round = 0; round <= runs; ++round) comparison.round(round > 0);
    if (!comparison.difference) comparison.requireSubstance();
  } catch (const Error& error) {
    present(arguments, "compare", {{"equal", false}, {"problem", error.what()}, {"sides", Json::array()}},
            format("Failed: {}\n", error.what()));
    return kExitProblem;
  }
  Json sides = Json::array();
  std::string text = format("{:16}{:>12}{:>14}{:>8}\n", "Device", "Median time", "Peak memory", "Speed");
  for (const Side& side : comparison.sides) {
    sides.push_back({{"device", side.device},
                     {"median_seconds", side.median()},
                     {"seconds", side.seconds},
                     {"peak_bytes", side.peakBytes}});
    text += format("{:16}{:10.3f} s{:>14}{:7.2f}x\n", side.device, side.median(), sizeText(side.peakBytes),
                   comparison.sides[0].median() / side.median());
  }
  const auto& difference = comparison.difference;
  text += difference ? format("Not equal: {}\n", *difference) : "The outputs are equal within the tolerance.\n";
  present(arguments, "compare",
          {{"equal", !difference}, {"problem", difference ? Json(*difference) : Json()}, {"sides", sides}}, text);
  return difference ? kExitProblem : kExitGood;
}

}  // namespace

Command compareCommand() {
  return {
      .name = "compare",
      .summary = "Run a program on two devices and compare its outputs, time and memory",
      .examples = {"rewarp compare --device cpu --device amd --ignore ' ms' -- ./app",
                   "rewarp compare --device native --device cpu --file out.bin --file-type f32 -- ./app out.bin"},
      .options = {{.name = "--device",
                   .value = "DEVICE",
                   .help = "Twice: a device as for run, or native to go without Rewarp",
                   .repeatable = true},
                  {"--runs", "N", "Timed runs on each device, after one to warm up (default 5)"},
                  {"--tolerance", "X", "How far numbers may differ: relatively, or absolutely below 1 (default 1e-5)"},
                  {.name = "--ignore", .value = "TEXT", .help = "Leave out lines that hold this", .repeatable = true},
                  {.name = "--file",
                   .value = "FILE",
                   .help = "Also compare this file that the program writes",
                   .repeatable = true},
                  {.name = "--file-type",
                   .value = "TYPE",
                   .help = "Read the files as arrays of numbers",
                   .choices = {"f32", "f64"}},
                  {.name = "--outputs-only", .help = "Compare also if no kernel ran, or one failed"},
                  {"--timeout", "SECONDS", "The limit for one run"},
                  settingOption("--cache-dir"),
                  jsonOption()},
      .takesProgram = true,
      .run = run};
}

}  // namespace rewarp::cli
