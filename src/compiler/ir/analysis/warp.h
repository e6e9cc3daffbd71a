#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compiler/ir/analysis/shape.h"

namespace rewarp::ir {

/// What a warp does at one block, when it runs its lanes in lockstep and always goes on with the lowest-numbered block
/// at which any lane waits. That order reconverges as early as possible.
struct BlockFlow {
  /// Later blocks at which other lanes may be waiting while this one runs, in increasing order.
  std::vector<BlockId> waiting;
  /// Lanes may arrive in several batches, so its phis are varying.
  bool joins = false;
  /// Control may come here with no lane to run.
  bool mayBeEmpty = false;
  /// It ends in a Branch that lanes may take differently.
  bool diverges = false;
  /// Where control goes after each target's edge, or after both if it diverges. kNone when no lane is left.
  std::array<BlockId, 2> next{kNone, kNone};

  /// Every lane that has not exited runs this block together.
  bool converged() const { return waiting.empty(); }
  /// Where control goes when no lane is left in this block.
  BlockId skip() const { return waiting.empty() ? kNone : waiting.front(); }
};

/// What is known of a block's size: all of it, nothing, or only that its width is a multiple of the warp size.
struct KnownBlock {
  std::optional<Dim3> size;
  bool wholeRows = false;
};

/// Which lanes of a warp run each block together, and how each value varies over them. Code generators need both, to
/// keep a branch a branch, a value a scalar and an access one vector. Needs `structure`.
///
/// Each answer depends on the other: a branch on a value that is not uniform *diverges*, and where its two sides
/// *join*, a phi is varying even if its operands are not.
///
///     0: branch threadIdx.x < 5 ? 1 : 2     diverges
///     1: jump 3                             other lanes are waiting at 2
///     2: jump 3                             other lanes are waiting at 3
///     3: x = phi(10, 20)                    joins, and is converged; x is varying
///
/// With `blockIdx.x < 5` as the condition, every block would be converged and x uniform.
///
/// A lane that goes to a block holding only an Exit ends on the spot, and control never visits that block.
class WarpAnalysis {
 public:
  /// With TwoWarps, a value is uniform and a block converged only if that holds across the 64 lanes of a wave.
  /// With OneThread everything is, in a kernel that uses neither other lanes nor a window but its parameters.
  enum class Lanes : uint8_t { OneThread, OneWarp, TwoWarps };

  /// Where nothing is known of the block, thread indices are varying.
  WarpAnalysis(const Function& function, const KnownBlock& block, Lanes lanes = Lanes::OneWarp);

  Lanes lanes() const { return lanes_; }
  bool pairsWarps() const { return lanes_ == Lanes::TwoWarps; }

  const Shape& shape(Value value) const { return shapes_[shapeIndex_[value]]; }
  /// For the result of a pure instruction.
  Rule rule(Value value) const { return rules_[value]; }
  const BlockFlow& flow(BlockId block) const { return flows_[block]; }
  bool onlyExits(BlockId block) const { return block != 0 && function_.blocks[block].insts[0].op == Op::Exit; }

 private:
  void update(Value value, const Shape& shape);
  void visit(BlockId block, const Inst& inst);
  Shape shapeOfPhi(BlockId block, const Inst& phi) const;
  Shape shapeOfImpure(const Inst& inst) const;
  Shape shapeOfSpecial(Special which) const;
  void followEdges(BlockId block);
  BlockId proceed(BlockId block, const std::vector<BlockId>& targets, bool allLanesTakeIt);

  const Function& function_;
  Lanes lanes_;
  std::array<Shape, 3> threadShapes_;
  std::vector<Shape> shapes_;  ///< 0 is "not seen yet", 1 is varying; most values share those two.
  std::vector<uint32_t> shapeIndex_;
  std::vector<Rule> rules_;
  std::vector<BlockFlow> flows_;
  bool changed_ = true;
};

}  // namespace rewarp::ir
