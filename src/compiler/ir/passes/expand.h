#pragma once

#include <functional>
#include <optional>

#include "compiler/ir/builder.h"
#include "compiler/ir/immediates.h"

/// Expansions of single instructions into simpler ones, for targets that lack them. Those that need a loop or a branch
/// use vars, so their result is no longer in SSA form. `expandMissing` in capabilities.h chooses among them.
namespace rewarp::ir {

/// The values that stand for an instruction's results, or nothing to keep the instruction.
using Expansion = std::optional<std::vector<Value>>;

/// Offers every instruction to `rule`, with a builder at its place. The rule may add blocks, and may emit code before
/// an instruction that it keeps. What it emits is not offered again.
void expand(Function& function, const std::function<Expansion(Builder&, const Inst&)>& rule);

/// Runs what `body` emits only where `condition` holds.
void emitIf(Builder& b, Value condition, const std::function<void()>& body);
/// Runs what `body` emits once, and again while the value that it returns is true.
void emitLoop(Builder& b, const std::function<Value()>& body);

/// FDiv, FSqrt and the conversions with directed rounding, exactly, by rounding to nearest and stepping.
Expansion expandDirectedRounding(Builder& b, const Inst& inst);
Expansion expandTanh(Builder& b, const Inst& inst);
/// A float Atomic as a loop around CompareExchange.
Expansion expandFloatAtomic(Builder& b, const Inst& inst);

// These use shuffles and ballots, and take it that the members of the mask run together.
Expansion expandMatch(Builder& b, const Inst& inst);
Expansion expandReduce(Builder& b, const Inst& inst);

/// A lane's two rows of A and two columns of B, where it has them without shuffles. Each counts through the four words
/// of a line, then the two lines, then the panels.
struct WholeFactors {
  std::vector<Value> rows, columns;
};

// Each of these must be given an instruction of its own kind.
Expansion expandPair(Builder& b, const Inst& inst);
Expansion expandMma(Builder& b, const Inst& inst, bool hasHalfDots, const WholeFactors& known = {});
/// Pads K with zeros, and widens sums of halves.
Expansion expandToPlainMma(Builder& b, const Inst& inst);
Expansion expandDoubleProduct(Builder& b, const Inst& inst);
Expansion expandLoadMatrix(Builder& b, const Inst& inst);
Expansion expandStoreMatrix(Builder& b, const Inst& inst);
Expansion expandTransposeMatrix(Builder& b, const Inst& inst);

// Between a word and the two B16 in it.
Value halfOf(Builder& b, Value pair, unsigned index);
Value pairOf(Builder& b, Value low, Value high);
Value singleFromPair(Builder& b, Value pair, PairFormat format, unsigned index);
Value nearestBfloat(Builder& b, Value single);

/// The highest lane of a mask that is not empty.
Value highestLane(Builder& b, Value mask);

}  // namespace rewarp::ir
