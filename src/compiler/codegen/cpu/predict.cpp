#include "compiler/codegen/cpu/predict.h"

#include <optional>

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

bool isFlat(const Shape& shape) { return shape.flatGroups() <= Shape::kMaxGroups; }

Shape predictPure(const Function& function, const Inst& inst, const std::vector<Shape>& shapes) {
  std::array<const Shape*, 3> operands{};
  for (size_t i = 0; i < inst.args.size(); ++i) operands[i] = &shapes[inst.args[i]];
  if (inst.op == Op::Select || (inst.op >= Op::MinS && inst.op <= Op::MaxU)) {
    const Shape& a = *operands[inst.args.size() - 2];
    const Shape& b = *operands[inst.args.size() - 1];
    if (isFlat(a) != isFlat(b)) return isFlat(a) ? b : a;
    if (!isFlat(a)) return merge(a, b);
  }
  return shapeOfPure(function, inst, operands).shape;
}

}  // namespace

std::vector<Shape> predictShapes(const Function& function, const WarpAnalysis& warp) {
  std::vector<Shape> shapes(function.values.size());
  std::vector<bool> seen(function.values.size());
  const auto note = [&](Value value, const Shape& shape) {
    shapes[value] = shape;
    shapes[value].wrapFactor = 0;
    seen[value] = true;
  };
  for (Value value = 0; value < shapes.size(); ++value) {
    if (!warp.shape(value).isVarying()) note(value, warp.shape(value));
  }
  // The second round sees what comes round the loops.
  for (int round = 0; round < 2; ++round) {
    for (const Block& block : function.blocks) {
      for (const Inst& inst : block.insts) {
        if (inst.results.empty() || !warp.shape(inst.results[0]).isVarying()) continue;
        std::optional<Shape> shape;
        if (has(inst.op, kPure)) shape = predictPure(function, inst, shapes);
        for (size_t i = 0; inst.op == Op::Phi && i < inst.args.size(); ++i) {
          if (seen[inst.args[i]]) shape = shape ? merge(*shape, shapes[inst.args[i]]) : shapes[inst.args[i]];
        }
        for (Value result : inst.results) note(result, shape.value_or(Shape::varying()));
      }
    }
  }
  return shapes;
}

}  // namespace rewarp::codegen::cpu
