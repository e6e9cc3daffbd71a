#pragma once

#include "compiler/codegen/cpu/emitter.h"

/// Transposes between 16-byte pieces of memory and one vector for each field of the lanes' records, in the steps that
/// x86 has. A record is two or four words, so a piece holds two records or one. Eight lanes are the least.
///
/// For `float2`, the pieces [x0 y0 x1 y1] [x2 y2 x3 y3] ... become the fields [x0 x1 x2 x3 ...] and [y0 y1 y2 y3 ...].
namespace rewarp::codegen::cpu {

inline constexpr unsigned kPieceBytes = 16;

/// Whether each four lanes have records of one or two words side by side.
bool hasDenseQuads(const ir::Shape& shape, uint64_t bytes);

Parts fieldsFromPieces(Emitter& e, const Parts& pieces, unsigned fields);
Parts piecesFromFields(Emitter& e, const Parts& fields);

}  // namespace rewarp::codegen::cpu
