#pragma once

#include <cublasLt.h>

#include "api/cublas/status.h"

// Descriptors may live in the caller's own memory, so each is plain data that fits the smallest room that any version
// gives it, and starts with a tag.
namespace rewarp::api {

struct Layout {
  static constexpr uint32_t kTag = 0x52574c31;
  uint32_t tag = kTag;
  cudaDataType type;
  uint64_t rows, columns;
  int64_t leading, batchStride = 0, planeOffset = 0;
  int32_t order = CUBLASLT_ORDER_COL, batches = 1, batchMode = CUBLASLT_BATCH_MODE_STRIDED;
};

struct Matmul {
  static constexpr uint32_t kTag = 0x52574c32;
  static constexpr int32_t kUnset = -1;
  uint32_t tag = kTag;
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t biasType = kUnset, auxiliaryType = kUnset;
  int32_t pointerMode = 0, opA = 0, opB = 0, opC = 0, fillMode = CUBLAS_FILL_MODE_FULL, processorTarget = 0;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr, *auxiliary = nullptr;
  int64_t biasBatchStride = 0, auxiliaryLeading = 0, auxiliaryBatchStride = 0, alphaBatchStride = 0;
  int8_t fastAccumulation = 0;
};

struct Transform {
  static constexpr uint32_t kTag = 0x52574c33;
  uint32_t tag = kTag;
  cudaDataType scale;
  int32_t pointerMode = 0, opA = 0, opB = 0;
};

/// There is one algorithm, which needs no workspace and no alignment, so preferences change nothing.
struct Preference {
  static constexpr uint32_t kTag = 0x52574c34;
  uint32_t tag = kTag, searchMode = 0;
  uint64_t workspace = 0, implementations = UINT64_MAX;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK, alignments[4] = {256, 256, 256, 256};
  float waves = 0;
  uint32_t retired = 0;  ///< Takes the masks that only CUDA 11 has.
};

static_assert(sizeof(Layout) <= 64 && sizeof(Matmul) <= 184 && sizeof(Transform) <= 64 && sizeof(Preference) <= 64);

template <class T>
  requires requires { T::kTag; }
struct Resolver<T> {
  static T* resolve(uint64_t address) {
    T* descriptor = reinterpret_cast<T*>(address);
    require(descriptor != nullptr && descriptor->tag == T::kTag, "an initialised descriptor");
    return descriptor;
  }
};

/// A cuBLAS handle, which another library issued, is valid here too. A handle holds nothing that we need.
inline void requireHandle(const void* handle) {
  if (handle == nullptr) fail(Status::InvalidHandle, "the handle is null");
}

cublasLtMatmulAlgo_t algorithmFor(cublasComputeType_t compute, cudaDataType input);

/// Checks the caller's buffer, and copies an attribute's value to it.
void getAttribute(std::span<const std::byte> value, void* buffer, size_t size, size_t* written);

}  // namespace rewarp::api
