#include "tools/cli/doctor.h"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>

#include "compiler/codegen/cache.h"
#include "compiler/codegen/gpu/target.h"
#include "driver/device/vulkan/vulkan.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/home.h"
#include "support/library.h"
#include "support/platform.h"
#include "support/radeons.h"
#include "support/rocm.h"
#include "tools/cli/commands.h"
#include "tools/cli/installation.h"
#include "tools/cli/probes.h"
#include "tools/cli/remedies.h"

namespace rewarp::cli {
namespace {

constexpr const char *kOk = "ok", *kAbsent = "absent", *kWarning = "warning", *kBroken = "broken";

struct Finding {
  std::string state, detail, fix;
};

class Doctor {
 public:
  explicit Doctor(const Arguments& arguments)
      : strict_(arguments.has("--strict")),
        root_(arguments.value("--sysroot").value_or("")),
        hipRoot_(arguments.value("--hip-root")),
        settings_(settingsFrom(arguments)),
        selection_(settings_.contains("REWARP_DEVICE") ? settings_["REWARP_DEVICE"] : "auto") {
    adopt(settings_);
  }

  Json diagnose() {
    examine("installation", &Doctor::installation, "Install Rewarp again, or what the message names.");
    const bool onVulkan = selection_.starts_with("vulkan") || autoTakesVulkan();
    const bool physical = (selection_ == "auto" && !onVulkan) || selection_.starts_with("amd");
    if (onVulkan) examine("vulkan", &Doctor::vulkan, remedyFor(Need::Vulkan, root_));
    if (!onVulkan) examine("compiler", &Doctor::compiler, compilerRemedy());
    examine("maths", &Doctor::maths);
    examine("cache", &Doctor::cache);
    if (physical) examine("amd-driver", &Doctor::amdDriver);
    if (!radeons_.computing.empty()) examine("permissions", &Doctor::permissions);
    if (physical || selection_.starts_with("sim")) examine("hip", &Doctor::hip);
    if (!hipPath_.empty()) examine("rocm-libraries", &Doctor::rocmLibraries);
    examine("device", &Doctor::device, "Choose another with --device; --device cpu needs no GPU.");
    examine("computation", &Doctor::computation);
    return {{"healthy", !broken_}, {"last_passed", lastPassed_}, {"layers", layers_}, {"devices", devices_}};
  }

 private:
  void examine(const char* name, Finding (Doctor::*layer)(), const std::string& fixIfItThrows = "") {
    if (broken_) return;
    Finding finding;
    try {
      finding = (this->*layer)();
    } catch (const Error& error) {
      finding = {kBroken, error.what(), fixIfItThrows};
    }
    if (strict_ && finding.state == kWarning) finding.state = kBroken;
    broken_ = finding.state == kBroken;
    if (finding.state == kOk) lastPassed_ = name;
    layers_.push_back({{"name", name}, {"state", finding.state}, {"detail", finding.detail}, {"fix", finding.fix}});
  }

  bool autoTakesVulkan() const try {
    return selection_ == "auto" && !broken_ && isVulkan(inspect("devices", variables_).at(0).at("architecture"));
  } catch (const Error&) {
    return false;  // The layer "device" names it, unless an earlier one finds the cause.
  }

  static bool isVulkan(const std::string& architecture) {
    return architecture.starts_with(device::kVulkanArchitecture);
  }

  Finding installation() {
    variables_ = launchVariables(settings_);
    const std::vector<std::string> names = servedLibraries();
    if (std::count(names.begin(), names.end(), kDriverFile) == 0)
      fail(Status::FileNotFound, "{} lacks {}", libraryFolder(), kDriverFile);
    return {kOk,
            format("Rewarp {}, with {} in {}", version(), countText(names.size(), "library file"), libraryFolder())};
  }

  Finding vulkan() {
    const std::string name = inspect("devices", variables_).at(0).at("name");
    return {kOk, format("the driver of {} has all that kernels need, and compiles them itself", name)};
  }

