#include "tools/cli/launch.h"

#include <algorithm>
#include <filesystem>

#include "compiler/codegen/cache.h"
#include "support/device_names.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/library.h"
#include "support/platform.h"
#include "support/self.h"
#include "tools/cli/framework_caches.h"
#include "tools/cli/installation.h"
#include "tools/cli/twins.h"
#include "tools/sim/launch.h"

namespace rewarp::cli {
namespace {

bool consistsOf(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

constexpr const char* kAuditLibrary = "librewarp-audit.so";
constexpr const char* kNodesLibrary = "librewarp-nodes.so";
constexpr std::string_view kDigits = "0123456789";

bool isDevice(std::string_view text) {
  if (cpuDevicesIn(text) != 0) return true;
  const size_t colon = text.find(':');
  const std::string_view kind = text.substr(0, colon);
  if (colon == std::string_view::npos) {
    return kind == "auto" || kind == "amd" || kind == "vulkan" || kind == "sim" || kind == "nvidia" || kind == "native";
  }
  const std::string_view detail = text.substr(colon + 1);
  if (kind == "sim") return detail.starts_with("gfx");  // The simulator knows which ones it has.
  return (kind == "amd" || kind == "vulkan" || kind == "nvidia") && consistsOf(detail, kDigits);
}

bool isCapability(std::string_view text) {
  const size_t dot = text.find('.');
  return (dot == 1 || dot == 2) && text.size() == dot + 2 && consistsOf(text.substr(0, dot), kDigits) &&
         consistsOf(text.substr(dot + 1), kDigits);
}

bool isTier(std::string_view text) { return text == "auto" || text == "compile" || text == "interpret"; }
bool isLogLevel(std::string_view text) { return text == "quiet" || text == "warn" || text == "debug"; }
bool isPath(std::string_view text) { return !text.empty(); }

struct Setting {
  const char *option, *variable, *value, *help, *expected;
  bool (*accepts)(std::string_view);
};

constexpr Setting kSettings[] = {
    {"--device", "REWARP_DEVICE", "DEVICE", "Where kernels run",
     "auto, cpu[,cpu...], amd[:N], vulkan[:N], sim[:gfxNNNN], nvidia[:N] or native", isDevice},
    {"--cache-dir", "REWARP_CACHE_DIR", "DIR", "Where compiled kernels are kept", "a folder", isPath},
    {"--cc", "REWARP_CC", "X.Y", "The compute capability to report", "a version such as 8.6", isCapability},
    {"--tier", "REWARP_TIER", "TIER", "How the CPU runs kernels", "auto, compile or interpret", isTier},
    {"--hip-root", "HIP_PATH", "DIR", "Where AMD's HIP runtime is installed", "a folder", isPath},
    {"--trace", "REWARP_TRACE", "DIR", "Where to record every call", "a folder", isPath},
    {"--log", "REWARP_LOG", "LEVEL", "What to write to stderr", "quiet, warn or debug", isLogLevel},
};

Option optionOf(const Setting& setting) {
  Option option{setting.option, setting.value, format("{}: {} [{}]", setting.help, setting.expected, setting.variable)};
  for (const char* word :
       {"auto", "cpu", "amd", "vulkan", "sim", "nvidia", "native", "compile", "interpret", "quiet", "warn", "debug"}) {
    if (setting.accepts != isPath && setting.accepts(word)) option.suggestions.emplace_back(word);
  }
  return option;
}

// Puts `entry` first in a list. Launchers may nest, so an entry is never added twice.
void prepend(Variables& variables, const char* name, const std::string& entry, char separator = ':') {
  const std::string list = variables.contains(name) ? variables[name] : environment(name).value_or("");
  if ((separator + list + separator).find(separator + entry + separator) != std::string::npos) return;
  variables[name] = list.empty() ? entry : entry + separator + list;
}

std::string installedLibrary(const std::string& name) {
  const std::string path = libraryFolder() + "/" + name;
  if (!std::filesystem::exists(path)) fail(Status::FileNotFound, "{} is missing: install Rewarp again", path);
  if (!kOnWindows && path.find(':') != std::string::npos) {
    fail(Status::InvalidValue, "the loader cannot use {}: move Rewarp to a path without a colon", path);
  }
  return path;
}

// For programs that look for a GPU before they call CUDA.
void showGpu(Variables& variables) {
  // Where PATH is unset, programs are looked for in these folders.
  if (!kOnWindows && !environment("PATH")) variables["PATH"] = "/usr/local/bin:/usr/bin:/bin";
  prepend(variables, "PATH", libraryFolder() + "/bin", kOnWindows ? ';' : ':');
  if (kOnWindows) return;
  const std::string nodes = installedLibrary(kNodesLibrary);
  prepend(variables, "LD_PRELOAD", nodes.find(' ') == std::string::npos ? nodes : kNodesLibrary);
  // The library asks for this too, but a program's own default options would hide that.
  prepend(variables, "ASAN_OPTIONS", "verify_asan_link_order=0");
}

/// conda-forge's HIP needs the newer C++ runtime beside it, and cannot be loaded once a program has the system's.
void preloadRuntimeOfHip(Variables& settings) {
  constexpr const char* kRuntime = "libstdc++.so.6";
  const std::string device = settings.contains("REWARP_DEVICE") ? settings["REWARP_DEVICE"] : "auto";
  if (!settings.contains("HIP_PATH") || (device != "auto" && !device.starts_with("amd"))) return;
  const std::string folder = settings["HIP_PATH"] + "/lib/";
  if (!factsOf(folder + kRuntime)) return;
  // The real file's name ends in its version.
  const auto versionOf = [](const std::string& path) {
    const std::string real = realPath(path);
    return std::atoi(real.c_str() + real.rfind('.') + 1);
  };
  try {
    if (versionOf(folder + kRuntime) <= versionOf(binaryHolding(Library(kRuntime).find("__cxa_throw")))) return;
  } catch (const Error&) {
    return;  // The system has none that could be in the way.
  }
  for (const char* name : {kRuntime, "libgcc_s.so.1"}) {
    if (factsOf(folder + name)) prepend(settings, "LD_PRELOAD", folder + name);
  }
}

/// Settings that lead other people's libraries around what cannot work here, unless the user has chosen otherwise.
constexpr std::pair<const char*, const char*> kDetours[] = {
    // Without NVIDIA's kernel module, cuFile tries a fallback that never returns on our driver. This makes it fail.
    {"CUFILE_ALLOW_COMPAT_MODE", "false"},
    // PyTorch gives some batches to MAGMA, of which its wheels have a copy with no PTX and no twin.
    {"TORCH_LINALG_PREFER_CUSOLVER", "1"},
};

Variables windowsLaunchVariables(Variables settings) {
  const std::string device = settings.contains("REWARP_DEVICE") ? settings["REWARP_DEVICE"] : "";
  if (device.starts_with("sim") || device.starts_with("nvidia") || device == "native") {
    fail(Status::NoDevice, "the device {} exists on Linux only: use auto, cpu, amd[:N] or vulkan[:N]", device);
  }
  installedLibrary("rewarp-redirect.dll");
  settings[kRedirectVariable] = libraryFolder();
  // For a folder that the system's code page cannot spell: see support/windows/inject.cpp.
  if (std::ranges::any_of(libraryFolder(), [](unsigned char byte) { return byte > 127; }))
    prepend(settings, "PATH", folderOf(libraryFolder()), ';');
  showGpu(settings);
  return settings;
}

}  // namespace

std::vector<Option> allSettingOptions() {
  std::vector<Option> options;
  for (const Setting& setting : kSettings) options.push_back(optionOf(setting));
  options.push_back(twinOption());
  return options;
}

Option settingOption(const std::string& name) {
  const auto* setting =
      std::find_if(std::begin(kSettings), std::end(kSettings), [&](auto& each) { return each.option == name; });
  ensure(setting != std::end(kSettings), "a command names a known setting");
  return optionOf(*setting);
}

Variables settingsFrom(const Arguments& arguments) {
  Variables variables;
  for (const Setting& setting : kSettings) {
    const bool given = arguments.has(setting.option);
    const auto value = given ? arguments.value(setting.option) : environment(setting.variable);
    if (!value) continue;
    if (!setting.accepts(*value)) {
      throw UsageError(
          format("{} must be {}, not '{}'", given ? setting.option : setting.variable, setting.expected, *value));
    }
    if (*value == "native" && setting.accepts == isDevice && arguments.program.empty()) {
      throw UsageError("the device native is NVIDIA's own driver, so it goes only with run and compare");
    }
    // The program may change its working folder.
    variables[setting.variable] =
        setting.accepts == isPath ? std::filesystem::absolute(*value).generic_string() : *value;
  }
  variables.merge(twinVariables(arguments));
  return variables;
}

Variables launchVariables(Variables settings) {
  if (kOnWindows) return windowsLaunchVariables(std::move(settings));
  const bool native = settings.contains("REWARP_DEVICE") && settings["REWARP_DEVICE"] == "native";
  if (native && environment("LD_AUDIT").value_or("").find(libraryFolder() + "/" + kAuditLibrary) != std::string::npos)
    fail(Status::NoDevice, "the device native cannot be had inside 'rewarp run': start this command outside it");
  if (native) settings.erase("REWARP_DEVICE");
  // A Python environment in which Rewarp is enabled would otherwise switch it on again.
  const Variables::value_type keepOut{"REWARP_NATIVE", "1"};
  if (native && !settings.contains("REWARP_TRACE")) return {keepOut};
  if (native) settings.insert(keepOut);
  prepend(settings, "LD_AUDIT", installedLibrary((native ? "native/" : "") + std::string(kAuditLibrary)));
  // Some programs, such as Triton, look for the driver's file themselves, and link against it.
  if (!native) prepend(settings, "LD_LIBRARY_PATH", libraryFolder());
  if (const auto device = settings.find("REWARP_DEVICE");
      device != settings.end() && device->second.starts_with("sim")) {
    const std::string gpus = device->second == "sim" ? "" : device->second.substr(4);
    if constexpr (!kOnWindows) {
      for (auto& [name, value] : sim::launchEnvironment(gpus, libraryFolder())) settings[name] = value;
    }
  }
  if (!native) preloadRuntimeOfHip(settings);
  if (!native) showGpu(settings);
  return settings;
}

Variables programVariables(const Variables& settings) {
  Variables variables = launchVariables(settings);
  const auto device = settings.find("REWARP_DEVICE");
  if (device != settings.end() && device->second == "native") return variables;
  for (const auto& [name, value] : kDetours) {
    if (!environment(name)) variables[name] = value;
  }
  const auto folder = settings.find("REWARP_CACHE_DIR");
  variables.merge(separateFrameworkCaches(folder != settings.end() ? folder->second : codegen::cacheFolder()));
  return variables;
}

bool insideLauncher() {
  if (kOnWindows) return environment(kRedirectVariable).has_value();
  return environment("LD_AUDIT").value_or("").find(kAuditLibrary) != std::string::npos;
}

void adopt(const Variables& variables) {
  for (const auto& [name, value] : variables) setEnvironment(name, value);
}

}  // namespace rewarp::cli
