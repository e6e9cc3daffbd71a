#pragma once

#include <optional>

#include "compiler/ir/ir.h"

/// In a loop that adds to one sum, each step waits for the one before, and the processor has nothing else to do. Such a
/// kernel is rewritten for a smaller block, each of whose warps does the work of several, instruction by instruction.
///
///     for (k = 0; k < n; ++k)                 for (k = 0; k < n; ++k) {
///       sum += a[y][k] * b[k][x];               factor = b[k][x];
///                                               sum0 += a[y][k] * factor;
///                                               sum1 += a[y + 8][k] * factor;
///                                             }
///
/// The block is cut along its outermost axis, and each part is a *copy*. A value is a copy's *own* if it depends on the
/// index along that axis. Any other, such as `factor`, is computed once for all. Where copies may branch differently,
/// they run *apart*, one after the other, until their ways meet again.
namespace rewarp::codegen::cpu {

struct Interleaving {
  unsigned copies = 1;
  ir::BlockId loop = ir::kNone;  ///< The header of the loop that it is for. Without one, all of the kernel counts.
};

struct Interleaved {
  ir::Function function;  ///< Structured.
  ir::Dim3 block;
  unsigned copies;
};

/// Makes fewer copies if the block or the kernel's length allow no more. Nothing if the copies would run the loop or a
/// barrier apart.
std::optional<Interleaved> interleaveWarps(const ir::Function& function, ir::Dim3 block, Interleaving wanted);

}  // namespace rewarp::codegen::cpu
