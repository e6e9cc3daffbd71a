// Compiles only if src/math/rocm/interface.def agrees with ROCm's headers.

#include <hipblaslt/hipblaslt.h>
#include <miopen/miopen.h>
#include <rocblas/rocblas.h>
#include <rocfft/rocfft.h>
#include <rocsolver/rocsolver.h>
#include <rocsparse/rocsparse.h>

#include <type_traits>

#include "math/rocm/interface.h"

namespace ours = rewarp::math::rocm;

/// ROCm's type for one of ours.
template <class T>
struct Theirs : std::type_identity<T> {};
template <class T>
using Their = typename Theirs<T>::type;
template <class T>
struct Theirs<T*> : std::type_identity<Their<T>*> {};
template <class T>
struct Theirs<const T> : std::type_identity<const Their<T>> {};

template <class Our, class Real>
constexpr bool kPasses = std::is_same_v<Our, const void*> ? std::is_pointer_v<Real>
                         : std::is_pointer_v<Real>        ? std::is_convertible_v<Their<Our>, Real>
                                                          : std::is_same_v<Their<Our>, Real>;

template <class Result, class... Our, class RealResult, class... Real>
constexpr bool agree(ours::Function<Result(Our...)>, RealResult (*)(Real...)) {
  return kPasses<Result, RealResult> && (kPasses<Our, Real> && ...);
}

#define ROCM_HANDLE(name) \
  template <>             \
  struct Theirs<ours::name> : std::type_identity<name> {};
#define ROCM_ENUM(name) \
  ROCM_HANDLE(name)     \
  static_assert(sizeof(ours::name) == sizeof(name) && alignof(ours::name) == alignof(name));
#define ROCM_VALUE(type, name, value) static_assert(name == (value) && std::is_same_v<decltype(name), type>);
#define ROCM_STRUCT(name, fields) ROCM_ENUM(name)
#define ROCM_FIELD(type, name)                                       \
  static_assert(offsetof(ours::type, name) == offsetof(type, name)); \
  static_assert(kPasses<decltype(ours::type::name), decltype(type::name)>);
#define ROCM_FUNCTION(result, name, ...) static_assert(agree(ours::name, name));
#define BOTH(head, first, second, tail) \
  static_assert(agree(ours::head##tail, head##first##tail) && agree(ours::head##tail, head##second##tail));
#define ROCM_REAL(result, head, tail, ...) BOTH(head, s, d, tail)
#define ROCM_COMPLEX(result, head, tail, ...) BOTH(head, c, z, tail)
#define ROCM_TYPED(result, head, tail, ...) BOTH(head, s, d, tail) BOTH(head, c, z, tail)
#include "math/rocm/interface.def"
