#pragma once

#include "compiler/codegen/cpu/runs.h"

/// Hints that fetch what later blocks are likely to touch. The processor's own guesses stop at each page, and follow
/// only a few streams.
namespace rewarp::codegen::cpu {

/// For an access whose shape is known.
void emitPrefetches(const Runs& runs);

}  // namespace rewarp::codegen::cpu
