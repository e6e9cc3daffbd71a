#pragma once

#include <optional>
#include <span>

#include "compiler/codegen/llvm/builder.h"
#include "compiler/ir/ir.h"

namespace rewarp::codegen {

constexpr llvm::Type integerType(ir::Type type) { return llvm::Type::integer(ir::bitsOf(type)); }

/// Emits a kPure operation in LLVM that any target takes and that never yields poison. Operands and result are
/// integers: all scalars, or all vectors of one length. `result` is the type of one lane of the result. Gives nothing,
/// and emits nothing, where there is no such form: for directed rounding and for the approximations other than
/// reciprocals and roots.
std::optional<llvm::Value> emitArithmetic(llvm::Builder& builder, const ir::Inst& inst,
                                          std::span<const llvm::Value> args, ir::Type result);

/// The bits of a float, with a subnormal turned into the zero of its sign.
llvm::Value flushSubnormal(llvm::Builder& builder, const llvm::Value& bits);

}  // namespace rewarp::codegen
