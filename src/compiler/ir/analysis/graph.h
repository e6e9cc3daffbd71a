#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/ir.h"

namespace rewarp::ir {

/// The control-flow graph and its dominators, over the blocks that the entry reaches. A change of edges outdates it.
class Graph {
 public:
  explicit Graph(const Function& function);

  /// Reverse postorder: each block comes after its dominators.
  const std::vector<BlockId>& order() const { return order_; }
  bool reachable(BlockId block) const { return position_[block] != kNone; }
  /// Each predecessor once, in `order()`.
  const std::vector<BlockId>& predecessors(BlockId block) const { return predecessors_[block]; }
  /// The immediate dominator; kNone for the entry.
  BlockId dominator(BlockId block) const { return dominator_[block]; }
  /// The blocks that `block` immediately dominates, in `order()`.
  const std::vector<BlockId>& children(BlockId block) const { return children_[block]; }
  /// A block dominates itself.
  bool dominates(BlockId above, BlockId below) const { return first_[below] - first_[above] < size_[above]; }

 private:
  void findOrder(const Function& function);
  void findDominators();
  void numberTree();

  std::vector<BlockId> order_, dominator_;
  std::vector<uint32_t> position_, first_, size_;
  std::vector<std::vector<BlockId>> predecessors_, children_;
};

/// For each block, whether it is one of `starts` or can run after one.
std::vector<bool> reachableFrom(const Function& function, std::vector<BlockId> starts);

struct Loop {
  BlockId header = kNone;
  uint32_t parent = kNone;
  std::vector<BlockId> latches;
};

/// The natural loops of a reducible function. An inner loop has a lower index than those around it.
class Loops {
 public:
  Loops(const Function& function, const Graph& graph);

  const std::vector<Loop>& all() const { return loops_; }
  /// The innermost loop around a block, or kNone.
  uint32_t around(BlockId block) const { return around_[block]; }
  bool contains(uint32_t loop, BlockId block) const;
  /// The outermost loop around `from` that does not contain `to`, or kNone.
  uint32_t outermostLeft(BlockId from, BlockId to) const;

 private:
  std::vector<Loop> loops_;
  std::vector<uint32_t> around_;
};

/// The strongly connected components among `nodes`, each before any that reaches it. Edges to other nodes are ignored.
std::vector<std::vector<uint32_t>> stronglyConnected(
    const std::vector<uint32_t>& nodes, const std::function<const std::vector<uint32_t>&(uint32_t)>& edges);

/// Where each value is defined. Null and kNone for constants. Adding or removing an instruction outdates it.
struct Definitions {
  explicit Definitions(const Function& function);

  std::vector<const Inst*> inst;
  std::vector<BlockId> block;
};

}  // namespace rewarp::ir
