#pragma once

#include "math/portable/fourier.h"
#include "math/stream.h"

namespace rewarp::math {

/// A batch of unscaled discrete Fourier transforms. Dimensions that are not needed come first, with a size of 1.
struct Fourier {
  int64_t sizes[3] = {1, 1, 1}, batches = 1;
  Signal input, output;
  bool inverse = false;
};

/// Throws NotSupported if one transform is too large.
void checkSize(const Fourier& work);

/// False unless the device is the CPU and its library takes the case.
bool transformOnHost(Stream stream, const Fourier& work);

/// The input is left as it is, unless it is the output too.
void transform(Stream stream, const Fourier& work);

}  // namespace rewarp::math
