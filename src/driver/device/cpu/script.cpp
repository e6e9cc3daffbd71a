#include "driver/device/cpu/script.h"

#include <algorithm>

#include "compiler/ir/analysis/polling.h"
#include "compiler/ir/passes/edit.h"

namespace rewarp::device::cpu {

using namespace ir;

Script::Script(const Function& function) : function_(function), places_(function.values.size(), kNone) {
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    starts_.push_back(static_cast<uint32_t>(steps_.size()));
    phiCounts_.push_back(static_cast<uint32_t>(countPhis(function.blocks[block])));
    for (const Inst& inst : function.blocks[block].insts) {
      const Operation operation = has(inst.op, kPure) ? operationOf(function, inst) : Operation{};
      steps_.push_back({&inst, infoOf(inst.op).traits, false, operation, block});
    }
  }
  const Loops loops(function, Graph(function));
  const std::vector<bool> polling = findPollingLoops(function, loops);
  hasLoops_ = !polling.empty();
  for (size_t loop = 0; loop < polling.size(); ++loop) {
    const BlockId latch = loops.all()[loop].latches[0];
    steps_[starts_[latch] + function.blocks[latch].insts.size() - 1].polls = polling[loop];
    polls_ |= polling[loop];
  }
  for (Value value = 0; value < function.values.size(); ++value) {
    if (!function.isConstant(value)) continue;
    places_[value] = static_cast<uint32_t>(constants_.size());
    constants_.emplace_back().fill(function.bitsOfConstant(value));
  }
  assignRegisters();
}

// A value that never leaves its block gives its register back after its last use. Each lane of a register is written on
// its own, so lanes in different blocks do not disturb each other.
void Script::assignRegisters() {
  const Definitions definitions(function_);
  std::vector<uint32_t> lastUse(function_.values.size(), 0);
  for (uint32_t position = 0; position < steps_.size(); ++position) {
    const Step& step = steps_[position];
    for (Value arg : step.inst->args) {
      const bool leaves = step.inst->op == Op::Phi || definitions.block[arg] != step.block;
      lastUse[arg] = std::max(lastUse[arg], leaves ? kNone : position);
    }
  }
  std::vector<uint32_t> free;
  for (uint32_t position = 0; position < steps_.size(); ++position) {
    const Inst& inst = *steps_[position].inst;
    for (Value result : inst.results) {
      const bool reuses = !free.empty() && lastUse[result] != kNone;
      places_[result] = reuses ? free.back() : registerCount_++;
      if (reuses) free.pop_back();
    }
    for (Value arg : inst.args) {
      if (lastUse[arg] != position) continue;
      free.push_back(places_[arg]);
      lastUse[arg] = kNone;
    }
  }
  spareRegisters_ = registerCount_;
  registerCount_ += *std::max_element(phiCounts_.begin(), phiCounts_.end());
}

}  // namespace rewarp::device::cpu
