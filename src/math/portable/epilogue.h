#pragma once

#include "math/portable/matrix.h"

namespace rewarp::math {

/// A batch of matrices of bits. Row i is bit i % 8 of a column's byte i / 8. Strides count bytes.
struct Mask {
  uint8_t* data = nullptr;
  int64_t columnStride = 0, batchStride = 0;

  REWARP_INLINE uint8_t& byteOf(int64_t batch, int64_t i, int64_t j) const {
    return data[batch * batchStride + j * columnStride + i / 8];
  }
};

/// A step of an epilogue that follows its product, over m by n `values`.
struct EpilogueStep {
  enum class Kind : uint8_t {
    WriteMask,     ///< Sets the bits of `mask` where a value is not negative.
    ReluGradient,  ///< Keeps the values where `mask` is set, in `values` and in `result`.
    GeluGradient,  ///< Multiplies them by GELU's slope at `input`, likewise.
    SumRows,       ///< Gives the column `result`.
  };

  Kind kind = Kind::WriteMask;
  int64_t m = 0, n = 0, batches = 1;
  Matrix values, input, result;
  Mask mask;

  /// The threads along each dimension.
  REWARP_INLINE int64_t down() const { return kind == Kind::WriteMask ? piecesOf(m, 8) : m; }
  REWARP_INLINE int64_t across() const { return kind == Kind::SumRows ? 1 : n; }
};

}  // namespace rewarp::math
