// The two commands that work through an application's kernels: scan and precompile.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "compiler/codegen/cache.h"
#include "compiler/codegen/gpu/target.h"
#include "compiler/ir/prepare.h"
#include "driver/device/precompile.h"
#include "support/platform.h"
#include "tools/cli/commands.h"
#include "tools/cli/installation.h"
#include "tools/cli/interfaces.h"
#include "tools/cli/launch.h"
#include "tools/cli/libraries.h"
#include "tools/cli/output.h"
#include "tools/cli/probes.h"
#include "tools/cli/survey.h"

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
  uint64_t ptxModules = 0, machineCodeModules = 0, kernels = 0, failedKernels = 0, doubts = 0;

  CodeFindings(const Survey& found, const char* failureLabel) {
    for (const SurveyedFile& file : found.files) {
      if (file.ptxModules + file.machineCodeModules == 0 && file.problem.empty()) continue;
      ptxModules += file.ptxModules;
      machineCodeModules += file.machineCodeModules;
      kernels += file.kernels;
      failedKernels += file.failedKernels;
      doubts += file.warnings.size() + !file.problem.empty();
      files.push_back({{"path", file.path},
                       {"ptx_modules", file.ptxModules},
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
    if (file.machineCodeModules > 0) {
      text += format("  No PTX, only NVIDIA machine code: {}", countText(file.machineCodeModules, "module"));
      for (const uint32_t architecture : file.machineArchitectures) text += format(", sm_{}", architecture);
      text += "\n";
    }
    if (!file.problem.empty()) text += format("  Cannot be read: {}\n", file.problem);
    text += troublesText(file.failures, failureLabel) + troublesText(file.warnings, "will fail if it gets that far");
  }
};

struct ImportFindings {
  std::map<std::string, std::string> libraries;  ///< From file name to product.
  std::map<std::string, std::string> functions;  ///< From name to reason.
  bool usesCuda = false, foreign = false, hybrid = false;

  explicit ImportFindings(const Survey& found) {
    const std::vector<Interface> interfaces = loadInterfaces();
    for (const SurveyedFile& file : found.files) {
      for (const std::string& name : file.imports.libraries) {
        const auto library = vendorLibraryNamed(name);
        if (!library) continue;
        usesCuda = true;
        if (!library->served() && !library->worksAsItIs) libraries[name] = library->product;
        for (const Interface& interface : interfaces) {
          if (library->served() && library->stem.starts_with(interface.library))
            addMissing(file, interface, interfaces);
        }
      }
      hybrid |= file.needsHybridRuntime;
      foreign |= file.ptxModules > 0 && (kOnWindows ? !file.windows && !file.imports.libraries.empty() : file.windows);
    }
    // One that is shipped and not imported is loaded at run time.
    for (const std::string& path : found.vendorFiles) {
      const std::string name = std::filesystem::path(path).filename().string();
      const VendorLibrary library = *vendorLibraryNamed(name);
      if (!library.worksAsItIs && !isServedProduct(library.product) && !hasProduct(library.product))
        libraries[name] = library.product;
    }
  }

  static bool isServedProduct(const std::string& product) {
    const std::vector<std::string> names = servedLibraries();
    return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
      return vendorLibraryNamed(name).value_or(VendorLibrary()).product == product;
    });
  }

  bool hasProduct(const std::string& product) const {
    return std::any_of(libraries.begin(), libraries.end(), [&](const auto& entry) { return entry.second == product; });
  }

  void addMissing(const SurveyedFile& file, const Interface& interface, const std::vector<Interface>& all) {
    for (const std::string& function : file.imports.functions) {
      if (!interface.covers(function)) continue;
      if (interface.unsupported.contains(function)) functions[function] = interface.unsupported.at(function);
      const bool exported =
          std::any_of(all.begin(), all.end(), [&](auto& each) { return each.parameters.contains(function); });
      if (!exported) functions[function] = "not exported";
    }
  }

  std::string text() const {
    constexpr size_t kShown = 12;
    std::string text;
    for (const auto& [name, product] : libraries) text += format("Not served: {} ({})\n", product, name);
    size_t shown = 0;
    for (const auto& [name, reason] : functions) {
      if (++shown > kShown)
        return text + format("and {} more functions, which --json lists\n", functions.size() - kShown);
      text += format("Not supported: {} ({})\n", name, reason);
    }
    return text;
  }
};

