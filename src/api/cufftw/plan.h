#pragma once

#include <vector>

#include "api/maths.h"

namespace rewarp::api {

/// A size, with its strides in the input and in the output. Each counts its own side's elements.
struct Dimension {
  int64_t size = 1, inStride = 0, outStride = 0;
};

using Dimensions = std::vector<Dimension>;

/// A transform in the most general form that FFTW has. On the complex side of a real transform, the last dimension has
/// only size / 2 + 1 elements.
struct Problem {
  Type inType, outType;
  Dimensions transformed, repeated;
  void *input = nullptr, *output = nullptr;
  bool inverse = false;
};

class FftwPlan : public Object {
 public:
  static constexpr const char* kNoun = "plan";

  explicit FftwPlan(Problem problem);

  const Problem& problem() const { return problem_; }

  /// Transforms arrays in any memory, and waits for the result.
  void execute(void* input, void* output) const;

 private:
  Problem problem_;
};

}  // namespace rewarp::api
