#pragma once

#include "compiler/codegen/cpu/addresses.h"

/// A reduction's blocks each end by adding to one total, and the cores would spend most of their time passing that word
/// to and fro. So within a strip, repeated additions to one address go into a *tally*, which is added once. Nothing in
/// such a kernel can tell: integers add up in any order, and no thread waits for another.
namespace rewarp::codegen::cpu {

/// At the start of the strip: fills Emitter::tallies.
void openTallies(Emitter& e);
void addToTally(const AddressedAccess& access);
/// At the end of the strip.
void settleTallies(Emitter& e);

}  // namespace rewarp::codegen::cpu
