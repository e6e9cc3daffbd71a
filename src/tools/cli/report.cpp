#include <cstdio>
#include <nlohmann/json.hpp>

#include "support/environment.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/format.h"
#include "support/platform.h"
#include "support/self.h"
#include "support/user_folder.h"
#include "tools/cli/commands.h"
#include "tools/cli/doctor.h"
#include "tools/cli/installation.h"
#include "tools/cli/probes.h"
#include "tools/cli/redaction.h"
#include "tools/cli/trace.h"

namespace rewarp::cli {
namespace {

std::string systemName() {
  if (kOnWindows) return "Windows";
  const std::string key = "PRETTY_NAME=\"", text = factsOf("/etc/os-release") ? readFile("/etc/os-release") : "";
  const size_t start = text.find(key);
  if (start == std::string::npos) return "unknown";
  return text.substr(start + key.size(), text.find('"', start + key.size()) - start - key.size());
}

// Only variables that are known to be settings: any other may hold anything.
Json relevantVariables() {
  Json variables = Json::object();
  for (const char* name : {"REWARP_DEVICE", "REWARP_CC", "REWARP_TIER", "REWARP_CLANG", "REWARP_BUNDLE",
                           "REWARP_CACHE_SIZE", "HIP_PATH", "ROCM_PATH", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                           "CUDA_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"}) {
    if (const auto value = environment(name)) variables[name] = *value;
  }
  return variables;
}

Json gather(const Arguments& arguments) {
  const Surroundings here = surroundings();
  const Json diagnosis = diagnose(arguments);
  std::string firstError = diagnosis["healthy"] ? "" : stringOf(diagnosis["layers"].back()["detail"]);
  std::vector<ProbeResult> probes;
  for (const std::string& name : diagnosis["healthy"] ? probeNames(false) : std::vector<std::string>()) {
    const ProbeResult& result =
        probes.emplace_back(runProbe(name, launchVariables(settingsFrom(arguments)), kProbeSeconds));
    if (!result.passed && firstError.empty()) firstError = format("the {} probe {}", name, result.detail);
  }
  Json trace;
  if (const auto folder = arguments.value("TRACE")) {
    trace = digestTrace(*folder);
    trace.erase("kernels");
    if (firstError.empty()) firstError = traceHeadline(trace);
  }
  return {{"first_error", firstError},
          {"last_passed", diagnosis["last_passed"]},
          {"versions",
           {{"rewarp", version()}, {"system", systemName()}, {"kernel", here.kernel}, {"machine", here.machine}}},
          {"variables", relevantVariables()},
          {"doctor", diagnosis},
          {"probes", probesJson(probes)},
          {"trace", trace}};
}

void redactAll(Json& json, const Redactor& redact) {
  if (json.is_string()) json = redact(stringOf(json));
  if (!json.is_structured()) return;
  for (Json& part : json) redactAll(part, redact);
}

std::string reportText(const Json& report) {
  std::string text =
      format("# Rewarp report\n\n{}\nLast layer that passed: {}\n\n",
             stringOf(report["first_error"]).empty() ? "No error was found." : stringOf(report["first_error"]),
             report["last_passed"].is_null() ? "none" : stringOf(report["last_passed"]));
  for (const char* group : {"versions", "variables"}) {
    for (const auto& item : report[group].items()) text += format("- {}: {}\n", item.key(), stringOf(item.value()));
  }
  text += format("\n## Doctor\n\n```\n{}```\n", diagnosisText(report["doctor"]));
  for (const char* part : {"probes", "trace"}) {
    if (!report[part].empty()) text += format("\n## The {}\n\n```json\n{}```\n", part, jsonText(report[part]));
  }
  return text;
}

int run(const Arguments& arguments) {
  std::vector<std::string> program =
      arguments.has("TRACE") ? tracedProgram(*arguments.value("TRACE")) : std::vector<std::string>();
  if (!program.empty()) program.erase(program.begin());
  Json report = gather(arguments);
  redactAll(report, Redactor(program));
  const bool json = arguments.has("--json");
  const std::string path = arguments.value("--output").value_or(json ? "-" : "rewarp-report.md");
  if (path == "-") {
    present(arguments, "report", report, reportText(report));
  } else {
    writeOutput(path, json ? jsonText(versioned("report", report)) : reportText(report));
    std::fprintf(stderr, "Wrote %s. Read it before you send it.\n", path.c_str());
  }
  return kExitGood;
}

}  // namespace

Command reportCommand() {
  return {.name = "report",
          .summary = "Write one file for a bug report, without names, home paths, tokens or arguments",
          .examples = {"rewarp run --trace /tmp/trace -- ./app; rewarp report /tmp/trace"},
          .options = {{.name = "TRACE", .help = "The folder of a trace of the failing program"},
                      {"--output", "FILE", "Where to write, or - (default rewarp-report.md, or - with --json)", "-o"},
                      settingOption("--device"),
                      settingOption("--hip-root"),
                      jsonOption()},
          .run = run};
}

}  // namespace rewarp::cli
