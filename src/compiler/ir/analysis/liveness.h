#pragma once

#include <vector>

#include "compiler/ir/analysis/graph.h"

namespace rewarp::ir {

/// Which SSA values a thread may still need. Sets are sorted and hold no constants. A phi uses its operand at the end
/// of the predecessor.
class Liveness {
 public:
  Liveness(const Function& function, const Graph& graph);

  /// Without the block's own phis.
  const std::vector<Value>& liveIn(BlockId block) const { return in_[block]; }
  const std::vector<Value>& liveOut(BlockId block) const { return out_[block]; }
  /// Just before instruction `index`, which is not a phi.
  std::vector<Value> liveBefore(BlockId block, size_t index) const;

 private:
  const Function& function_;
  std::vector<std::vector<Value>> in_, out_;
};

}  // namespace rewarp::ir
