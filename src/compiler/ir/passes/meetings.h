#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "compiler/ir/passes/barriers.h"

namespace rewarp::ir {

/// The part of the dispatch form that makes lanes wait for each other. A lane posts its operands and stops. Then the
/// whole warp looks for groups whose members have all posted, and runs their instruction.
class Meetings {
 public:
  explicit Meetings(Function& function) : function_(function), waitingFor_(function.addVar(Type::B32)) {}

  /// What a lane does in place of a collective or a barrier.
  void post(Builder& b, const Inst& inst);
  /// The results of the collective that it posted.
  std::vector<Value> collect(Builder& b, const Inst& inst);
  Value isFree(Builder& b) const { return b.emitWith(Op::Equal, b.read(waitingFor_), 0); }

  // The whole warp runs these. `alive` is true in the lanes that have not exited.
  void serveCollective(Builder& b, const Inst& inst, Value alive);
  void serveBarrier(Builder& b, Value alive, std::optional<SoftwareBarriers>& software);

 private:
  Value isWaitingFor(Builder& b, const Inst& inst);
  /// Not zero, and the same for instructions that can meet.
  uint64_t kindOf(const Inst& inst) const;
  /// One var serves an operand and then the result with the same index.
  Var slot(size_t index, Type type);
  void passSoftwareBarrier(Builder& b, Value lanes, SoftwareBarriers& software);

  Function& function_;
  Var waitingFor_;
  std::map<std::pair<size_t, Type>, Var> slots_;
};

}  // namespace rewarp::ir
