// hipBLASLt.

#include <cmath>
#include <cstring>

#include "stand_in.h"

struct hipblasLtHandle_t_object {};

struct hipblasLtMatmulPreference_t_object {
  uint64_t workspace = 0;
};

struct hipblasLtMatrixLayout_t_object {
  Type type;
  uint64_t rows, columns;
  int64_t leading;
};

struct hipblasLtMatmulDesc_t_object {
  hipblasOperation_t opA = HIPBLAS_OP_N, opB = HIPBLAS_OP_N;
  int epilogue = 1;
  const void* bias = nullptr;
  hipDataType biasType{-1};
};

namespace {

using Result = hipblasStatus_t;
using Layout = hipblasLtMatrixLayout_t;
constexpr size_t kWorkspace = 1024;
constexpr uint8_t kAlgorithm = 42;

Type typeOf(hipDataType type) {
  REQUIRE(type == HIP_R_32F || type == HIP_R_16F || type == HIP_R_16BF);
  return type == HIP_R_32F ? Type::F32 : type == HIP_R_16F ? Type::F16 : Type::BF16;
}

template <class T>
Result assign(T& field, const void* value, size_t size) {
  REQUIRE(size == sizeof field);
  std::memcpy(&field, value, size);
  return {};
}

View viewOf(const void* data, Layout layout, uint64_t rows, uint64_t columns, hipblasOperation_t operation) {
  const bool plain = operation == HIPBLAS_OP_N;
  REQUIRE(layout->rows == (plain ? rows : columns) && layout->columns == (plain ? columns : rows));
  return View::of(data, layout->type, layout->leading, rows, columns, static_cast<int>(operation));
}

}  // namespace

Result hipblasLtCreate(hipblasLtHandle_t* handle) { return create<Result>(handle); }
Result hipblasLtMatrixLayoutDestroy(Layout layout) { return destroy<Result>(layout); }
Result hipblasLtMatmulDescDestroy(hipblasLtMatmulDesc_t matmul) { return destroy<Result>(matmul); }
Result hipblasLtMatmulPreferenceCreate(hipblasLtMatmulPreference_t* out) { return create<Result>(out); }
Result hipblasLtMatmulPreferenceDestroy(hipblasLtMatmulPreference_t preference) { return destroy<Result>(preference); }

Result hipblasLtMatrixLayoutCreate(Layout* out, hipDataType type, uint64_t rows, uint64_t columns, int64_t leading) {
  return create<Result>(out, typeOf(type), rows, columns, leading);
}

Result hipblasLtMatmulDescCreate(hipblasLtMatmulDesc_t* out, hipblasComputeType_t compute, hipDataType scale) {
  REQUIRE(compute == HIPBLAS_COMPUTE_32F && scale == HIP_R_32F);
  return create<Result>(out);
}

Result hipblasLtMatmulDescSetAttribute(hipblasLtMatmulDesc_t matmul, hipblasLtMatmulDescAttributes_t attribute,
                                       const void* value, size_t size) {
  if (attribute == HIPBLASLT_MATMUL_DESC_TRANSA) return assign(matmul->opA, value, size);
  if (attribute == HIPBLASLT_MATMUL_DESC_TRANSB) return assign(matmul->opB, value, size);
  if (attribute == HIPBLASLT_MATMUL_DESC_EPILOGUE) return assign(matmul->epilogue, value, size);
  if (attribute == HIPBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(matmul->bias, value, size);
  REQUIRE(attribute == HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
  return assign(matmul->biasType, value, size);
}

Result hipblasLtMatmulPreferenceSetAttribute(hipblasLtMatmulPreference_t preference,
                                             hipblasLtMatmulPreferenceAttributes_t, const void* value, size_t size) {
  return assign(preference->workspace, value, size);
}

/// Like the real one, it lacks some cases: here single precision with a ReLU.
Result hipblasLtMatmulAlgoGetHeuristic(hipblasLtHandle_t, hipblasLtMatmulDesc_t matmul, Layout a, Layout, Layout,
                                       Layout, hipblasLtMatmulPreference_t preference, int requested,
                                       hipblasLtMatmulHeuristicResult_t* results, int* count) {
  REQUIRE(requested > 0 && preference->workspace >= kWorkspace);
  *results = {.algo = {{kAlgorithm}}, .workspaceSize = kWorkspace};
  *count = a->type != Type::F32 || !(matmul->epilogue & static_cast<int>(HIPBLASLT_EPILOGUE_RELU));
  return {};
}

Result hipblasLtMatmul(hipblasLtHandle_t, hipblasLtMatmulDesc_t matmul, const void* alpha, const void* a,
                       Layout layoutA, const void* b, Layout layoutB, const void* beta, const void* c, Layout layoutC,
                       const void* d, Layout layoutD, const hipblasLtMatmulAlgo_t* algorithm, void* workspace,
                       size_t bytes, hipStream_t stream) {
  if (!accepts(__func__)) return HIPBLAS_STATUS_NOT_SUPPORTED;
  const Turn turn(stream);
  REQUIRE(algorithm->data[0] == kAlgorithm && bytes >= kWorkspace);
  requirePlace(workspace, true);
  const uint64_t m = layoutD->rows, n = layoutD->columns;
  const uint64_t k = matmul->opA == HIPBLAS_OP_N ? layoutA->columns : layoutA->rows;
  const auto has = [&](hipblasLtEpilogue_t part) { return matmul->epilogue & static_cast<int>(part); };
  const View result = viewOf(d, layoutD, m, n, HIPBLAS_OP_N);
  gemm(m, n, k, Context{}.factor(alpha, Type::F32), viewOf(a, layoutA, m, k, matmul->opA),
       viewOf(b, layoutB, k, n, matmul->opB), Context{}.factor(beta, Type::F32), viewOf(c, layoutC, m, n, HIPBLAS_OP_N),
       [&](int64_t i, int64_t j, Number value) {
         double x = value.re;
         if (has(HIPBLASLT_EPILOGUE_BIAS)) x += View{matmul->bias, typeOf(matmul->biasType), 1, 0}(i).re;
         if (has(HIPBLASLT_EPILOGUE_RELU)) x = std::fmax(x, 0);
         if (has(HIPBLASLT_EPILOGUE_GELU)) x *= (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
         result.set(i, j, {x, 0});
       });
  return {};
}
