#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "compiler/ir/ir.h"

namespace rewarp::ir {

/// One number for each lane of a warp.
using LaneValues = std::array<uint64_t, kWarpSize>;

/// How a value varies over the lanes that compute it together.
///
/// The warp is cut into `groups` equal runs of lanes. Each run has one base, known only at run time, and lane l holds
/// its run's base plus `offsets[l]`. A value is *flat* within a group whose lanes are all equal, *uniform* if it is
/// flat over the whole warp, and *varying* if nothing is known. In a block 16 threads wide:
///
///     blockIdx.x                        1 group    offsets 0 0 ... 0  0 0 ... 0      uniform
///     threadIdx.x                       1 group    offsets 0 1 ... 15 0 1 ... 15     base 0
///     threadIdx.y * n + threadIdx.x     2 groups   offsets 0 1 ... 15 0 1 ... 15
///     in[threadIdx.x]                   varying
///
/// So the code for the third line computes two scalars, not 32, and a load at that index is two vector loads.
struct Shape {
  static constexpr unsigned kMaxGroups = 4;

  /// 1, 2 or 4; or kWarpSize for a value of which nothing is known.
  unsigned groups = kWarpSize;
  /// Sign-extended from the value's width. Lane 0's is zero.
  LaneValues offsets{};
  /// The base, if there is one group and the value is a constant in each lane.
  std::optional<uint64_t> base;
  /// Every base is a multiple of 2^alignment and at most `highest`.
  unsigned alignment = 0;
  uint64_t highest = ~uint64_t{0};
  /// Widening a 32-bit index `base + lane` gives `widened base + lane` only if no lane's sum overflowed, which can
  /// seldom be proved and almost never happens. The widened value keeps its shape all the same, and each base comes
  /// with its *room*: how far the lowest lane's index is from overflowing. A lane whose distance exceeds the room has
  /// wrapped, and holds wrapFactor * 2^32 less than the shape says.
  ///
  /// The factor is what the index has been multiplied by since, so 4 for `&floats[index]`. Zero means that none can
  /// wrap.
  int64_t wrapFactor = 0;
  /// How far each lane's B32 lies above the lowest one.
  std::array<uint32_t, kWarpSize> distances{};

  static Shape varying() { return {}; }
  static Shape flat(unsigned groups) { return groups > kMaxGroups ? varying() : Shape{groups}; }
  static Shape known(const LaneValues& values, Type type);
  static Shape constant(uint64_t bits, Type type);

  bool isVarying() const { return groups == kWarpSize; }
  bool isUniform() const { return flatGroups() == 1; }
  /// The fewest groups within each of which all lanes are equal, or kWarpSize if that is more than kMaxGroups.
  unsigned flatGroups() const;
  unsigned groupOf(unsigned lane) const { return lane * groups / kWarpSize; }
  bool hasOffsets() const { return offsets != LaneValues{}; }
  int64_t lowestOffset() const;
  int64_t highestOffset() const;
  LaneValues wrapDistances() const;
  /// Needs `base`.
  LaneValues values(Type type) const;

  bool operator==(const Shape&) const = default;
};

/// A shape that describes whatever either does.
Shape merge(const Shape& a, const Shape& b);

/// How to compute a result that is not varying.
enum class Rule : uint8_t {
  PerLane,     ///< The result is varying.
  Known,       ///< Nothing to compute.
  PerGroup,    ///< Apply the operation to each group's one value of each operand.
  OnBases,     ///< Apply the operation to the operands' bases. Room is inherited.
  WrapExtend,  ///< Extend each base plus the lowest offset, subtract that offset again, and note the room.
};

struct ShapedResult {
  Shape shape;
  Rule rule = Rule::PerLane;
};

/// The shape of a pure instruction's result.
ShapedResult shapeOfPure(const Function& function, const Inst& inst, const std::array<const Shape*, 3>& operands);

/// The shape of a thread's index along x, y or z (`axis` 0 to 2) in a block of the given size.
Shape shapeOfThreadIndex(Dim3 block, unsigned axis);

/// The index along an axis of the block's thread number `thread`. The outermost axis runs on past the block's end.
uint32_t threadIndex(Dim3 block, unsigned axis, uint32_t thread);

}  // namespace rewarp::ir
