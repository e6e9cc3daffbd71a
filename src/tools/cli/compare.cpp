#include <nlohmann/json.hpp>

#include "support/error.h"
#include "tools/cli/commands.h"
#include "tools/cli/comparison.h"
#include "tools/cli/launch.h"
#include "tools/cli/output.h"

namespace rewarp::cli {
namespace {

int run(const Arguments& arguments) {
  const std::vector<std::string> devices = arguments.values("--device");
  if (devices.size() != 2) throw UsageError("give --device twice");
  Comparison comparison(arguments, {{.device = devices[0]}, {.device = devices[1]}});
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
  for (const Comparison::Side& side : comparison.sides) {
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
  Command command = {
      .name = "compare",
      .summary = "Run a program on two devices and compare its outputs, time and memory",
      .examples = {"rewarp compare --device cpu --device amd --ignore ' ms' -- ./app",
                   "rewarp compare --device native --device cpu --file out.bin --file-type f32 -- ./app out.bin"},
      .options = {{.name = "--device",
                   .value = "DEVICE",
                   .help = "Twice: a device as for run, or native to go without Rewarp",
                   .repeatable = true},
                  {"--runs", "N", "Timed runs on each device, after one to warm up (default 5)"},
                  settingOption("--cache-dir"),
                  jsonOption()},
      .takesProgram = true,
      .run = run};
  const std::vector<Option> shared = comparisonOptions();
  command.options.insert(command.options.begin() + 2, shared.begin(), shared.end());
  return command;
}

}  // namespace rewarp::cli
