#pragma once

#include <span>

#include "compiler/codegen/cpu/emitter.h"

/// Before each access, a warp tests that it is whole, that its addresses have their shape and that no index has
/// wrapped. The tests nearly always hold, but the other way out of each costs registers, and hides that the next test
/// is the same. So straight code with several such accesses is there twice. The *hopeful* version has no other ways: at
/// the first test that fails it gives up, and the ordinary version starts from the beginning. Nothing was stored by
/// then.
namespace rewarp::codegen::cpu {

/// How many instructions from the start should have a hopeful version. Mostly none.
size_t countHopeful(const Emitter& e, std::span<const ir::Inst> insts);

void emitHopefully(Emitter& e, std::span<const ir::Inst> insts);

}  // namespace rewarp::codegen::cpu
