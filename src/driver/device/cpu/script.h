#pragma once

#include <vector>

#include "compiler/ir/analysis/shape.h"
#include "compiler/ir/evaluate.h"

namespace rewarp::device::cpu {

/// A function laid out for the interpreter: instructions in one sequence, and values in numbered registers.
class Script {
 public:
  struct Step {
    const ir::Inst* inst = nullptr;
    unsigned traits = 0;
    bool polls = false;       ///< The back edge of a polling loop.
    ir::Operation operation;  ///< If it is pure.
    ir::BlockId block = 0;
  };

  /// The function must be structured, and outlive the script.
  explicit Script(const ir::Function& function);

  const ir::Function& function() const { return function_; }
  const Step& step(uint32_t position) const { return steps_[position]; }
  size_t length() const { return steps_.size(); }
  /// Of instruction `index` of a block.
  uint32_t position(ir::BlockId block, uint32_t index) const { return starts_[block] + index; }
  uint32_t phiCount(ir::BlockId block) const { return phiCounts_[block]; }
  uint32_t registerCount() const { return registerCount_; }
  bool hasLoops() const { return hasLoops_; }
  bool polls() const { return polls_; }

  /// Not for constants.
  uint32_t registerOf(ir::Value value) const { return places_[value]; }
  const ir::LaneValues& read(const ir::LaneValues* registers, ir::Value value) const {
    return function_.isConstant(value) ? constants_[places_[value]] : registers[places_[value]];
  }
  /// The first of as many spare registers as any block has phis.
  uint32_t spareRegisters() const { return spareRegisters_; }

 private:
  void assignRegisters();

  const ir::Function& function_;
  std::vector<Step> steps_;
  std::vector<uint32_t> starts_, phiCounts_, places_;
  std::vector<ir::LaneValues> constants_;
  uint32_t registerCount_ = 0, spareRegisters_ = 0;
  bool hasLoops_ = false, polls_ = false;
};

}  // namespace rewarp::device::cpu
