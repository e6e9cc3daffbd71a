#pragma once

#include "compiler/codegen/gpu/generate.h"
#include "compiler/codegen/spirv/target.h"

/// From a kernel to a Vulkan compute shader, and the contract between that and whoever launches it.
namespace rewarp::codegen::spirv {

/// What a kernel is compiled for.
struct Variant {
  ir::Dim3 block;
  uint32_t dynamicSharedBytes = 0;  ///< The most that a launch may have.
  bool hasLargeGrid = false;        ///< Several of its blocks may be run as one. Any grid gets right results.

  bool operator==(const Variant&) const = default;
};

/// A launch's arguments are those of gpu/generate.h, and then this. Addresses are the program's.
struct Placement {
  uint64_t arguments = 0;  ///< Of a copy of all the arguments, if Shader::readsArguments.
  uint64_t bias = 0;       ///< What is added to the driver's addresses to give the program's.
  /// For Target::checksAddresses: a range that holds all memory, and 32 bytes in it that nothing uses.
  uint64_t lowest = 0, extent = 0, sink = 0;
  /// One dispatch runs a box of the grid's blocks.
  ir::Dim3 firstBlock{0, 0, 0}, blocks;
  uint32_t zero = 0;  ///< For hiding from the driver that two numbers are equal.
};

uint32_t placementOffset(const ir::Interface& kernel);

/// A kernel for a target that checks addresses must have been given these traps.
void addAddressTraps(ir::Interface& kernel);

struct Shader {
  std::vector<uint32_t> code;
  /// Push constant i is the word of the arguments at offset `pushed[i]`.
  std::vector<uint32_t> pushed;
  bool readsArguments = false;
  uint32_t blocksInWorkgroup = 1;  ///< Along X. See interleave.h.
  /// What each block of a dispatch needs at LaunchValues::spill, for shared or local memory that does not fit.
  uint32_t spilledBytes = 0;
};

/// Throws NotSupported for an operation that the target cannot express.
Shader generate(ir::Kernel kernel, const Target& target, const Variant& variant);

}  // namespace rewarp::codegen::spirv
