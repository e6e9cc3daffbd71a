#pragma once

#include "math/portable/element.h"

// The arguments of the kernels for Fourier transforms. Between the first step and the last, the data are packed
// complex numbers, and every transform is forward: an inverse one conjugates on the way in and on the way out.
namespace rewarp::math {

/// The caller's side of a batch of transforms. Strides count its own elements.
struct Signal {
  void* data = nullptr;
  Type type = Type::C32;
  int64_t strides[3] = {}, batchStride = 0;
  bool halved = false;  ///< Holds only the first n / 2 + 1 of the last dimension, as the spectrum of a real signal.
};

struct Exchange {
  Signal signal;
  void* packed;
  uint32_t count;
  Divider sizes[3];
  bool conjugated, outward;
};

/// A step along the middle dimension of an array that is outer by length by inner.
struct Sweep {
  /// All but the first are the steps of Bluestein's algorithm, which makes a convolution of a transform.
  enum class Kind : uint8_t { Butterflies, Spread, MakeFilter, ApplyFilter, Collect };

  Kind kind;
  const void* from;
  void* to;
  uint32_t count;  ///< Of threads.
  Divider inner, along;
  uint32_t length, paddedLength = 0;
  uint32_t radix = 0;
  Divider done;  ///< The product of the earlier radices.
};

}  // namespace rewarp::math
