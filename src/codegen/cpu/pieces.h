#pragma once

#include "codegen/cpu/addresses.h"

namespace rewarp::codegen::cpu {

/// Carries out a load whose lanes cover no short span with plain loads of one row, record or element each, where that
/// beats the processor's gathers. `otherwise` serves the rest, and warps that are not whole.
Parts loadInPieces(const AddressedAccess& access, const std::function<Parts()>& otherwise);

}  // namespace rewarp::codegen::cpu
