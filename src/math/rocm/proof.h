#pragma once

#include "math/rocm/installation.h"

namespace rewarp::math::rocm {

/// Whether the library has got one tiny computation right on this kind of GPU. Some are built for fewer GPUs than their
/// files suggest, and rocSOLVER then reports success for work that never ran. The first call computes, on a stream of
/// its own. A success is kept in the kernel cache, for as long as the library's file and HIP's stay the same.
bool isProven(Part part, const Library& library, const device::Loan& loan);

}  // namespace rewarp::math::rocm
