#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace rewarp::codegen::gpu {

enum class Family : uint8_t { Gfx9, Gfx10, Gfx11, Gfx12, Nvidia };

/// A GPU's instruction set. Generated code depends on nothing else about the GPU, so it can be made without one.
struct Target {
  std::string_view name;
  Family family;
  bool hasDot4 = true;
  /// The first clang that knows the GPU, or for RDNA 4 the first that waits for its scalar registers.
  unsigned oldestCompiler = 19;

  bool isAmd() const { return family != Family::Nvidia; }
  unsigned waveSize() const { return family == Family::Gfx9 ? 64 : 32; }
  /// The most on-chip shared memory that a block can have.
  uint32_t sharedBytes() const { return isAmd() ? 64 << 10 : 99 << 10; }
  /// The most local memory that a thread can have. ROCm gives a wave just under 8 MB.
  uint32_t localBytes() const { return isAmd() ? (8191 << 10) / waveSize() : 512 << 10; }
  /// Whether the GPU does atomics of the device's scope by itself on any memory, without asking the bus.
  bool keepsDeviceAtomics() const { return name == "gfx942" || name == "gfx950" || family == Family::Gfx12; }
  /// Whether it is only sold inside a processor. HIP 6.0 and 6.1 do not say so themselves.
  bool isIntegrated() const;
};

/// A recursive kernel's stack under CUDA's default limit. A large Radeon reserves it for some 100,000 threads.
inline constexpr uint32_t kDefaultStackBytes = 4096;

std::span<const Target> allTargets();

/// Takes "gfx1100", "gfx90a:xnack-" or "sm_90". Null if there is no such target.
const Target* findTarget(std::string_view architecture);

/// Throws NoBinaryForGpu, listing the targets.
const Target& requireTarget(std::string_view architecture);

}  // namespace rewarp::codegen::gpu
