#include "tools/cli/verification.h"

#include <algorithm>

#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/radeons.h"
#include "support/shell.h"
#include "tools/cli/comparison.h"
#include "tools/cli/launch.h"
#include "tools/port/project/toolchain.h"

namespace rewarp::cli {
namespace {

using Words = std::vector<std::string>;

/// A HIP program needs nothing of ours to run on a GPU that the machine has.
std::string deviceFor(const std::string& gpu) {
  const std::vector<Radeon> radeons = findRadeons("").computing;
  return !radeons.empty() && radeons[0].architecture == gpu ? "native" : "sim:" + gpu;
}

std::vector<Words> commandsFor(const port::BuildResult& ported) {
  std::vector<Words> commands;
  for (const std::string& program : ported.programs) {
    const bool isLibrary = program.ends_with(".o") || program.ends_with(".so") || port::contains(program, ".so.");
    if (!isLibrary) commands.push_back({"./" + program});
  }
  if (commands.empty()) fail(Status::InvalidValue, "no program was built; give a command after --");
  return commands;
}

/// The simulator lists each launch. The runtime's own kernels have names that start with __amd_.
bool listsKernel(const std::string& statistics) {
  const std::string lines = factsOf(statistics) ? readFile(statistics) : "";
  return std::ranges::any_of(port::split(lines, '\n'), [](auto line) { return !port::contains(line, "\"__amd_"); });
}

/// Empty if the two agree.
std::string problemOf(const Arguments& arguments, const std::vector<Comparison::Side>& sides) {
  const TemporaryFolder folder;
  const std::string statistics = folder.path() + "/launches";
  try {
    Comparison comparison(arguments, sides);
    comparison.sides[1].supervision.variables["REWARP_SIM_STATS"] = statistics;
    comparison.round(false);
    if (comparison.difference) return *comparison.difference;
    comparison.requireSubstance();
  } catch (const Error& error) {
    return error.what();
  }
  const bool ranKernel = sides[1].isNative() || arguments.has("--outputs-only") || listsKernel(statistics);
  return ranKernel ? "" : format("on {}, no kernel ran", sides[1].device);
}

}  // namespace

std::string gpuToVerifyOn() {
  const std::vector<Radeon> radeons = findRadeons("").computing;
  return radeons.empty() ? port::kDefaultGpu : radeons[0].architecture;
}

Verification verify(const Arguments& arguments, const port::Project& project, port::BuildRequest request,
                    const port::BuildResult& ported, const std::string& gpu) {
  if (!ported.succeeded) return {.text = "Not verified: the port does not build.\n"};
  // Under the launcher, what nvcc builds keeps its PTX.
  for (const auto& [name, value] : launchVariables({{"REWARP_DEVICE", "cpu"}}))
    request.environment.push_back(format("{}={}", name, value));
  const port::BuildResult original = port::buildOriginal(project, request);
  if (!original.succeeded) return {.text = original.log + "Not verified: the original does not build.\n"};
  const std::vector<Comparison::Side> sides = {{.device = "cpu", .folder = original.folder},
                                               {.device = deviceFor(gpu), .folder = ported.folder, .isHip = true}};
  Verification verification{.equal = true};
  for (const Words& command : arguments.program.empty() ? commandsFor(ported) : std::vector<Words>{arguments.program}) {
    Words shown;
    std::ranges::transform(command, std::back_inserter(shown), shellWord);
    const std::string problem = problemOf({.given = arguments.given, .program = command}, sides);
    verification.equal &= problem.empty();
    verification.text += problem.empty()
                             ? format("Verified: {} gives the same on {} as the original on the CPU.\n",
                                      port::join(shown, " "), sides[1].isNative() ? gpu : "simulated " + gpu)
                             : format("Not verified: {}: {}\n", port::join(shown, " "), problem);
  }
  return verification;
}

}  // namespace rewarp::cli
