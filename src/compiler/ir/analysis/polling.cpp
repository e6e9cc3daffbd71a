#include "compiler/ir/analysis/polling.h"

#include <algorithm>

namespace rewarp::ir {
namespace {

bool polls(const Function& function, const std::vector<BlockId>& body) {
  std::vector<const Inst*> insts;
  for (BlockId block : body) {
    for (const Inst& inst : function.blocks[block].insts) insts.push_back(&inst);
  }
  // A weak load can see another thread's write too, if the loop also holds a fence or an ordering access.
  bool memoryChanges = std::any_of(insts.begin(), insts.end(), [](const Inst* inst) {
    return inst->op == Op::Fence || inst->order == Order::Acquire || inst->order >= Order::AcquireRelease;
  });
  std::vector<bool> observed(function.values.size());
  for (bool changed = true; changed;) {
    changed = false;
    for (const Inst* inst : insts) {
      const bool depends = std::any_of(inst->args.begin(), inst->args.end(), [&](Value arg) { return observed[arg]; });
      if (inst->op == Op::Sleep || (inst->op == Op::Branch && depends)) return true;
      const bool calls = inst->op == Op::Call;
      if ((inst->op == Op::Store || calls) && depends && !memoryChanges) changed = memoryChanges = true;
      const bool loads = calls || (has(inst->op, kReads) && inst->space != Space::Param && !inst->readOnly);
      const bool observes = has(inst->op, kPolls) || (loads && (inst->order != Order::Weak || memoryChanges));
      if (inst->results.empty() || observed[inst->results[0]] || !(depends || observes)) continue;
      for (Value result : inst->results) observed[result] = true;
      changed = true;
    }
  }
  return false;
}

}  // namespace

std::vector<bool> findPollingLoops(const Function& function, const Loops& loops) {
  std::vector<std::vector<BlockId>> bodies(loops.all().size());
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    for (uint32_t loop = loops.around(block); loop != kNone; loop = loops.all()[loop].parent) {
      bodies[loop].push_back(block);
    }
  }
  std::vector<bool> polling;
  for (const std::vector<BlockId>& body : bodies) polling.push_back(polls(function, body));
  return polling;
}

bool hasPollingLoop(const Function& function) {
  return std::ranges::count(findPollingLoops(function, Loops(function, Graph(function))), true) != 0;
}

}  // namespace rewarp::ir
