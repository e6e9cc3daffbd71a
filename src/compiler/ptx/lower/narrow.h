#pragma once

#include "compiler/ptx/lower/emitter.h"

/// The addresses of 32-bit PTX. A global or constant one is an offset from kNarrowBaseVariable. A generic one is the
/// same, except in two windows at the top of the range, which stand for shared and local memory.
namespace rewarp::ptx {

/// Whether the operand is a 32-bit register, in a module that may use those as addresses.
bool isNarrowAddress(Emitter& e, const Operand& operand);

/// `space` is Global or Generic.
Value widenAddress(Emitter& e, Value narrow, ir::Space space);
Value narrowGlobalAddress(Emitter& e, Value wide);

void convertNarrowAddress(Emitter& e);

}  // namespace rewarp::ptx
