#pragma once

#include "compiler/codegen/cpu/emitter.h"

namespace rewarp::codegen::cpu {

/// Arithmetic for which AVX-512 has instructions of its own, on scalars or on vectors. No value for any other.
/// The interpreter's quick operations take the same steps for the approximations, and so give the same bits.
llvm::Value applyWithAvx512(Emitter& e, const ir::Inst& inst, const Parts& args);

}  // namespace rewarp::codegen::cpu
