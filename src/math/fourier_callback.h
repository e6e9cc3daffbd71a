#pragma once

#include <optional>
#include <string>

#include "math/fourier.h"

struct CUkern_st;

namespace rewarp::math {

/// A device function of the caller's, which reads each element of a transform's input or writes each of its output.
struct Callback {
  std::string name, code;  ///< The code is LTO-IR, alone or in a fat binary.
  Type element = Type::C32;
  bool stores = false;
  void* callerInfo = nullptr;
  size_t sharedBytes = 0;
  CUkern_st* kernel = nullptr;  ///< Set by `link`.
};

/// Makes the kernel that calls it. Only NVIDIA's NVRTC and nvJitLink of that major release can read its code, so they
/// are loaded, as NVIDIA's cuFFT loads them.
void link(Callback& callback, int cudaRelease);

void transform(Stream stream, Fourier work, const std::optional<Callback>& load, const std::optional<Callback>& store);

}  // namespace rewarp::math
