#include "compiler/ir/ir.h"

#include "support/bits.h"

namespace rewarp::ir {

const OpInfo& infoOf(Op op) {
  static constexpr OpInfo kTable[] = {
#define IR_OP(name, signature, traits) {#name, signature, traits},
#include "compiler/ir/ops.def"
#undef IR_OP
  };
  return kTable[static_cast<size_t>(op)];
}

Value Function::addValue(Type type) {
  values.push_back({type});
  return static_cast<Value>(values.size() - 1);
}

Value Function::addConstant(Type type, uint64_t bits) {
  values.push_back({type, true, bits & lowBits(bitsOf(type))});
  return static_cast<Value>(values.size() - 1);
}

Var Function::addVar(Type type) {
  vars.push_back(type);
  return static_cast<Var>(vars.size() - 1);
}

BlockId Function::addBlock() {
  blocks.emplace_back();
  return static_cast<BlockId>(blocks.size() - 1);
}

}  // namespace rewarp::ir
