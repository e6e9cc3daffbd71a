#pragma once

#include "tools/sim/isa/syntax.h"

// Each returns an empty action, having consumed nothing, if the instruction is not of its family.
namespace rewarp::sim {

Action decodeWait(Syntax& syntax);
Action decodeControl(Syntax& syntax);
Action decodeScalar(Syntax& syntax);
Action decodeLds(Syntax& syntax);
Action decodeMemory(Syntax& syntax);
Action decodeLanes(Syntax& syntax);
Action decodeMatrix(Syntax& syntax);
Action decodeVector(Syntax& syntax);

/// A move that adds `offset` to the numbers of the registers that `indexing` names.
void moveIndexed(Wave& wave, Operand result, Operand source, uint8_t indexing, uint32_t offset);

}  // namespace rewarp::sim
