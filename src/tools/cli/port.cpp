#include <cstdio>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "tools/cli/commands.h"
#include "tools/cli/comparison.h"
#include "tools/cli/output.h"
#include "tools/cli/verification.h"
#include "tools/port/project/build.h"
#include "tools/port/project/check.h"
#include "tools/port/project/diagnostics.h"
#include "tools/port/project/output.h"
#include "tools/port/project/report.h"

namespace rewarp::cli {
namespace {

using port::Verdict;

Json jsonOf(const port::Project& project) {
  Json report = {
      {"files", Json::array()}, {"changed", Json::array()}, {"hints", Json::array()}, {"left", Json::array()}};
  for (const port::File& file : project.files) {
    if (file.changed()) report["files"].push_back(file.path);
    for (const port::Finding& finding : file.findings) {
      report[finding.verdict == Verdict::Left   ? "left"
             : finding.verdict == Verdict::Hint ? "hints"
                                                : "changed"]
          .push_back({{"file", file.origin.empty() ? file.path : file.origin},
                      {"line", finding.line},
                      {"column", finding.column},
                      {"rule", finding.rule},
                      {"message", finding.message}});
    }
  }
  return report;
}

void checkUsage(const Arguments& arguments) {
  const bool toFolder = arguments.has("--output"), inPlace = arguments.has("--in-place"),
             diff = arguments.has("--diff");
  if (!toFolder && !inPlace && !diff) throw UsageError("give -o DIR, --in-place or --diff");
  if (toFolder && inPlace) throw UsageError("-o and --in-place exclude each other");
  const bool verifies = arguments.has("--verify"), builds = verifies || arguments.has("--build");
  if (diff && (builds || arguments.has("--json")))
    throw UsageError("--diff goes with none of --build, --verify and --json");
  if (!builds && arguments.has("--build-arg")) throw UsageError("--build-arg needs --build or --verify");
  if (arguments.has("COMMAND"))
    throw UsageError(format("'{}' is one word too many; a command goes after --", *arguments.value("COMMAND")));
  if (!verifies && !arguments.program.empty()) throw UsageError("a command needs --verify");
  for (const Option& option : comparisonOptions()) {
    if (!verifies && arguments.has(option.name)) throw UsageError(format("{} needs --verify", option.name));
  }
  if (!arguments.value("--build").value_or("gfx").starts_with("gfx"))
    throw UsageError("--build takes a GPU such as gfx1100");
}

void write(const Arguments& arguments, port::Project& project) {
  if (arguments.has("--diff")) {
    port::leaveOutsideFiles(project);
    const std::string diff = port::diffOf(project);
    std::fwrite(diff.data(), 1, diff.size(), stdout);
    std::fflush(stdout);
  } else if (arguments.has("--in-place")) {
    port::writeInPlace(project);
  } else {
    port::writeToFolder(project, *arguments.value("--output"), arguments.has("--force"));
  }
}

/// What was done to prove a port.
struct Proof {
  bool isGood = true;
  std::string text;
  Json fields = Json::object();
};

Proof proveByCompiling(const Arguments& arguments, port::Project& project) {
  const port::Check check =
      arguments.has("--no-check") ? port::Check{.obstacle = "--no-check was given"} : port::checkByCompiling(project);
  Proof proof{.fields = {{"checked", check.compiled > 0 && check.unchecked == 0}}};
  proof.text = !check.obstacle.empty() ? format("Not checked by compiling: {}.\n", check.obstacle)
               : check.unchecked == 0  ? format("Checked by compiling {}.\n", countText(check.compiled, "file"))
                                       : format("Not checked by compiling: {} of {}.\n", check.unchecked,
                                                countText(check.compiled + check.unchecked, "file"));
  return proof;
}

Proof proveByBuilding(const Arguments& arguments, port::Project& project) {
  const port::BuildRequest request{.folder = arguments.value("--output").value_or(project.folder),
                                   .arguments = arguments.values("--build-arg"),
                                   .bringsData = arguments.has("--verify")};
  const std::string gpu = arguments.has("--build") ? *arguments.value("--build") : gpuToVerifyOn();
  const port::BuildResult build = port::buildPort(project, request, gpu);
  if (!build.succeeded) port::leaveErrors(port::errorsIn(build.log, project), project);
  std::fputs(build.log.c_str(), stderr);
  Proof proof{.isGood = build.succeeded && build.delivered,
              .text = build.succeeded ? "Checked by building.\n" : "The port does not build.\n",
              .fields = {{"checked", build.succeeded}, {"built", build.succeeded}}};
  if (!arguments.has("--verify")) return proof;
  const Verification verification = verify(arguments, project, request, build, gpu);
  proof.isGood &= verification.equal;
  proof.text = verification.text;
  proof.fields.update({{"verified", verification.equal}, {"verdict", verification.text}});
  return proof;
}

int portSource(const Arguments& arguments) {
  checkUsage(arguments);
  port::Project project = port::portProject(
      {.source = *arguments.value("SOURCE"),
       .output = arguments.value("--output").value_or(""),
       .includeFolders = arguments.values("--include"),
       .options = {.nativeTextures = arguments.has("--native-textures"), .dual = arguments.has("--dual")}});
  write(arguments, project);
  Proof proof;
  try {
    const bool builds = arguments.has("--build") || arguments.has("--verify");
    proof = builds ? proveByBuilding(arguments, project) : proveByCompiling(arguments, project);
  } catch (const Error& error) {
    // The port is written, so its report is still due.
    std::fprintf(stderr, "rewarp: %s\n", error.what());
    proof = {.isGood = false, .text = "Not checked.\n", .fields = {{"checked", false}, {"built", false}}};
  }
  if (arguments.has("--json")) {
    Json report = jsonOf(project);
    report.update(proof.fields);
    present(arguments, "port", report, "");
  } else {
    std::fputs((port::textReport(project, arguments.has("--verbose")) + proof.text).c_str(), stderr);
  }
  return project.count(Verdict::Left) == 0 && proof.isGood ? kExitGood : kExitProblem;
}

}  // namespace

Command portCommand() {
  Command command = {
      .name = "port",
      .summary = "Port a CUDA file or project to HIP, and report what is left",
      .examples = {"rewarp port app.cu -o hip --build gfx1100", "rewarp port my-project --dual --diff",
                   "rewarp port my-project -o hip --verify --ignore ' ms' -- ./app 1000"},
      .options = {{.name = "SOURCE", .help = "A file, or a project's folder", .required = true},
                  {.name = "COMMAND",
                   .help = "After --, what --verify runs in each build folder (default: every program)"},
                  {.name = "--output", .value = "DIR", .help = "Write the ported copy there", .alias = "-o"},
                  {.name = "--in-place", .help = "Replace the files, and keep each old one as FILE.prehip"},
                  {.name = "--diff", .help = "Print the changes and write nothing"},
                  {.name = "--build", .value = "GPU", .help = "Also compile the result, for gfx1100 for example"},
                  {.name = "--build-arg",
                   .value = "WORD",
                   .help = "Pass this to cmake, meson, make or the compiler",
                   .repeatable = true},
                  {.name = "--verify", .help = "Build and run both the original and the port, and compare them"},
                  {.name = "--dual", .help = "Make one tree that builds for both vendors"},
                  {.name = "--no-check", .help = "Do not check the result by compiling it"},
                  {.name = "--include",
                   .value = "DIR",
                   .help = "Where a single file's headers are",
                   .alias = "-I",
                   .repeatable = true},
                  {.name = "--native-textures", .help = "Use the GPU's texture units, which some GPUs lack"},
                  {.name = "--force",
                   .help = "Replace files in DIR that were edited by hand, or ported from another source"},
                  {.name = "--verbose", .help = "List every change", .alias = "-v"},
                  jsonOption()},
      .run = portSource};
  for (Option& option : comparisonOptions()) {
    option.help = "With --verify. " + option.help;
    command.options.push_back(option);
  }
  return command;
}

}  // namespace rewarp::cli
