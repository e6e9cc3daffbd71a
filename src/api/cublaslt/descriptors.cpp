#include "api/cublaslt/descriptors.h"

#include <cstring>

namespace rewarp::api {
namespace {

using Field = std::span<std::byte>;

template <class T>
Field field(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

Field fieldOf(Layout& layout, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE: return field(layout.type);
    case CUBLASLT_MATRIX_LAYOUT_ORDER: return field(layout.order);
    case CUBLASLT_MATRIX_LAYOUT_ROWS: return field(layout.rows);
    case CUBLASLT_MATRIX_LAYOUT_COLS: return field(layout.columns);
    case CUBLASLT_MATRIX_LAYOUT_LD: return field(layout.leading);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return field(layout.batches);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return field(layout.batchStride);
    case CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET: return field(layout.planeOffset);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_MODE: return field(layout.batchMode);
    default: reject("a known attribute");
  }
}

/// Empty for the attributes of 8-bit and 4-bit floats and of emulation, which can only be left at zero.
Field fieldOf(Matmul& matmul, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE: return field(matmul.compute);
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE: return field(matmul.scale);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE: return field(matmul.pointerMode);
    case CUBLASLT_MATMUL_DESC_TRANSA: return field(matmul.opA);
    case CUBLASLT_MATMUL_DESC_TRANSB: return field(matmul.opB);
    case CUBLASLT_MATMUL_DESC_TRANSC: return field(matmul.opC);
    case CUBLASLT_MATMUL_DESC_FILL_MODE: return field(matmul.fillMode);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return field(matmul.epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return field(matmul.bias);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE: return field(matmul.biasBatchStride);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE: return field(matmul.biasType);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER: return field(matmul.auxiliary);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD: return field(matmul.auxiliaryLeading);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE: return field(matmul.auxiliaryBatchStride);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE: return field(matmul.auxiliaryType);
    case CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE: return field(matmul.alphaBatchStride);
    case CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET: return field(matmul.processorTarget);
    case CUBLASLT_MATMUL_DESC_FAST_ACCUM: return field(matmul.fastAccumulation);
    default:
      require(
          attribute >= CUBLASLT_MATMUL_DESC_A_SCALE_POINTER && attribute <= CUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR,
          "a known attribute");
      return {};
  }
}

Field fieldOf(Transform& transform, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE: return field(transform.scale);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE: return field(transform.pointerMode);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA: return field(transform.opA);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSB: return field(transform.opB);
    default: reject("a known attribute");
  }
}

Field fieldOf(Preference& preference, int attribute) {
  constexpr int kLastOfCuda11 = 13;
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_SEARCH_MODE: return field(preference.searchMode);
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return field(preference.workspace);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return field(preference.reductions);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return field(preference.alignments[0]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return field(preference.alignments[1]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return field(preference.alignments[2]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return field(preference.alignments[3]);
    case CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT: return field(preference.waves);
    case CUBLASLT_MATMUL_PREF_IMPL_MASK: return field(preference.implementations);
    default:
      require(majorVersion() == 11 && attribute >= 0 && attribute <= kLastOfCuda11, "a known attribute");
      return field(preference.retired);
  }
}

template <class T>
void set(T& descriptor, int attribute, const void* buffer, size_t size) {
  require(buffer != nullptr, "a value, not null");
  const Field target = fieldOf(descriptor, attribute);
  if (target.empty()) {
    const auto* bytes = static_cast<const char*>(buffer);
    if (std::all_of(bytes, bytes + size, [](char byte) { return byte == 0; })) return;
    fail(Status::NotSupported, "attribute {} needs compute capability 8.9 or later", attribute);
  }
  require(size == target.size(), "the size of the attribute's type");
  std::memcpy(target.data(), buffer, size);
}

template <class T>
void get(T& descriptor, int attribute, void* buffer, size_t size, size_t* written) {
  const Field source = fieldOf(descriptor, attribute);
  if (!source.empty()) return getAttribute(source, buffer, size, written);
  const bool isMode = attribute >= CUBLASLT_MATMUL_DESC_A_SCALE_MODE &&
                      attribute <= CUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE &&
                      attribute != CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER;
  const std::byte zero[sizeof(void*)] = {};
  getAttribute({zero, isMode ? sizeof(int32_t) : sizeof(void*)}, buffer, size, written);
}

template <class T>
void initialize(void* memory, size_t size, const T& value) {
  require(memory != nullptr, "a descriptor, not null");
  if (size < sizeof value) fail(Status::OutOfMemory, "the descriptor's memory is too small");
  std::memcpy(memory, &value, sizeof value);
}

/// Callers may copy the whole of the opaque structure, so that is what is allocated.
template <class Room, class T>
void allocate(Room*& out, const T& value) {
  out = new Room{};
  initialize(out, sizeof *out, value);
}

template <class Room>
void release(Room* descriptor) {
  delete descriptor;
}

}  // namespace

void getAttribute(std::span<const std::byte> value, void* buffer, size_t size, size_t* written) {
  require(size == 0 ? written != nullptr : buffer != nullptr && size == value.size(),
          "the size of the attribute's type");
  if (size != 0) std::memcpy(buffer, value.data(), size);
  storeIfWanted(written, value.size());
}

void cublasLtMatrixLayoutInit_internal(void* memory, size_t size, cudaDataType type, uint64_t rows, uint64_t columns,
                                       int64_t leading) {
  initialize(memory, size, Layout{Layout::kTag, type, rows, columns, leading});
}

void cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t& out, cudaDataType type, uint64_t rows, uint64_t columns,
                                int64_t leading) {
  allocate(out, Layout{Layout::kTag, type, rows, columns, leading});
}

void cublasLtMatmulDescInit_internal(void* memory, size_t size, cublasComputeType_t compute, cudaDataType scale) {
  initialize(memory, size, Matmul{Matmul::kTag, compute, scale});
}

void cublasLtMatmulDescCreate(cublasLtMatmulDesc_t& out, cublasComputeType_t compute, cudaDataType scale) {
  allocate(out, Matmul{Matmul::kTag, compute, scale});
}

void cublasLtMatrixTransformDescInit_internal(void* memory, size_t size, cudaDataType scale) {
  initialize(memory, size, Transform{Transform::kTag, scale});
}

void cublasLtMatrixTransformDescCreate(cublasLtMatrixTransformDesc_t& out, cudaDataType scale) {
  allocate(out, Transform{Transform::kTag, scale});
}

void cublasLtMatmulPreferenceInit_internal(void* memory, size_t size) { initialize(memory, size, Preference{}); }
void cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t& out) { allocate(out, Preference{}); }

constexpr auto cublasLtMatrixLayoutDestroy = release<cublasLtMatrixLayoutOpaque_t>;
constexpr auto cublasLtMatrixLayoutSetAttribute = set<Layout>;
constexpr auto cublasLtMatrixLayoutGetAttribute = get<Layout>;
constexpr auto cublasLtMatmulDescDestroy = release<cublasLtMatmulDescOpaque_t>;
constexpr auto cublasLtMatmulDescSetAttribute = set<Matmul>;
constexpr auto cublasLtMatmulDescGetAttribute = get<Matmul>;
constexpr auto cublasLtMatrixTransformDescDestroy = release<cublasLtMatrixTransformDescOpaque_t>;
constexpr auto cublasLtMatrixTransformDescSetAttribute = set<Transform>;
constexpr auto cublasLtMatrixTransformDescGetAttribute = get<Transform>;
constexpr auto cublasLtMatmulPreferenceDestroy = release<cublasLtMatmulPreferenceOpaque_t>;
constexpr auto cublasLtMatmulPreferenceSetAttribute = set<Preference>;
constexpr auto cublasLtMatmulPreferenceGetAttribute = get<Preference>;

}  // namespace rewarp::api

#include "descriptors.exports"
