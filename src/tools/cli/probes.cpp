#include "tools/cli/probes.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "compiler/codegen/cache.h"
#include "driver/device/hip/hip.h"
#include "support/environment.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/platform.h"
#include "support/supervise.h"
#include "tools/cli/commands.h"
#include "tools/cli/installation.h"

namespace rewarp::cli {
namespace {

constexpr std::string_view kFullSuffix = "-full", kServedBy = "rewarp: served by ";
constexpr double kFullSeconds = 3600;

std::string lastLine(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  text.remove_prefix(text.rfind('\n') + 1);
  return std::string(text.starts_with("rewarp: ") ? text.substr(8) : text);
}

/// The device that a probe names, and what the maths libraries said had done their work.
std::string providerOf(const Outcome& outcome) {
  std::string providers;
  for (size_t at = 0; (at = outcome.errors.find(kServedBy, at)) != std::string::npos;) {
    at += kServedBy.size();
    providers += providers.empty() ? ": " : ", ";
    providers += outcome.errors.substr(at, outcome.errors.find_first_of("\r\n", at) - at);
  }
  return lastLine(outcome.output) + providers;
}

std::string complaintOf(const Outcome& outcome) {
  std::string line = lastLine(outcome.errors.empty() ? outcome.output : outcome.errors);
  // A probe knows only the code of a failed call. The library has given the reason just before.
  if (const size_t start = outcome.errors.rfind("rewarp: "); start != std::string::npos) {
    const std::string reason = lastLine(outcome.errors.substr(start, outcome.errors.find('\n', start) - start));
    if (reason != line && !reason.starts_with("running on") && !reason.starts_with("served by"))
      line += format(" ({})", reason);
  }
  return line.empty() ? outcome.describe() : format("{}: {}", outcome.describe(), line);
}

int check(const Arguments& arguments) {
  const Variables variables = launchVariables(settingsFrom(arguments));
  std::vector<ProbeResult> results;
  std::string text;
  bool passed = true;
  for (const std::string& name : probeNames(arguments.has("--full"))) {
    const double seconds =
        arguments.number("--timeout", name.ends_with(kFullSuffix) ? kFullSeconds : kProbeSeconds, 0.001);
    const ProbeResult& result = results.emplace_back(runProbe(name, variables, seconds));
    passed &= result.passed;
    text +=
        format("{:14}{:8}{:6.1f} s  {}\n", name, result.passed ? "passed" : "FAILED", result.seconds, result.detail);
  }
  if (!passed) text += "'rewarp doctor' looks for the cause.\n";
  present(arguments, "check", {{"passed", passed}, {"probes", probesJson(results)}}, text);
  return passed ? kExitGood : kExitProblem;
}

int printInspection(const Arguments& arguments) {
  Json answer;
  if (arguments.value("SUBJECT") == "hip") {
    const device::HipInstallation hip = device::findHip();
    answer = {{"path", hip.path}, {"version", format("{}.{}", hip.major, hip.minor)}};
  } else {
    for (const auto& each : device::openDevices(environment("REWARP_DEVICE").value_or("auto"))) {
      const device::Info& info = each->info();
      answer.push_back({{"name", info.name}, {"architecture", info.architecture}, {"memory_bytes", info.memoryBytes}});
    }
  }
  std::printf("\n%s", jsonText(answer, -1).c_str());
  return kExitGood;
}

}  // namespace

std::vector<std::string> probeNames(bool full) {
  std::vector<std::string> names = {"driver"};
  for (const FileFacts& file : listFolder(libraryFolder() + "/probes")) {
    const std::string name = file.name.substr(0, file.name.size() - std::string_view(kProgramSuffix).size());
    if (name != names[0] && (full || !name.ends_with(kFullSuffix))) names.push_back(name);
  }
  std::sort(names.begin() + 1, names.end());
  return names;
}

ProbeResult runProbe(const std::string& name, const Variables& variables, double seconds) {
  Supervision supervision{.variables = variables, .seconds = seconds};
  // The interpreter would hide a compiler that does not work.
  supervision.variables.emplace("REWARP_TIER", "compile");
  supervision.variables.emplace("REWARP_MATH_VERBOSE", "1");
  if (environment("REWARP_LOG") == "quiet") supervision.variables["REWARP_LOG"] = "warn";
  try {
    const Outcome outcome = supervise({libraryFolder() + "/probes/" + name}, supervision);
    const bool passed = outcome.good() && !lastLine(outcome.output).empty();
    return {name, passed, passed ? providerOf(outcome) : complaintOf(outcome), outcome.seconds};
  } catch (const Error& error) {
    return {name, false, error.what()};
  }
}

Json probesJson(const std::vector<ProbeResult>& results) {
  Json list = Json::array();
  for (const ProbeResult& result : results) {
    list.push_back({{"name", result.name},
                    {"passed", result.passed},
                    {result.passed ? "provider" : "problem", result.detail},
                    {"seconds", result.seconds}});
  }
  return list;
}

Json inspect(const std::string& subject, const Variables& variables) {
  const Outcome outcome =
      supervise({ownBinaryPath(), "inspect", subject}, {.variables = variables, .seconds = kProbeSeconds});
  if (outcome.status == kExitProblem) fail(Status::NoDevice, "{}", lastLine(outcome.errors));
  Json answer = Json::parse(lastLine(outcome.output), nullptr, false);
  if (!outcome.good() || answer.is_discarded())
    fail(Status::NoDevice, "the process that loaded it {}", complaintOf(outcome));
  return answer;
}

std::string cacheProblem() {
  const std::string folder = codegen::cacheFolder();
  if (folder.empty()) return "there is no home folder for the kernel cache";
  createPrivateFolder(folder);
  try {
    writeFileAtomically(folder + "/write-test", "test");
    removeFile(folder + "/write-test");
  } catch (const Error& error) {
    return error.what();
  }
  return isTrustedFolder(folder) ? "" : format("other users can change {}, so it is not used as a cache", folder);
}

Command checkCommand() {
  return {.name = "check",
          .summary = "Run a real computation through the driver and each library, and compare the results",
          .examples = {"rewarp check", "rewarp check --device amd --full"},
          .options = {{"--full", "", "Also hold every instruction to results recorded on an NVIDIA GPU"},
                      {"--timeout", "SECONDS", "The limit for each probe (default 60, and an hour for --full's)"},
                      settingOption("--device"),
                      settingOption("--hip-root"),
                      settingOption("--cache-dir"),
                      jsonOption()},
          .run = check};
}

Command inspectCommand() {
  return {.name = "inspect",
          .options = {{.name = "SUBJECT", .required = true, .choices = {"hip", "devices"}}},
          .run = printInspection};
}

}  // namespace rewarp::cli
