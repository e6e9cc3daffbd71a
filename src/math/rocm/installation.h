#pragma once

#include <cstdint>

#include "driver/device/loan.h"
#include "support/library.h"

namespace rewarp::math::rocm {

enum class Part : uint8_t { Blas, BlasLt, Dnn, Fft, Solver, Sparse };

/// The library that goes with the loan's HIP and has code for its GPU, or null. The first call loads it.
const Library* libraryFor(Part part, const device::Loan& loan);

}  // namespace rewarp::math::rocm
