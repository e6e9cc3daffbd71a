#include <cstdio>
#include <nlohmann/json.hpp>

#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/port/project/build.h"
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
  if (diff && (arguments.has("--build") || arguments.has("--json")))
    throw UsageError("--diff goes with neither --build nor --json");
  if (!arguments.value("--build").value_or("gfx").starts_with("gfx"))
    throw UsageError("--build takes a GPU such as gfx1100");
}

int portSource(const Arguments& arguments) {
  checkUsage(arguments);
  const std::string output = arguments.value("--output").value_or("");
  port::Project project = port::portProject({.source = *arguments.value("SOURCE"),
                                             .output = output,
                                             .includeFolders = arguments.values("--include"),
                                             .options = {.nativeTextures = arguments.has("--native-textures")}});
  if (arguments.has("--diff")) {
    port::leaveOutsideFiles(project);
    const std::string diff = port::diffOf(project);
    std::fwrite(diff.data(), 1, diff.size(), stdout);
  } else if (arguments.has("--in-place")) {
    port::writeInPlace(project);
  } else {
    port::writeToFolder(project, output, arguments.has("--force"));
  }
  if (!arguments.has("--json")) std::fputs(port::textReport(project, arguments.has("--verbose")).c_str(), stderr);

  port::BuildResult build;
  if (const std::optional<std::string> gpu = arguments.value("--build")) {
    build = port::build(project, arguments.has("--in-place") ? project.folder : output, *gpu);
    std::fputs(build.log.c_str(), stderr);
  }
  if (arguments.has("--json")) {
    Json report = jsonOf(project);
    if (arguments.has("--build")) report["built"] = build.succeeded;
    present(arguments, "port", report, "");
  }
  return project.count(Verdict::Left) == 0 && build.succeeded && build.delivered ? kExitGood : kExitProblem;
}

}  // namespace

Command portCommand() {
  return {.name = "port",
          .summary = "Port a CUDA file or project to HIP, and report what is left",
          .examples = {"rewarp port app.cu -o hip --build gfx1100", "rewarp port my-project --diff"},
          .options = {{.name = "SOURCE", .help = "A file, or a project's folder", .required = true},
                      {.name = "--output", .value = "DIR", .help = "Write the ported copy there", .alias = "-o"},
                      {.name = "--in-place", .help = "Replace the files, and keep each old one as FILE.prehip"},
                      {.name = "--diff", .help = "Print the changes and write nothing"},
                      {.name = "--build", .value = "GPU", .help = "Also compile the result, for gfx1100 for example"},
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
}

}  // namespace rewarp::cli
