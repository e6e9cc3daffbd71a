#include "compiler/codegen/cpu/rows.h"

#include <algorithm>

#include "compiler/ir/evaluate.h"
#include "support/bits.h"

namespace rewarp::codegen::cpu {

using namespace ir;

RowAnalysis::RowAnalysis(const Function& function, const WarpAnalysis& warp, Rows rows,
                         const std::vector<bool>& inFrame)
    : function_(function), warp_(warp), rows_(rows) {
  for (const Block& block : function.blocks) {
    for (const Inst& inst : block.insts) {
      if (inst.results.size() != 1 || inFrame[inst.results[0]] || find(inst.results[0])) continue;
      std::optional<LaneValues> found = derive(inst);
      if (!found) continue;
      for (uint64_t& offset : *found) offset = signExtend(offset, bitsOf(function.typeOf(inst.results[0])));
      derived_.emplace(inst.results[0], *found);
    }
  }
}

const LaneValues* RowAnalysis::offsets(Value value) const {
  const auto found = derived_.find(value);
  return found == derived_.end() ? nullptr : &found->second;
}

std::optional<LaneValues> RowAnalysis::find(Value value) const {
  if (const LaneValues* known = offsets(value)) return *known;
  const Shape& shape = warp_.shape(value);
  if (shape.isVarying() || shape.wrapFactor != 0 || (rows_ == Rows::Columns && shape.groups != 1)) return std::nullopt;
  LaneValues distances;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    distances[lane] = shape.offsets[lane] - shape.offsets[firstOfRow(lane)];
  return distances;
}

std::optional<LaneValues> RowAnalysis::derive(const Inst& inst) const {
  if (inst.op == Op::Shuffle) return isFlat(inst.args[2]) ? std::optional(LaneValues{}) : std::nullopt;
  if (!has(inst.op, kPure)) return std::nullopt;
  if (std::ranges::all_of(inst.args, [&](Value arg) { return isFlat(arg); })) return LaneValues{};
  std::optional<LaneValues> left = find(inst.args[0]), right;
  if (inst.op == Op::Add || inst.op == Op::Sub) right = find(inst.args[1]);
  if ((inst.op == Op::Mul || inst.op == Op::Shl) && function_.isConstant(inst.args[1]))
    right.emplace().fill(function_.bitsOfConstant(inst.args[1]));
  if (!left || !right) return std::nullopt;
  evaluate(operationOf(function_, inst), {left->data(), right->data()}, left->data(), kWarpSize);
  return left;
}

}  // namespace rewarp::codegen::cpu
