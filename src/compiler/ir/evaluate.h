#pragma once

#include <array>
#include <cstdint>

#include "compiler/ir/ir.h"

/// The reference semantics of the IR. Values travel zero-extended in 64 bits.
namespace rewarp::ir {

/// A pure instruction without its values.
struct Operation : Attributes {
  Op op = Op::Add;
  Type operand = Type::B32;  ///< Of the last operand.
  Type result = Type::B32;
};

Operation operationOf(const Function& function, const Inst& inst);

/// Computes `count` lanes. `result` may be one of the operands. Float operations need the thread's floating-point
/// environment to be the default one.
void evaluate(const Operation& operation, const std::array<const uint64_t*, 3>& operands, uint64_t* result,
              unsigned count);

uint64_t evaluate(const Operation& operation, uint64_t a, uint64_t b = 0, uint64_t c = 0);

/// What an Atomic stores, and one step of a Reduce.
uint64_t combine(Combine how, Type type, uint64_t old, uint64_t operand, bool flush = false);

}  // namespace rewarp::ir
