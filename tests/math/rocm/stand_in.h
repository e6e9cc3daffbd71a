#pragma once

// A stand-in for ROCm's libraries that computes on the host. It reads its arguments as ROCm's manuals say, and ends the
// process at one that they forbid. With ROCM_STAND_IN=refuse it declines all work, and with ROCM_STAND_IN=idle it
// reports success but changes nothing, as a library does that has no code for the GPU.

#include <cstddef>
#include <functional>

#include "math/portable/element.h"
#include "math/rocm/types.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

#define ROCM_FUNCTION(result, name, ...) EXPORT result name(__VA_ARGS__);
#define ROCM_REAL(result, head, tail, ...) EXPORT result head##s##tail(__VA_ARGS__), head##d##tail(__VA_ARGS__);
#define ROCM_COMPLEX(result, head, tail, ...) EXPORT result head##c##tail(__VA_ARGS__), head##z##tail(__VA_ARGS__);
#define ROCM_TYPED(...) ROCM_REAL(__VA_ARGS__) ROCM_COMPLEX(__VA_ARGS__)
#include "math/rocm/interface.def"

// Each defines the members of a family. In the body, `type` is the member's.
#define MEMBER(result, head, letter, tail, which, parameters, ...) \
  result head##letter##tail parameters {                           \
    const Type type = Type::which;                                 \
    __VA_ARGS__                                                    \
  }
#define REAL(result, head, tail, ...) \
  MEMBER(result, head, s, tail, F32, __VA_ARGS__) MEMBER(result, head, d, tail, F64, __VA_ARGS__)
#define COMPLEX(result, head, tail, ...) \
  MEMBER(result, head, c, tail, C32, __VA_ARGS__) MEMBER(result, head, z, tail, C64, __VA_ARGS__)
#define TYPED(...) REAL(__VA_ARGS__) COMPLEX(__VA_ARGS__)

#define REQUIRE(...) require(__VA_ARGS__, #__VA_ARGS__)

using rewarp::math::Type;
using Number = rewarp::math::Complex<double>;

void require(bool condition, const char* source);

/// Notes that the function was asked to work, and tells whether it does.
bool accepts(const char* function);

/// Does work after all that the stream holds, and stores what it has changed.
class Turn {
 public:
  explicit Turn(hipStream_t stream);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
};

/// The host's copy of the GPU's memory, during a Turn.
void* reach(const void* address);

/// Fails unless the memory is the GPU's, or else unless it is the host's.
void requirePlace(const void* address, bool onDevice);

/// What the handles of rocBLAS, rocSPARSE and MIOpen hold.
struct Context {
  hipStream_t stream = nullptr;
  bool factorsOnDevice = false;

  Number factor(const void* address, Type type) const;
};

/// A matrix in the GPU's memory. Its elements can be used during a Turn.
struct View {
  const void* data;
  Type type;
  int64_t rowStride, columnStride;
  bool conjugated = false;

  /// A column-major matrix after the operation 111, 112 or 113, which makes it `rows` by `columns`.
  static View of(const void* data, Type type, int64_t leading, int64_t rows, int64_t columns, int operation = 111);

  Number operator()(int64_t i, int64_t j = 0) const;
  void set(int64_t i, int64_t j, Number value) const;
};

/// Calls `store` with each element of alpha a b + beta c.
void gemm(int64_t m, int64_t n, int64_t k, Number alpha, const std::function<Number(int64_t, int64_t)>& a, View b,
          Number beta, View c, const std::function<void(int64_t, int64_t, Number)>& store);

template <class Result, class Object, class... Fields>
Result create(Object** out, Fields... fields) {
  *out = new Object{fields...};
  return {};
}

template <class Result, class Object>
Result destroy(Object* object) {
  delete object;
  return {};
}