  std::string compilerRemedy() const {
    if (!environment("REWARP_CLANG")) return remedyFor(Need::Compiler, root_);
    return format("Let Rewarp choose the compiler: {}", kOnWindows ? "set REWARP_CLANG=" : "unset REWARP_CLANG");
  }

  Finding compiler() {
    const codegen::Compiler found = codegen::requireCompiler();
    found.run({.name = "a test kernel",
               .text = "define amdgpu_kernel void @test() { ret void }",
               .flags = {"--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-c"},
               .link = true});
    return {kOk, format("{} compiles and links", found.path)};
  }

  Finding maths() {
    for (const std::string& name : openBlasCandidates()) {
      try {
        return {kOk, format("matrices on the CPU go to {}", Library(name).path())};
      } catch (const Error&) {
        continue;
      }
    }
    return {kAbsent, "without OpenBLAS, cuSOLVER is refused and products on the CPU are slower",
            remedyFor(Need::Maths, root_)};
  }

  Finding cache() {
    if (const std::string problem = cacheProblem(); !problem.empty()) {
      return {kWarning, problem,
              "Set REWARP_CACHE_DIR to a folder that only you can write, or every run compiles afresh."};
    }
    return {kOk, format("{}, {}", codegen::cacheFolder(), sizeText(codegen::cacheUsage().bytes))};
  }

  Finding amdDriver() {
    radeons_ = findRadeons(root_);
    for (const Radeon& radeon : radeons_.computing) {
      devices_.push_back(
          {{"name", "AMD GPU"}, {"architecture", radeon.architecture}, {"confidence", "detected"}, {"used", false}});
    }
    if (!radeons_.computing.empty())
      return {kOk, format("amdgpu{} serves {}", radeons_.driverVersion.empty() ? "" : " " + radeons_.driverVersion,
                          countText(radeons_.computing.size(), "GPU"))};
    if (radeons_.throughWindows)
      return {kOk, kOnWindows ? "GPUs are reached through HIP" : "GPUs are reached through Windows (/dev/dxg)"};
    if (radeons_.onBus == 0)
      return {selection_ == "auto" ? kAbsent : kBroken, "no AMD GPU is on the PCI bus",
              selection_ == "auto" ? "" : "Use --device cpu."};
    return {kBroken, "an AMD GPU is on the PCI bus, but the kernel offers no compute device for it",
            "Load the driver, after which 'dmesg | grep amdgpu' names any missing firmware: sudo modprobe amdgpu"};
  }

  Finding permissions() {
    std::vector<std::string> nodes = {"/dev/kfd"};
    for (const Radeon& radeon : radeons_.computing) nodes.push_back(radeon.renderNode);
    for (const std::string& node : nodes) {
      if (canReadAndWrite(root_ + node)) continue;
      if (!factsOf(root_ + node))
        return {kBroken, node + " does not exist", "In a container, pass --device /dev/kfd --device /dev/dri."};
      return {kBroken, node + " cannot be opened",
              "Join its groups, and then log in again: sudo usermod -aG render,video $USER"};
    }
    return {kOk, "/dev/kfd and the render nodes can be opened"};
  }

  Finding hip() {
    const std::string fix = remedyFor(Need::Hip, root_);
    try {
      const Json found = inspect("hip", variables_);
      hipPath_ = found.at("path");
      if (hipRoot_ && !hipPath_.starts_with(settings_["HIP_PATH"]))
        return {kBroken, *hipRoot_ + " holds no usable HIP runtime", fix};
      return {kOk, format("HIP {} in {}", stringOf(found.at("version")), hipPath_)};
    } catch (const Error& error) {
      const bool needed = selection_ != "auto" || hipRoot_ || !radeons_.computing.empty();
      return {needed ? kBroken : kAbsent, error.what(), needed ? fix : ""};
    }
  }

