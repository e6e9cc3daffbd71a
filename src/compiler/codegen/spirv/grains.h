#pragma once

#include <map>
#include <span>

#include "compiler/codegen/spirv/target.h"
#include "compiler/ir/term.h"

// On a driver that flushes subnormals, floats.cpp checks each operation by itself, which takes eight times as long as
// the operation. Far less needs checking if we follow the *grain* of numbers: one has grain g if it is a multiple of
// 2^g. A product's grain is the sum of its factors', a sum's is the least of its terms', and rounding never lowers it.
// A number of grain -126 is zero or normal. So in
//
//     sum = fma(a, b, sum)
//
// nothing is subnormal as long as `a` and `b` have grain -63, which they do if they are zero or at least 2^-40. The sum
// needs no check, even round a loop, and a factor needs one however many products it is in.
namespace rewarp::codegen::spirv {

inline constexpr int kGrainOfFactors = -63;

/// Emits the check. The driver must not know the value of `zero`.
ir::Term mayBeFinerThan(int grain, std::span<const ir::Value> singles, ir::Term zero);

/// Needs SSA. It knows nothing of the values that are added later.
class Grains {
 public:
  /// With `sharedIsChecked`, whatever is loaded from shared memory counts as fit to be a factor.
  Grains(const ir::Function& body, const FloatSupport& singles, bool sharedIsChecked);

  /// Whether the driver flushes in this operation, and yet is right if the operands are as `demandOn` says.
  bool isGuarded(const ir::Inst& inst) const;
  /// The grain that an operand of a guarded operation must have.
  int demandOn(const ir::Inst& inst, size_t operand) const;
  /// As long as all those demands have been met.
  int of(ir::Value value) const;
  /// A value that is enough to check, and is often the same for many: for `a + b` it is b, if a is known to be fit.
  ir::Value toCheck(ir::Value value, int grain) const;

 private:
  int besideConstant(const ir::Inst& inst) const;
  int ofResult(const ir::Inst& inst) const;

  const ir::Function& body_;
  const FloatSupport& singles_;
  const bool sharedIsChecked_;
  std::vector<int> grains_;
  std::map<ir::Value, ir::Value> unknownTerms_;
};

}  // namespace rewarp::codegen::spirv
