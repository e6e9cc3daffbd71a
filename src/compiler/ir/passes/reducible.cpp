// Assumes that only vars carry values between blocks. Guarantees that every cycle has one entry: where one has several,
// all edges to them go to a new header, which switches on a var that each edge sets.

#include <algorithm>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"

namespace rewarp::ir {
namespace {

void mergeEntries(Function& function, const Graph& graph, const std::vector<BlockId>& entries) {
  const Var selector = function.addVar(Type::B32);
  const BlockId header = function.addBlock();
  for (size_t i = 0; i < entries.size(); ++i) {
    for (BlockId source : graph.predecessors(entries[i])) {
      Builder edge(function, funnelEdges(function, {source}, entries[i]));
      function.blocks[edge.block()].insts.clear();
      edge.write(selector, edge.word(i));
      edge.jump(header);
    }
  }
  Builder builder(function, header);
  switchOnVar(builder, selector, entries);
}

/// Mends the outermost cycles that have several entries, and says whether there were any. `graph` stays right for the
/// predecessors of other entries, because only edges to the mended ones change.
bool mendOutermost(Function& function, const Graph& graph) {
  bool changed = false;
  std::vector<std::vector<BlockId>> regions{graph.order()};
  while (!regions.empty()) {
    auto cycles = stronglyConnected(regions.back(), [&](BlockId b) -> auto& { return graph.predecessors(b); });
    regions.pop_back();
    for (std::vector<BlockId>& cycle : cycles) {
      if (cycle.size() == 1) continue;
      std::sort(cycle.begin(), cycle.end());
      const auto outside = [&](BlockId block) { return !std::binary_search(cycle.begin(), cycle.end(), block); };
      std::vector<BlockId> entries;
      for (BlockId block : cycle) {
        const std::vector<BlockId>& sources = graph.predecessors(block);
        if (std::any_of(sources.begin(), sources.end(), outside)) entries.push_back(block);
      }
      if (entries.size() > 1) {
        mergeEntries(function, graph, entries);
        changed = true;
      } else {
        std::erase(cycle, entries[0]);
        regions.push_back(std::move(cycle));
      }
    }
  }
  return changed;
}

}  // namespace

void makeReducible(Function& function) {
  while (mendOutermost(function, Graph(function))) {
  }
}

}  // namespace rewarp::ir
