#pragma once

#include "math/portable/epilogue.h"
#include "math/stream.h"

namespace rewarp::math {

/// What training adds to a real product: a record of the activation, or gradients.
struct Training {
  enum class Step : uint8_t { None, WriteMask, ReluGradient, GeluGradient };
  /// Whose sums make the gradient of the bias: those of the rows of the result or of a, or of the columns of b.
  enum class Summed : uint8_t { Nothing, Result, A, B };

  Step step = Step::None;
  Summed summed = Summed::Nothing;
  Mask mask;
  Matrix geluInput, biasGradient;
};

void multiplyForTraining(Stream stream, Product product, const Training& training);

}  // namespace rewarp::math
