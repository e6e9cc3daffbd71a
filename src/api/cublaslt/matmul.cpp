#include "api/cublaslt/descriptors.h"
#include "math/dense.h"

namespace rewarp::api {
namespace {

/// A cuBLAS handle, which another library issued, is valid here too. A handle holds nothing that we need.
void requireHandle(const void* handle) {
  if (handle == nullptr) fail(Status::InvalidHandle, "the handle is null");
}

/// op(X) of a layout.
struct View {
  Matrix matrix;
  int64_t rows, columns;
};

View viewOf(const Layout& layout, const void* data, int operation, int64_t batches) {
  if (layout.order > CUBLASLT_ORDER_ROW || layout.planeOffset != 0) {
    fail(Status::NotSupported, "only interleaved matrices in row or column order are supported");
  }
  require(batches >= 0 && (layout.batches == batches || layout.batches == 1), "equal batch counts");
  const int64_t rows = layout.rows, columns = layout.columns;
  const Type type = typeOf(layout.type);
  // A leading dimension of zero repeats one row or column.
  const int64_t inner = layout.order == CUBLASLT_ORDER_COL ? rows : columns;
  require(rows >= 0 && columns >= 0 && (layout.leading >= inner || layout.leading == 0),
          "a leading dimension that spans the matrix");
  Matrix matrix{data, type, 1, layout.leading};
  if (layout.order == CUBLASLT_ORDER_ROW) matrix = matrix.transposed();
  matrix.indirect = layout.batchMode == CUBLASLT_BATCH_MODE_POINTER_ARRAY;
  require(!matrix.indirect || layout.batches == batches, "an address for each matrix of the batch");
  matrix.batchStride = layout.batches == 1 || matrix.indirect ? 0 : layout.batchStride;
  const char letter = operationLetter(operation);
  return letter == 'N' ? View{matrix, rows, columns} : View{matrix.transposed(letter == 'C'), columns, rows};
}

void addEpilogue(math::Product& product, const Matmul& matmul, Type scale) {
  constexpr uint32_t kAuxiliary = CUBLASLT_EPILOGUE_GELU_AUX ^ CUBLASLT_EPILOGUE_GELU;
  const uint32_t activation = matmul.epilogue & ~CUBLASLT_EPILOGUE_BIAS;
  if (activation == CUBLASLT_EPILOGUE_RELU) {
    product.activation = math::Activation::Relu;
  } else if ((activation & ~kAuxiliary) == CUBLASLT_EPILOGUE_GELU) {
    product.activation = math::Activation::Gelu;
  } else if (activation > CUBLASLT_EPILOGUE_DEFAULT) {
    fail(Status::NotSupported, "epilogue {} is not supported", matmul.epilogue);
  }
  if (isComplex(scale) && activation > CUBLASLT_EPILOGUE_DEFAULT)
    fail(Status::NotSupported, "complex numbers have no activation");
  const auto typeOr = [](int32_t given, Type otherwise) {
    return given == Matmul::kUnset ? otherwise : typeOf(static_cast<cudaDataType>(given));
  };
  if (matmul.epilogue & CUBLASLT_EPILOGUE_BIAS) {
    const Type type = typeOr(matmul.biasType, product.d.type == Type::I8 ? scale : product.d.type);
    product.bias = {matmul.bias, type, 1, 0, matmul.biasBatchStride};
  }
  if (activation & kAuxiliary) {
    require(matmul.auxiliaryLeading >= product.m, "an auxiliary leading dimension of at least the number of rows");
    product.beforeActivation = {matmul.auxiliary, typeOr(matmul.auxiliaryType, product.d.type), 1,
                                matmul.auxiliaryLeading, matmul.auxiliaryBatchStride};
  }
}

/// All but the addresses and the factors.
math::Product productOf(const Matmul& matmul, const Layout& a, const Layout& b, const Layout& c, const Layout& d) {
  const View left = viewOf(a, nullptr, matmul.opA, d.batches), right = viewOf(b, nullptr, matmul.opB, d.batches);
  const View addend = viewOf(c, nullptr, matmul.opC, d.batches), result = viewOf(d, nullptr, CUBLAS_OP_N, d.batches);
  require(left.columns == right.rows && left.rows == result.rows && right.columns == result.columns &&
              addend.rows == result.rows && addend.columns == result.columns,
          "matrices whose sizes agree");
  if (matmul.fillMode != CUBLAS_FILL_MODE_FULL) fail(Status::NotSupported, "triangular results are not supported");
  math::Product product{result.rows, result.columns, left.columns, d.batches,     {},
                        {},          left.matrix,    right.matrix, addend.matrix, result.matrix};
  blas::chooseArithmetic(product, blas::scaleTypeOf(matmul.compute, product.d.type));
  addEpilogue(product, matmul, typeOf(matmul.scale));
  return product;
}

void addFactors(math::Product& product, const Matmul& matmul, const void* alpha, const void* beta) {
  const int mode = matmul.pointerMode;
  require(mode >= 0 && mode <= CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST, "a known pointer mode");
  const Type type = typeOf(matmul.scale);
  product.alpha = mode == CUBLASLT_POINTER_MODE_HOST ? hostScalar(alpha, type) : deviceScalar(alpha, type);
  if (mode == CUBLASLT_POINTER_MODE_DEVICE || mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR) {
    product.beta = deviceScalar(beta, type);
  } else if (mode != CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO) {
    product.beta = hostScalar(beta, type);
  }
  product.alpha.rowStride = mode >= CUBLASLT_POINTER_MODE_DEVICE_VECTOR;
  product.beta.rowStride = mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR;
  if (mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST) product.alpha.batchStride = matmul.alphaBatchStride;
}

}  // namespace

int codeOf(Status status) { return blas::statusOf(status); }
void admit() { math::checkHostWork(); }

constexpr auto cublasLtCreate = create<Session, cublasLtHandle_t>;
constexpr auto cublasLtDestroy = destroy<Session>;

size_t cublasLtGetVersion() { return blas::versionNumber(); }
size_t cublasLtGetCudartVersion() { return runtimeVersion(majorVersion()); }
void cublasLtGetProperty(libraryPropertyType type, int& value) { value = blas::version().property(type); }
const char* cublasLtGetStatusName(cublasStatus_t status) { return blas::wordsFor(status).name; }
const char* cublasLtGetStatusString(cublasStatus_t status) { return blas::wordsFor(status).meaning; }

void cublasLtMatmul(const void* handle, Matmul& matmul, const void* alpha, const void* a, Layout& layoutA,
                    const void* b, Layout& layoutB, const void* beta, const void* c, const void* layoutC, void* d,
                    Layout& layoutD, const void*, void*, size_t, cudaStream_t stream) {
  requireHandle(handle);
  math::Product product = productOf(matmul, layoutA, layoutB, layoutC ? *resolve<Layout>(layoutC) : layoutD, layoutD);
  require(!(matmul.epilogue & CUBLASLT_EPILOGUE_BIAS) || matmul.bias != nullptr, "a bias, not null");
  require(product.beforeActivation.columnStride == 0 || matmul.auxiliary != nullptr, "an auxiliary matrix, not null");
  addFactors(product, matmul, alpha, beta);
  product.a.data = a;
  product.b.data = b;
  product.c.data = c;
  product.d.data = d;
  math::multiply(stream, product);
}

void cublasLtMatmulAlgoCheck(const void* handle, Matmul& matmul, Layout& a, Layout& b, Layout& c, Layout& d,
                             const void*, cublasLtMatmulHeuristicResult_t& result) {
  requireHandle(handle);
  productOf(matmul, a, b, c, d);
  result.workspaceSize = 0;
  result.state = CUBLAS_STATUS_SUCCESS;
  result.wavesCount = 1;
}

void cublasLtMatmulAlgoGetHeuristic(const void* handle, Matmul& matmul, Layout& a, Layout& b, Layout& c, Layout& d,
                                    Preference&, int requested, cublasLtMatmulHeuristicResult_t& first, int& count) {
  require(requested > 0, "room for an algorithm");
  count = 0;
  first = {};
  cublasLtMatmulAlgoCheck(handle, matmul, a, b, c, d, nullptr, first);
  count = 1;
}

void cublasLtMatmulAlgoGetIds(const void* handle, cublasComputeType_t, cudaDataType, cudaDataType a, cudaDataType b,
                              cudaDataType c, cudaDataType d, int requested, int& first, int& count) {
  requireHandle(handle);
  require(requested > 0, "room for an algorithm");
  for (const cudaDataType type : {a, b, c, d}) typeOf(type);
  first = 0;
  count = 1;
}

void cublasLtMatmulAlgoInit(const void* handle, cublasComputeType_t, cudaDataType, cudaDataType, cudaDataType,
                            cudaDataType, cudaDataType, int id, cublasLtMatmulAlgo_t& algorithm) {
  requireHandle(handle);
  require(id == 0, "an algorithm that cublasLtMatmulAlgoGetIds gave");
  algorithm = {};
}

/// The one algorithm has every option at zero.
void cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t&, int attribute, void* buffer, size_t size,
                                          size_t* written) {
  require(attribute >= 0 && attribute <= CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, "a known attribute");
  const std::byte zero[4] = {};
  getAttribute({zero, attribute >= CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? 2u : 4u}, buffer, size, written);
}

