// There is one algorithm, number 0, which does everything. Its options can only be at their defaults.

#include <atomic>
#include <cstring>

#include "api/cublaslt/descriptors.h"

namespace rewarp::api {
namespace {

/// The word of an algorithm that holds its numerical flags.
constexpr int kFlagsWord = 1;

std::atomic<size_t> heuristicsCapacity = 8192;

uint64_t inputFlag(Type type) {
  switch (realOf(type)) {
    case Type::F16: return CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16F;
    case Type::BF16: return CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16BF;
    case Type::F64: return CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_64F;
    case Type::I8: return CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_8I;
    default: return CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_32F;
  }
}

size_t bytesOfOption(int attribute) {
  require(attribute >= 0 && attribute <= CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, "a known attribute");
  return attribute >= CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? 2 : 4;
}

uint32_t defaultOfOption(int attribute) { return attribute == CUBLASLT_ALGO_CONFIG_SPLITK_NUM ? 1 : 0; }

uint64_t capabilityOf(const cublasLtMatmulAlgo_t& algorithm, int attribute) {
  switch (attribute) {
    case CUBLASLT_ALGO_CAP_STRIDED_BATCH_SUPPORT:
    case CUBLASLT_ALGO_CAP_POINTER_ARRAY_BATCH_SUPPORT:
    case CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT: return 1;
    case CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES: return 1;
    case CUBLASLT_ALGO_CAP_POINTER_MODE_MASK: return 2 * CUBLASLT_POINTER_MODE_MASK_ALPHA_DEVICE_VECTOR_BETA_HOST - 1;
    case CUBLASLT_ALGO_CAP_EPILOGUE_MASK: return 2 * CUBLASLT_EPILOGUE_BGRADB - 1;
    case CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS: return algorithm.data[kFlagsWord];
    default:
      require(attribute >= 0 && attribute <= CUBLASLT_ALGO_CAP_FLOATING_POINT_EMULATION_SUPPORT, "a known attribute");
      return 0;
  }
}

}  // namespace

cublasLtMatmulAlgo_t algorithmFor(cublasComputeType_t compute, cudaDataType input) {
  const Type sum = realOf(blas::scaleTypeOf(compute, typeOf(input)));
  cublasLtMatmulAlgo_t algorithm{};
  algorithm.data[kFlagsWord] = CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA | inputFlag(typeOf(input)) |
                               (sum == Type::F64   ? CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_64F
                                : sum == Type::I32 ? CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32I
                                                   : CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32F);
  return algorithm;
}

void cublasLtMatmulAlgoGetIds(const void* handle, cublasComputeType_t, cudaDataType /*scale*/, cudaDataType a,
                              cudaDataType b, cudaDataType c, cudaDataType d, int requested, int& first, int& count) {
  requireHandle(handle);
  require(requested > 0, "room for an algorithm");
  for (const cudaDataType type : {a, b, c, d}) typeOf(type);
  first = 0;
  count = 1;
}

void cublasLtMatmulAlgoInit(const void* handle, cublasComputeType_t compute, cudaDataType /*scale*/, cudaDataType a,
                            cudaDataType /*b*/, cudaDataType /*c*/, cudaDataType /*d*/, int id,
                            cublasLtMatmulAlgo_t& algorithm) {
  requireHandle(handle);
  require(id == 0, "an algorithm that cublasLtMatmulAlgoGetIds gave");
  algorithm = algorithmFor(compute, a);
}

void cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t& algorithm, int attribute, void* buffer, size_t size,
                                       size_t* written) {
  // The lists of tiles and of stages are empty, which stands for the one that is undefined.
  if (attribute == CUBLASLT_ALGO_CAP_TILE_IDS || attribute == CUBLASLT_ALGO_CAP_STAGES_IDS) {
    return storeIfWanted(written, 0);
  }
  const uint64_t value = capabilityOf(algorithm, attribute);
  const size_t bytes = attribute == CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS ? 8 : 4;
  getAttribute(std::as_bytes(std::span(&value, 1)).first(bytes), buffer, size, written);
}

void cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t&, int attribute, void* buffer, size_t size,
                                          size_t* written) {
  const uint32_t value = defaultOfOption(attribute);
  getAttribute(std::as_bytes(std::span(&value, 1)).first(bytesOfOption(attribute)), buffer, size, written);
}

void cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t&, int attribute, const void* buffer, size_t size) {
  require(buffer != nullptr && size == bytesOfOption(attribute), "a value of the attribute's type");
  require(attribute != CUBLASLT_ALGO_CONFIG_ID, "an attribute that can be set");
  uint32_t value = 0;
  std::memcpy(&value, buffer, size);
  if (value > defaultOfOption(attribute))
    fail(Status::NotSupported, "option {} of the algorithm cannot be {}", attribute, value);
}

// With one algorithm there is nothing to keep, so the capacity is a hint.
void cublasLtHeuristicsCacheGetCapacity(size_t& capacity) { capacity = heuristicsCapacity; }
void cublasLtHeuristicsCacheSetCapacity(size_t capacity) { heuristicsCapacity = capacity; }

}  // namespace rewarp::api

#include "algorithm.exports"
