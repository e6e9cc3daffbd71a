// The two commands that work through an application's kernels: scan and precompile.
#include <nlohmann/json.hpp>

#include "compiler/codegen/cache.h"
#include "compiler/codegen/gpu/target.h"
#include "compiler/ir/prepare.h"
#include "driver/device/precompile.h"
#include "driver/device/vulkan/vulkan.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch.h"
#include "tools/cli/output.h"
#include "tools/cli/probes.h"
#include "tools/cli/twins.h"
#include "tools/cli/verdict.h"

namespace rewarp::cli {
namespace {

Json troublesJson(const std::map<std::string, Trouble>& troubles) {
  Json list = Json::array();
  for (const auto& [cause, trouble] : troubles)
    list.push_back({{"cause", cause}, {"kernels", trouble.kernels}, {"example", trouble.example}});
  return list;
}

/// The files that have GPU code or cannot be read, and their sums.
struct CodeFindings {
  Json files = Json::array();
  std::string text;
  uint64_t machineCodeModules = 0, kernels = 0, failedKernels = 0, doubts = 0;

  CodeFindings(const Survey& found, const char* failureLabel) {
    for (const SurveyedFile& file : found.files) {
      if (file.ptxModules + file.machineCodeModules == 0 && file.problem.empty()) continue;
      machineCodeModules += file.machineCodeModules;
      kernels += file.kernels;
      failedKernels += file.failedKernels;
      doubts += file.warnings.size() + !file.problem.empty();
      files.push_back({{"path", file.path},
                       {"package", file.package},
                       {"ptx_modules", file.ptxModules},
                       {"twin_modules", file.twinModules},
                       {"machine_code_modules", file.machineCodeModules},
                       {"machine_architectures", file.machineArchitectures},
                       {"kernels", file.kernels},
                       {"failed_kernels", file.failedKernels},
                       {"failures", troublesJson(file.failures)},
                       {"warnings", troublesJson(file.warnings)},
                       {"problem", file.problem}});
      describe(file, failureLabel);
    }
  }

