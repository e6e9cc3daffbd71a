#pragma once

#include "compiler/codegen/cpu/addresses.h"

namespace rewarp::codegen::cpu {

/// Carries out an access whose lanes cover no short span with plain ones of one row, record or element each, where that
/// beats a gather or a routine. `otherwise` serves the rest, and warps that are not whole.
Parts accessInPieces(const AddressedAccess& access, const std::function<Parts()>& otherwise);

}  // namespace rewarp::codegen::cpu