void cublasLtMatrixTransform(const void* handle, Transform& transform, const void* alpha, const void* a,
                             const void* layoutA, const void* beta, const void* b, const void* layoutB, void* c,
                             Layout& layoutC, cudaStream_t stream) {
  requireHandle(handle);
  if (transform.pointerMode > CUBLASLT_POINTER_MODE_DEVICE)
    fail(Status::NotSupported, "vectors of factors are not supported");
  const View result = viewOf(layoutC, c, CUBLAS_OP_N, layoutC.batches);
  math::Combination work{
      math::Combination::Kind::Sum, result.rows, result.columns, layoutC.batches, {}, {}, result.matrix, {}};
  const auto addTerm = [&](const void* factor, const void* data, const void* layout, int operation, Scalar& scalar,
                           Matrix& matrix) {
    if (factor == nullptr) return;
    scalar = (transform.pointerMode == CUBLASLT_POINTER_MODE_HOST ? hostScalar : deviceScalar)(factor,
                                                                                               typeOf(transform.scale));
    if (scalar.isZero()) return;
    const View term = viewOf(*resolve<Layout>(layout), data, operation, layoutC.batches);
    require(term.rows == result.rows && term.columns == result.columns, "matrices whose sizes agree");
    matrix = term.matrix;
  };
  addTerm(alpha, a, layoutA, transform.opA, work.alpha, work.a);
  addTerm(beta, b, layoutB, transform.opB, work.beta, work.b);
  math::combine(stream, work);
}

}  // namespace rewarp::api

#include "matmul.exports"
