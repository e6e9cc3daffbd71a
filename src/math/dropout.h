#pragma once

#include "math/neural.h"

namespace rewarp::math {

/// Dropout, alone or between recurrent layers. A mask has a byte for each element, in the order of their indices: 1 to
/// keep it and 0 to drop it.
struct Dropout {
  float probability = 0;
  void* state = nullptr;  ///< Eight bytes of device memory that count the masks drawn, so that a graph draws anew.

  static constexpr size_t kStateBytes = sizeof(uint64_t);

  void seed(Stream stream, uint64_t seed) const;
  /// Draws a new mask, and applies it.
  void forward(Stream stream, const Tensor& from, const Tensor& to, void* mask) const;
  /// Copies the elements that the mask keeps, scaled up so that their expected sum stays the same.
  void applyMask(Stream stream, const Tensor& from, const Tensor& to, const void* mask) const;
};

}  // namespace rewarp::math