struct Verdict {
  const char* word;
  std::string sentence;
  int status = kExitProblem;
};

Verdict judge(const CodeFindings& code, const ImportFindings& imports) {
  if (code.machineCodeModules > code.ptxModules) {
    return {
        "will-not-run",
        format("It will not run: {} of its kernels are NVIDIA machine code without PTX. Get a build that has PTX, or "
               "rebuild with nvcc -gencode arch=compute_86,code=compute_86.",
               code.kernels == 0 ? "all" : "most")};
  }
  if (code.kernels > 0 && code.failedKernels == code.kernels)
    return {"will-not-run", "It will not run: none of its kernels translates."};
  if (imports.hybrid) {
    return {"will-not-run", format("It will not run: it was built with CUDA 13 for Windows, and needs {} from NVIDIA's "
                                   "driver. Get a build for CUDA 12 or 11.",
                                   kHybridRuntime)};
  }
  if (imports.foreign && kOnWindows)
    return {"will-not-run", "It will not run here: it is a Linux program, and this is Rewarp for Windows."};
  if (imports.foreign)
    return {"will-not-run", "It will not run here: it is a Windows program, and this is Rewarp for Linux."};
  if (code.machineCodeModules + code.failedKernels + code.doubts + imports.libraries.size() + imports.functions.size() >
      0) {
    return {"may-run", "It may run, if it does not use what is listed above."};
  }
  if (code.ptxModules == 0 && !imports.usesCuda) {
    return {"no-cuda", "No CUDA code was found. If the program loads plug-ins, scan its whole folder.", kExitGood};
  }
  return {"should-run", "It should run: nothing that Rewarp lacks was found.", kExitGood};
}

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
  const ImportFindings imports(found);
  const Verdict verdict = judge(code, imports);
  present(arguments, "scan",
          {{"verdict", verdict.word},
           {"explanation", verdict.sentence},
           {"files", code.files},
           {"unserved_libraries", imports.libraries},
           {"missing_functions", imports.functions},
           {"vendor_files", found.vendorFiles}},
          format("{}{}Verdict: {}\n", code.text, imports.text(), verdict.sentence));
  return verdict.status;
}

std::vector<std::string> targetsFor(const Arguments& arguments) {
  std::vector<std::string> targets = arguments.values("--target");
  if (targets.empty()) {
    const std::string architecture =
        inspect("devices", launchVariables(settingsFrom(arguments))).at(0).at("architecture");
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
  codegen::requireCompiler();
  if (const std::string problem = cacheProblem(); !problem.empty()) fail(Status::OperatingSystem, "{}", problem);
  const uint64_t before = codegen::cacheUsage().entries;
  const Survey found = survey(arguments.values("PATH"), [&](const ptx::Program& program, const std::string& name) {
    const ir::Kernel kernel = ir::prepare(program.lower(name));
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
  return {.name = "PATH", .help = "A program, library, PTX file or folder", .required = true, .repeatable = true};
}

}  // namespace

Command scanCommand() {
  return {.name = "scan",
          .summary = "Tell whether a program will run, without running it",
          .examples = {"rewarp scan ./app", "rewarp scan .venv/lib/python3.12/site-packages/torch --json"},
          .options = {pathOption(), settingOption("--cc"), jsonOption()},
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
                      settingOption("--cc"),
                      jsonOption()},
          .run = precompile};
}

}  // namespace rewarp::cli
