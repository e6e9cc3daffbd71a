#pragma once

#include <string>
#include <vector>

namespace rewarp {

struct Radeon {
  std::string architecture;  ///< Such as "gfx1100".
  std::string renderNode;    ///< Such as "/dev/dri/renderD128".
};

/// What the operating system knows of AMD GPUs, with no help from ROCm.
struct Radeons {
  unsigned onBus = 0;
  std::vector<Radeon> computing;  ///< Those that the kernel's driver offers for computing.
  std::string driverVersion;      ///< Empty for the driver that comes with the kernel.
  bool throughWindows = false;    ///< On Windows and under WSL, where neither the bus nor the driver shows.
};

/// `root` goes before /sys and /dev.
Radeons findRadeons(const std::string& root);

bool canReadAndWrite(const std::string& path);

}  // namespace rewarp
