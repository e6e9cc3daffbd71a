// The descriptors of cuBLASLt that live in the caller's own variables. hipBLASLt can only allocate them, so each
// variable owns one, and its address stands for that one's handle.
// Needs: base
// Replaces: cublasLt{MatmulDesc,MatmulPreference,MatrixLayout,MatrixTransformDesc}{Opaque_t,Init}
#if __has_include(<hipblaslt/hipblaslt.h>) && !defined(__HIPCC_RTC__)
#ifndef HIPBLAS_V2
#define HIPBLAS_V2
#endif
#include <hipblaslt/hipblaslt.h>

#include <memory>

namespace rewarp {

template <class Handle, auto Destroy>
struct Descriptor {
  struct Address {
    Descriptor& descriptor;
    operator Handle() const { return static_cast<Handle>(descriptor.owned.get()); }
  };
  Address operator&() { return {*this}; }

  hipblasStatus_t adopt(hipblasStatus_t status, const Handle& made) {
    if (status == HIPBLAS_STATUS_SUCCESS) owned.reset(made, Destroy);
    return status;
  }

  std::shared_ptr<void> owned;
};

}  // namespace rewarp

#define REWARP_DESCRIPTOR(name)                                                                              \
  typedef rewarp::Descriptor<hipblasLt##name##_t, hipblasLt##name##Destroy> rewarp_cublasLt##name##Opaque_t; \
  template <class... Arguments>                                                                              \
  hipblasStatus_t rewarp_cublasLt##name##Init(rewarp_cublasLt##name##Opaque_t::Address place,                \
                                              Arguments... arguments) {                                      \
    hipblasLt##name##_t made = nullptr;                                                                      \
    return place.descriptor.adopt(hipblasLt##name##Create(&made, arguments...), made);                       \
  }
REWARP_DESCRIPTOR(MatmulDesc)
REWARP_DESCRIPTOR(MatmulPreference)
REWARP_DESCRIPTOR(MatrixLayout)
REWARP_DESCRIPTOR(MatrixTransformDesc)
#undef REWARP_DESCRIPTOR
#endif
