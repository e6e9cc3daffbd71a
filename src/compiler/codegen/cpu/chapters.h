#pragma once

#include <span>

#include "compiler/codegen/cpu/emitter.h"

namespace rewarp::codegen::cpu {

/// For pure instructions, accesses, and collectives that have no site.
void emitStraight(Emitter& e, std::span<const ir::Inst> insts);

/// Writes a chapter (see Plan) as a function of its own, and calls it.
void emitChapter(Emitter& e, std::span<const ir::Inst> insts);

}  // namespace rewarp::codegen::cpu
