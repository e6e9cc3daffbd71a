#pragma once

#include <cstddef>
#include <cstdint>

#include "math/portable/element.h"
#include "math/rocm/types.h"

namespace rewarp::math::rocm {

/// The name of one of ROCm's functions, with its type.
template <class Signature>
struct Function {
  using Pointer = Signature*;
  const char *head, *letter = "", *tail = "";

  /// The member of a family for F32, F64, C32 or C64.
  Function operator[](Type type) const {
    static constexpr const char* kLetters[] = {"s", "d", "c", "z"};
    return {head, kLetters[static_cast<int>(type)], tail};
  }
};

#define ROCM_FUNCTION(result, name, ...) inline constexpr Function<result(__VA_ARGS__)> name{#name};
#define ROCM_TYPED(result, head, tail, ...) inline constexpr Function<result(__VA_ARGS__)> head##tail{#head, "", #tail};
#define ROCM_REAL ROCM_TYPED
#define ROCM_COMPLEX ROCM_TYPED
#include "math/rocm/interface.def"

}  // namespace rewarp::math::rocm
