#include "compiler/ir/fragments/whole.h"

#include <algorithm>

#include "compiler/ir/immediates.h"

namespace rewarp::ir {
namespace {

/// The blocks that a wave may run after some of its lanes have exited. After a trap no result counts, so those do not.
std::vector<bool> findBlocksAfterExits(const Function& function, const WarpAnalysis& wave) {
  std::vector<BlockId> work;
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    const Inst& last = function.blocks[block].terminator();
    const BlockFlow& flow = wave.flow(block);
    const bool exits =
        last.op == Op::Exit || std::ranges::any_of(last.blocks, [&](BlockId to) { return wave.onlyExits(to); });
    if (!exits || (flow.converged() && !flow.diverges)) continue;
    work.insert(work.end(), last.blocks.begin(), last.blocks.end());
    work.insert(work.end(), flow.waiting.begin(), flow.waiting.end());
  }
  return reachableFrom(function, std::move(work));
}

/// PTX wants a whole warp at a matrix instruction, which proves the same of the blocks around it.
void addBlocksAroundMatrices(std::vector<bool>& whole, const Function& function, const Graph& graph,
                             const WarpAnalysis& warp) {
  for (const BlockId block : graph.order()) {
    if (std::ranges::any_of(function.blocks[block].insts, isMatrixOperation, &Inst::op)) whole[block] = true;
  }
  const auto sendsAll = [&](BlockId from) { return whole[from] && !warp.flow(from).diverges; };
  for (bool changed = true; changed;) {
    changed = false;
    for (const BlockId block : graph.order()) {
      const Inst& last = function.blocks[block].terminator();
      const bool getsAll = block != 0 && std::ranges::all_of(graph.predecessors(block), sendsAll);
      const bool suppliesAll = last.op == Op::Jump && whole[last.blocks[0]] && !warp.flow(last.blocks[0]).joins;
      if (whole[block] || (!getsAll && !suppliesAll)) continue;
      whole[block] = true;
      changed = true;
    }
  }
}

}  // namespace

std::vector<bool> findWholeBlocks(const Function& function, const Graph& graph, const WarpAnalysis& wave,
                                  const KnownBlock& block) {
  const unsigned lanes = wave.pairsWarps() ? 2 * kWarpSize : kWarpSize;
  const bool startsFull = block.size ? block.size->count() % lanes == 0 : block.wholeRows && !wave.pairsWarps();
  const std::vector<bool> afterExits = findBlocksAfterExits(function, wave);
  std::vector<bool> whole(function.blocks.size());
  for (const BlockId id : graph.order()) whole[id] = startsFull && wave.flow(id).converged() && !afterExits[id];
  if (!wave.pairsWarps()) addBlocksAroundMatrices(whole, function, graph, wave);
  return whole;
}

}  // namespace rewarp::ir
