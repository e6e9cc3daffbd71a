#pragma once

#include <optional>
#include <set>

#include "compiler/codegen/spirv/memory.h"

/// Vulkan promises less of arithmetic than the IR does. These passes leave only instructions that mean what SPIR-V's of
/// the same name mean on the target. Their results use vars.
namespace rewarp::codegen::spirv {

/// Whether most operations that could see a subnormal single flush it, as in code built with --use_fast_math.
bool mostlyFlushes(const ir::Function& body);

/// Fuses the products and sums that allow it, or takes them apart where fusing costs more. The driver is then forbidden
/// to fuse, since it could also reorder them.
void contractProducts(ir::Function& body, const Target& target);

/// Whether it gets a quick form for ordinary operands, and a branch to a slow one for the others.
bool hasRareCases(const ir::Inst& inst);

struct Guesses {
  /// The operations with these results need no way for rare operands, but must then set the var `doubt`.
  std::set<ir::Value> results;
  ir::Var doubt = ir::kNone;
  bool usesSpareWord = false;
};

/// Where the driver's arithmetic of singles flushes, lets many operations share one check that no subnormal is near.
/// The driver must not know the value of `zero`. It may use a word of shared memory, if given the address of one. Needs
/// SSA.
Guesses guessFloats(ir::Function& body, const Target& target, const LaunchTerm& zero,
                    std::optional<uint32_t> spareWord);

/// Afterwards no float instruction has `flush` or a directed rounding, except FRound. FDiv and FSqrt are estimates, and
/// conversions to integers do not saturate.
void expandFloats(ir::Function& body, const Target& target, const Guesses& guesses);

/// Afterwards bits are counted and reversed, and high products taken, only in B32. No divisor is zero, and there is no
/// RemS or BytePermute.
void expandIntegers(ir::Function& body);

}  // namespace rewarp::codegen::spirv
