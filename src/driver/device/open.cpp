#include <charconv>

#include "compiler/codegen/compiler_choice.h"
#include "driver/device/cpu/cpu.h"
#include "driver/device/hip/hip.h"
#include "driver/device/narrow.h"
#include "driver/device/nvidia/nvidia.h"
#include "driver/device/precompile.h"
#include "driver/device/profiler/profiler.h"
#include "driver/device/sanitizer/sanitizer.h"
#include "driver/device/vulkan/vulkan.h"
#include "support/device_names.h"
#include "support/environment.h"
#include "support/log.h"

namespace rewarp::device {
namespace {

using Devices = std::vector<std::unique_ptr<Device>>;

Devices only(std::unique_ptr<Device> device) {
  Devices devices;
  devices.push_back(std::move(device));
  return devices;
}

Devices openWatchedCpus(unsigned count) {
  Devices devices = openCpus(count);
  for (auto& cpu : devices)
    cpu = sanitizer::isOn() ? sanitizer::sanitized(std::move(cpu)) : profiler::counted(std::move(cpu));
  return devices;
}

/// Programs spread their work over all devices, and an integrated GPU would hold the others back.
Devices withoutSlowerGpus(Devices devices) {
  if (!devices.front()->info().integrated)
    std::erase_if(devices, [](const auto& each) { return each->info().integrated; });
  return devices;
}

/// Empty if there are none.
Devices vulkanGpus() {
  try {
    return withoutSlowerGpus(openVulkan(Vulkans::Gpus));
  } catch (const Error& error) {
    debug(error.what());
    return {};
  }
}

Devices openBest() {
  const bool hasCompiler = environment("REWARP_BUNDLE") || codegen::findCompiler();
  if (Devices gpus = hasCompiler ? Devices() : vulkanGpus(); !gpus.empty()) return gpus;
  try {
    return withoutSlowerGpus(openHip());
  } catch (const Error& error) {
    if (Devices gpus = hasCompiler ? vulkanGpus() : Devices(); !gpus.empty()) return gpus;
    warnOnce(format("running on the CPU: {}", error.what()));
    return openWatchedCpus(1);
  }
}

/// All of them for "amd", one for "amd:N".
Devices pick(Devices devices, const std::string& selection) {
  const size_t colon = selection.find(':');
  if (colon == std::string::npos) return devices;
  size_t index = 0;
  const char* end = selection.data() + selection.size();
  const auto [rest, error] = std::from_chars(selection.data() + colon + 1, end, index);
  if (error != std::errc() || rest != end || index >= devices.size()) {
    fail(Status::NoDevice, "there is no device {}: the numbers go from 0 to {}", selection, devices.size() - 1);
  }
  return only(std::move(devices[index]));
}

Devices openSelected(const std::string& selection) {
  const std::string kind = selection.substr(0, selection.find(':'));
  if (selection == "auto") return openBest();
  if (const unsigned count = cpuDevicesIn(selection)) return openWatchedCpus(count);
  if (kind == "amd") return pick(openHip(), selection);
  if (kind == "vulkan") return pick(openVulkan(selection == "vulkan" ? Vulkans::Best : Vulkans::All), selection);
  if (kind == "nvidia") return pick(openNvidia(), selection);
  if (kind != "sim") {
    fail(Status::NoDevice,
         "unknown device '{}': use auto, cpu[,cpu...], amd[:N], vulkan[:N], sim[:gfxNNNN] or nvidia[:N]", selection);
  }
  if (!environment("REWARP_SIM_GPUS"))
    fail(Status::NoDevice, "the virtual Radeon needs `rewarp run --device {}`", selection);
  return openHip();
}

}  // namespace

Devices openDevices(const std::string& selection) {
  if (sanitizer::isOn() && selection != "cpu")
    fail(Status::NoDevice, "rewarp sanitize needs the device cpu, not {}", selection);
  Devices devices = openSelected(selection);
  // Set by the process that serves a 32-bit program.
  if (const auto bytes = environmentNumber("REWARP_NARROW_BYTES"))
    devices = only(narrowed(std::move(devices[0]), *bytes));
  if (const auto architectures = environment("REWARP_COMPILE_FOR")) {
    for (auto& device : devices) device = alsoCompilingFor(std::move(device), *architectures);
  }
  return devices;
}

}  // namespace rewarp::device