  Finding rocmLibraries() {
    std::vector<FileFacts> files;
    for (const std::string& folder : rocmLibraryFolders(hipPath_)) {
      std::ranges::move(listFolder(folder), std::back_inserter(files));
    }
    std::string detail;
    bool any = false;
    for (const std::string name : {"rocblas", "hipblaslt", "MIOpen", "rocfft", "rocsparse", "rocsolver"}) {
      const bool found = std::any_of(files.begin(), files.end(), [&](auto& file) {
        const std::string stem = name + (kOnWindows ? ".dll" : ".so");
        return file.name.starts_with(stem) || file.name.starts_with("lib" + stem);
      });
      detail += format("{}{} {}", detail.empty() ? "" : ", ", name, found ? "detected" : "absent");
      any |= found;
    }
    return {any ? kOk : kAbsent, detail + " (all optional)"};
  }

  Finding device() {
    Json opened = inspect("devices", variables_);
    for (Json& each : opened) {
      each.update({{"confidence", "should work"}, {"used", &each == &opened[0]}});
      const auto same = std::find_if(devices_.begin(), devices_.end(),
                                     [&](auto& seen) { return seen["architecture"] == each["architecture"]; });
      if (same != devices_.end()) devices_.erase(same);
    }
    devices_.insert(devices_.begin(), opened.begin(), opened.end());
    const std::string name = opened.at(0)["name"], architecture = opened[0]["architecture"];
    if (selection_ == "auto" && isVulkan(architecture))
      return {kOk, format("{} ({}); for a Radeon, 'rewarp doctor --device amd' says why HIP is not used", name,
                          architecture)};
    if (selection_ == "auto" && codegen::gpu::findTarget(architecture) == nullptr) {
      return {kWarning, "no GPU can be used, so kernels run on the CPU",
              "'rewarp doctor --device amd' and 'rewarp doctor --device vulkan' say why; "
              "--device cpu chooses the CPU on purpose."};
    }
    return {kOk, format("{} ({})", name, architecture)};
  }

  Finding computation() {
    const ProbeResult result = runProbe("driver", variables_, kProbeSeconds);
    if (!result.passed)
      return {kBroken, "the test kernel " + result.detail, "Send us the file that 'rewarp report' writes."};
    devices_[0]["confidence"] = "tested";
    return {kOk, "a compiled kernel gave the right result"};
  }

  const bool strict_;
  const std::string root_;
  const std::optional<std::string> hipRoot_;
  Variables settings_, variables_;
  const std::string selection_;
  Radeons radeons_;
  std::string hipPath_;
  bool broken_ = false;
  Json lastPassed_, layers_ = Json::array(), devices_ = Json::array();
};

int run(const Arguments& arguments) {
  const Json diagnosis = diagnose(arguments);
  present(arguments, "doctor", diagnosis, diagnosisText(diagnosis));
  return diagnosis["healthy"] ? kExitGood : kExitProblem;
}

}  // namespace

Json diagnose(const Arguments& arguments) { return Doctor(arguments).diagnose(); }

std::string diagnosisText(const Json& diagnosis) {
  std::string text;
  for (const Json& layer : diagnosis["layers"]) {
    text += format("{:16}{:9}{}\n", stringOf(layer["name"]), stringOf(layer["state"]), stringOf(layer["detail"]));
    if (!stringOf(layer["fix"]).empty()) text += format("{:16}{:9}{}\n", "", "fix:", stringOf(layer["fix"]));
  }
  if (!diagnosis["devices"].empty()) text += "\n";
  for (const Json& device : diagnosis["devices"]) {
    text += format("{} ({}): {}{}\n", stringOf(device["name"]), stringOf(device["architecture"]),
                   stringOf(device["confidence"]), device["used"] ? ", and used by default" : "");
  }
  return text;
}

Command doctorCommand() {
  return {
      .name = "doctor",
      .summary = "Examine this machine, and name the fix for the first thing that is broken",
      .examples = {"rewarp doctor", "rewarp doctor --strict --hip-root /opt/rocm-6.4"},
      .options = {{"--strict", "", "Count warnings, such as falling back on the CPU, as broken"},
                  {"--sysroot", "DIR", "Look for GPUs in DIR/sys and DIR/dev, and for the system's name in DIR/etc"},
                  settingOption("--device"),
                  settingOption("--hip-root"),
                  settingOption("--cache-dir"),
                  jsonOption()},
      .run = run};
}

}  // namespace rewarp::cli
