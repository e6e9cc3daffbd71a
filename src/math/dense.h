#pragma once

#include "math/portable/matrix.h"
#include "math/stream.h"

// Dense linear algebra. Sizes and layouts have been checked by the caller.
namespace rewarp::math {

/// The result may be `c`, but must not overlap `a` or `b`.
void multiply(Stream stream, Product product);
/// The same, but first copies an operand that the result overlaps.
void multiplyOverlapping(Stream stream, Product product);
void substitute(Stream stream, const Substitution& work);
void combine(Stream stream, const Combination& work);

/// With `toHost`, the result's address is the host's, and the call waits.
void reduce(Stream stream, Reduction work, bool toHost);

/// Whether a product is better computed by slices than by tiles, and how.
bool isSkinny(int64_t m, int64_t n);
Slicing slicingFor(int64_t results, int64_t depth, bool depthIsContiguous);

// The provider over the host's BLAS, in dense_host.cpp. Each returns false, having done nothing, if it declines.
bool multiplyOnHost(Stream stream, const Product& product);
bool substituteOnHost(Stream stream, const Substitution& work);

}  // namespace rewarp::math
