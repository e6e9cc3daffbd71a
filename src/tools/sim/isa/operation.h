#pragma once

#include <memory>

#include "tools/sim/isa/dpp.h"
#include "tools/sim/isa/vector_op.h"

namespace rewarp::sim {

/// A vector operation with its operands and modifiers. Dual and packed instructions hold two, and compute both before
/// they write either.
struct Operation {
  /// What becomes of the bits of the destination around a narrow result.
  enum class Rest : uint8_t { Kept, Zeroed, SignExtended };

  struct Outcome {
    Results values;
    uint64_t lanes;  ///< Those to be written.
  };

  const VectorOp* op = nullptr;
  std::array<Operand, kMaxSources> sources;
  Operand result;
  Operand flag;
  std::shared_ptr<const Dpp> dpp;
  Rest rest = Rest::Kept;
  bool writesExec = false;
  bool isScalar = false;  ///< gfx12 computes floats in scalar registers too.
  bool clamps = false;
  float factor = 1;

  void compute(Wave& wave, Outcome& outcome) const;
  void write(Wave& wave, const Outcome& outcome) const;
};

}  // namespace rewarp::sim
