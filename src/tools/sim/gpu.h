#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace rewarp::sim {

enum class Generation : uint8_t { Gfx9, Gfx10, Gfx11, Gfx12 };

/// One model of GPU that can be simulated.
struct Gpu {
  std::string_view name;
  Generation generation;
  uint32_t targetVersion;  ///< Major, minor and stepping, two decimal digits each.
  uint32_t pciDevice;
  uint32_t family;  ///< AMDGPU_FAMILY_* of the kernel driver.
  bool integrated = false;

  bool isInstinct() const { return generation == Generation::Gfx9; }
  /// Whether it does atomics of the device's scope by itself on any memory, without asking the bus.
  bool keepsDeviceAtomics() const { return isInstinct() || generation == Generation::Gfx12; }
};

/// The computer around the GPUs.
struct Platform {
  bool hasBusAtomics = true;  ///< PCIe carries add, swap and compare-and-swap.
  bool hasHmm = true;         ///< The kernel can move the process's own pages to a GPU and back.
};

/// Reads REWARP_SIM_LACKS, once. Throws InvalidValue for an unknown word.
const Platform& platform();

constexpr const char* kDefaultGpu = "gfx1100";

// Programs size their grids by the number of compute units, so a small GPU keeps simulations short.
constexpr uint32_t kComputeUnits = 8;
constexpr uint32_t kWavesPerComputeUnit = 32;
constexpr uint32_t kLdsBytes = 64 << 10;
constexpr uint64_t kVideoMemoryBytes = uint64_t{8} << 30;

// Flat addresses in these 4 GiB windows reach the work-group's LDS and the lane's scratch memory.
constexpr uint64_t kLdsAperture = uint64_t{1} << 48;
constexpr uint64_t kScratchAperture = uint64_t{2} << 48;

/// Reads names separated by commas. Throws InvalidValue, listing the known names.
std::vector<const Gpu*> parseGpus(std::string_view names);

}  // namespace rewarp::sim
