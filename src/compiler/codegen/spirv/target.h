#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <vector>

#include "compiler/ir/ir.h"

namespace rewarp::codegen::spirv {

inline constexpr uint32_t kMostPushBytes = 256;

/// What a driver does with one width of floats.
struct FloatSupport {
  bool exists = false;  ///< With rounding to nearest, infinities, NaNs and signed zeros.
  /// Each of these is false where the driver does so only at times.
  bool keepsSubnormals = false, flushes = false;
  bool fmaKeepsSubnormals = false, fmaFlushes = false;
  std::set<ir::Op> approximationsThatKeep, approximationsThatFlush;  ///< From ApproxRcp to ApproxLog2.
  bool fuses = false;                                                ///< Its fused multiply-add rounds once.
  bool hasFmaInstruction = false;                                    ///< OpFmaKHR, which promises that.
  /// The execution modes that a shader may ask for.
  bool hasKeepingMode = false, hasFlushingMode = false, hasNearestMode = false;
};

/// A cooperative matrix product of the shape of an Mma, in which each lane holds the same elements as in PTX.
struct MatrixUnit {
  ir::MatrixKind kind = ir::MatrixKind::F16;
  /// Word i of a lane's part of the driver's A is PTX's register `orderOfA[i]`.
  std::array<uint8_t, 4> orderOfA{0, 1, 2, 3};
};

/// What a Vulkan driver can do. Generated code depends on nothing else.
struct Target {
  /// 32 or 64. Zero where subgroups cannot serve as warps, whose lanes then exchange values through shared memory.
  uint32_t subgroupSize = 0;
  bool hasMaximalReconvergence = false;
  /// Two things that Vulkan does not promise: a barrier does not wait for threads that have exited, and a subgroup
  /// that spins lets the others of its block go on.
  bool independentSubgroups = false;

  uint32_t sharedBytes = 16 << 10, pushBytes = 128;
  bool aliasesShared = false;  ///< Shared memory can be read with any width. Otherwise it is an array of words.
  bool biased = false;         ///< A program's addresses differ from the driver's by Placement::bias.
  /// A wild address would crash the process, as the driver runs kernels inside it. See Placement::lowest.
  bool checksAddresses = false;

  bool hasWideAtomics = false, hasWideSharedAtomics = false;
  bool addsSingles = false, addsSharedSingles = false, addsDoubles = false;  ///< Atomically.
  bool atomicsFlush = false;  ///< The atomic addition of singles flushes subnormals in global memory, as NVIDIA's.

  bool hasDeviceClock = false, hasSubgroupClock = false;

  FloatSupport halves, singles, doubles;
  /// Take the driver's sums and products as they come, even if they flush subnormals or round twice.
  bool quickFloats = false;
  /// It has no mode that flushes singles, but does so in a shader that asks for no rounding mode, and still rounds to
  /// nearest.
  bool flushesWithoutModes = false;
  bool ordersZeros = false;  ///< Its minimum and maximum are the IR's.

  std::vector<MatrixUnit> matrixUnits;

  const FloatSupport& floats(ir::Type type) const {
    return type == ir::Type::B16 ? halves : type == ir::Type::B32 ? singles : doubles;
  }

  bool canFlushSingles() const { return singles.hasFlushingMode || flushesWithoutModes; }

  const MatrixUnit* matrixUnit(ir::MatrixKind kind) const {
    for (const MatrixUnit& unit : matrixUnits) {
      if (unit.kind == kind) return &unit;
    }
    return nullptr;
  }
};

}  // namespace rewarp::codegen::spirv
