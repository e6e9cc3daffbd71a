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

  bool isAmd() const { return family != Family::Nvidia; }
  unsigned waveSize() const { return family == Family::Gfx9 ? 64 : 32; }
  /// The most on-chip shared memory that a block can have.
  uint32_t sharedBytes() const { return isAmd() ? 64 << 10 : 99 << 10; }
};

std::span<const Target> allTargets();

/// Takes "gfx1100", "gfx90a:xnack-" or "sm_90". Null if there is no such target.
const Target* findTarget(std::string_view architecture);

/// Throws NoBinaryForGpu, listing the targets.
const Target& requireTarget(std::string_view architecture);

}  // namespace rewarp::codegen::gpu
