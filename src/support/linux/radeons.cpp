#include "support/radeons.h"

#include <unistd.h>

#include "support/folder.h"
#include "support/linux/system_files.h"

namespace rewarp {
namespace {

uint64_t propertyOf(const std::string& properties, const std::string& name) {
  return numberAfter(name + " ", properties).value_or(0);
}

}  // namespace

Radeons findRadeons(const std::string& root) {
  Radeons radeons;
  const std::string bus = root + "/sys/bus/pci/devices/", nodes = root + "/sys/class/kfd/kfd/topology/nodes/";
  for (const FileFacts& slot : listFolder(bus)) {
    // Display controllers, and processing accelerators such as the MI300.
    const std::string kind = contentOrNothing(bus + slot.name + "/class").substr(0, 4);
    radeons.onBus +=
        contentOrNothing(bus + slot.name + "/vendor").starts_with("0x1002") && (kind == "0x03" || kind == "0x12");
  }
  for (size_t node = 0, count = listFolder(nodes).size(); node < count; ++node) {
    const std::string properties = contentOrNothing(format("{}{}/properties", nodes, node));
    // 90010 is gfx90a. Processors are nodes too, with zero here.
    if (const unsigned long target = propertyOf(properties, "gfx_target_version")) {
      radeons.computing.push_back({format("gfx{}{:x}{:x}", target / 10000, target / 100 % 100, target % 100),
                                   format("/dev/dri/renderD{}", propertyOf(properties, "drm_render_minor"))});
    }
  }
  const std::string version = contentOrNothing(root + "/sys/module/amdgpu/version");
  radeons.driverVersion = version.substr(0, version.find('\n'));
  radeons.throughWindows = factsOf(root + "/dev/dxg").has_value();
  return radeons;
}

bool canReadAndWrite(const std::string& path) { return access(path.c_str(), R_OK | W_OK) == 0; }

}  // namespace rewarp