  void describe(const SurveyedFile& file, const char* failureLabel) {
    text += file.path + "\n";
    if (file.ptxModules > 0)
      text += format("  PTX: {}, {}\n", countText(file.ptxModules, "module"), countText(file.kernels, "kernel"));
    if (file.twinModules > 0) text += format("  From a twin: {}\n", countText(file.twinModules, "module"));
    if (file.machineCodeModules > 0) {
      text += format("  No PTX, only NVIDIA machine code: {}", countText(file.machineCodeModules, "module"));
      for (const uint32_t architecture : file.machineArchitectures) text += format(", sm_{}", architecture);
      text += "\n";
    }
    if (!file.problem.empty()) text += format("  Cannot be read: {}\n", file.problem);
    text += troublesText(file.failures, failureLabel) + troublesText(file.warnings, "will fail if it gets that far");
  }
};

std::vector<std::string> tryLowering(const ptx::Program& program, const std::string& kernel) {
  std::set<std::string> warnings;
  for (const ir::Trap& trap : program.lower(kernel).traps) {
    if (trap.status == Status::NotSupported) warnings.insert(trap.message);
  }
  return {warnings.begin(), warnings.end()};
}

int scan(const Arguments& arguments) {
  adopt(settingsFrom(arguments));
  const Survey found = survey(arguments.values("PATH"), tryLowering);
  const CodeFindings code(found, "will not translate");
  const auto [whole, packages, verdict] = judge(found);
  Json packagesJson = Json::array(), vendorFiles = Json::array();
  std::string text = code.text + whole.text();
  for (const auto& [name, own] : packages) {
    packagesJson.push_back({{"name", name}, {"verdict", own.word}, {"explanation", own.sentence}});
    text += format("Package {}: {}\n", name, own.sentence);
  }
  for (const VendorFile& file : found.vendorFiles) vendorFiles.push_back(file.path);
  present(arguments, "scan",
          {{"verdict", verdict.word},
           {"explanation", verdict.sentence},
           {"packages", packagesJson},
           {"files", code.files},
           {"unserved_libraries", whole.unservedLibraries},
           {"missing_libraries", whole.missingLibraries},
           {"missing_functions", whole.missingFunctions},
           {"opened_by_name", whole.openedByName},
           {"runtime_version", whole.runtimeVersion},
           {"vendor_files", vendorFiles}},
          format("{}Verdict: {}\n", text, verdict.sentence));
  return verdict.isGood() ? kExitGood : kExitProblem;
}

std::vector<std::string> targetsFor(const Arguments& arguments) {
  std::vector<std::string> targets = arguments.values("--target");
  if (targets.empty()) {
    const std::string architecture =
        inspect("devices", launchVariables(settingsFrom(arguments))).at(0).at("architecture");
    if (architecture.starts_with(device::kVulkanArchitecture))
      throw UsageError("a Vulkan driver compiles each kernel at its first launch: name an AMD GPU with --target");
    if (codegen::gpu::findTarget(architecture) == nullptr) {
      throw UsageError(
          "there is no GPU here, and the CPU's code is made for each launch's shape: name a GPU with --target");
    }
    targets.push_back(architecture);
  }
  try {
    for (const std::string& target : targets) codegen::gpu::requireTarget(target);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return targets;
}

int precompile(const Arguments& arguments) {
  adopt(settingsFrom(arguments));
  const std::vector<std::string> targets = targetsFor(arguments);
  for (const std::string& target : targets)
    codegen::requireCompiler(codegen::gpu::requireTarget(target).oldestCompiler);
  if (const std::string problem = cacheProblem(); !problem.empty()) fail(Status::OperatingSystem, "{}", problem);
  const uint64_t before = codegen::cacheUsage().entries;
  const Survey found = survey(arguments.values("PATH"), [&](const ptx::Program& program, const std::string& name) {
    const ir::Kernel kernel = ir::prepare(
        program.lower(name), {.stackBytes = codegen::gpu::kDefaultStackBytes, .calls = ir::preferredCalls()});
    for (const std::string& target : targets) device::precompile(kernel, target);
    return std::vector<std::string>();
  });
  const CodeFindings code(found, "did not compile");
  const codegen::CacheUsage usage = codegen::cacheUsage();
  const uint64_t added = usage.entries - std::min(usage.entries, before);
  std::string text = format("{}{} of {} ready, with {} new in {}.\n", code.text, code.kernels - code.failedKernels,
                            countText(code.kernels, "kernel"), added, codegen::cacheFolder());
  if (usage.bytes > usage.limit / 2)
    text += "The cache is near its limit and may have dropped some: raise REWARP_CACHE_SIZE.\n";
  present(arguments, "precompile",
          {{"targets", targets},
           {"kernels", code.kernels},
           {"failed_kernels", code.failedKernels},
           {"new_entries", added},
           {"files", code.files}},
          text);
  const bool complete = code.kernels > 0 && code.failedKernels + code.machineCodeModules + code.doubts == 0;
  return complete ? kExitGood : kExitProblem;
}

Option pathOption() {
  return {.name = "PATH",
          .help = "A program, library, PTX file, folder, wheel, conda package or zip file",
          .required = true,
          .repeatable = true};
}

}  // namespace

Command scanCommand() {
  return {.name = "scan",
          .summary = "Tell whether a program will run, without running it",
          .examples = {"rewarp scan ./app", "rewarp scan .venv/lib/python3.12/site-packages/torch --json"},
          .options = {pathOption(), twinOption(), settingOption("--cc"), jsonOption()},
          .run = scan};
}

Command precompileCommand() {
  return {.name = "precompile",
          .summary = "Compile a program's kernels into the cache, with or without the GPU present",
          .examples = {"rewarp precompile ./app", "rewarp precompile ./app --target gfx1100 --cache-dir bundle"},
          .options = {pathOption(),
                      {.name = "--target",
                       .value = "GPU",
                       .help = "Such as gfx1100 (default: the GPU that run would use)",
                       .repeatable = true},
                      settingOption("--device"),
                      settingOption("--cache-dir"),
                      twinOption(),
                      settingOption("--cc"),
                      jsonOption()},
          .run = precompile};
}

}  // namespace rewarp::cli
