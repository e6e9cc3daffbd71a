#pragma once

#include <optional>
#include <span>

#include "compiler/codegen/gpu/target.h"
#include "compiler/codegen/llvm/builder.h"
#include "compiler/ir/ir.h"

namespace rewarp::codegen::amd {

/// The kPure operations for which AMD has something better than the portable form.
std::optional<llvm::Value> emitArithmetic(llvm::Builder& builder, const gpu::Target& target, const ir::Inst& inst,
                                          std::span<const llvm::Value> args);

/// FAdd, FMul or Fma on floats, with directed rounding.
llvm::Value emitDirected(llvm::Builder& builder, const gpu::Target& target, const ir::Inst& inst,
                         const std::vector<llvm::Value>& floats);

}  // namespace rewarp::codegen::amd
