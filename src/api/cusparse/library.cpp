// Handles, and the descriptors of the generic interface.

#include "api/cusparse/library.h"

namespace rewarp::api {
namespace {

using Format = Sparse::Format;

Version version() { return majorVersion() == 11 ? Version{11, 7, 5} : Version{12, 6, 3}; }

struct Words {
  const char *name, *meaning;
};

Words wordsFor(int status) {
  switch (status) {
#define WORDS(name, meaning) \
  case CUSPARSE_STATUS_##name: return {"CUSPARSE_STATUS_" #name, meaning}
    WORDS(SUCCESS, "success");
    WORDS(NOT_INITIALIZED, "initialization error");
    WORDS(ALLOC_FAILED, "out of memory");
    WORDS(INVALID_VALUE, "invalid value");
    WORDS(ARCH_MISMATCH, "architecture mismatch");
    WORDS(MAPPING_ERROR, "texture memory mapping error");
    WORDS(EXECUTION_FAILED, "kernel launch failure");
    WORDS(INTERNAL_ERROR, "internal error");
    WORDS(MATRIX_TYPE_NOT_SUPPORTED, "matrix type not supported");
    WORDS(ZERO_PIVOT, "zero pivot");
    WORDS(NOT_SUPPORTED, "operation not supported");
    WORDS(INSUFFICIENT_RESOURCES, "insufficient resources");
#undef WORDS
    default: return {"unrecognized error code", "unrecognized error code"};
  }
}

void requireFormat(const Sparse& matrix, Format format) {
  require(matrix.format == format, "a matrix in the format that the function names");
}

template <Format kFormat>
void setPointers(SparseMatrix& matrix, void* major, void* minor, void* values) {
  requireFormat(matrix, kFormat);
  matrix.major.data = major;
  matrix.minor.data = minor;
  matrix.values.data = values;
}

void setBatches(Sparse& matrix, int batches, int64_t majorStride, int64_t stride) {
  require(batches > 0, "a positive batch count");
  require(stride == 0 || stride >= matrix.count, "a stride of zero, or of at least the number of entries");
  matrix.major = strided(matrix.major, batches, majorStride);
  matrix.minor = strided(matrix.minor, batches, stride);
  matrix.values = strided(matrix.values, batches, stride);
}

Type indexTypeOf(cusparseIndexType_t type) {
  if (type != CUSPARSE_INDEX_32I && type != CUSPARSE_INDEX_64I)
    fail(Status::NotSupported, "indices must have 32 or 64 bits");
  return type == CUSPARSE_INDEX_64I ? Type::I64 : Type::I32;
}

template <Format kFormat, class Out>
void createCompressed(Out& out, int64_t rows, int64_t columns, int64_t count, const void* major, const void* minor,
                      const void* values, cusparseIndexType_t majorType, cusparseIndexType_t minorType, int base,
                      cudaDataType type) {
  const Sparse sparse = sparseOf(kFormat, rows, columns, count, base, {major, indexTypeOf(majorType)},
                                 {minor, indexTypeOf(minorType)}, {values, typeOf(type)});
  const auto matrix = publish<SparseMatrix>();
  static_cast<Sparse&>(*matrix) = sparse;
  out = handleOf(*matrix);
}

template <class Out>
void createCoordinates(Out& out, int64_t rows, int64_t columns, int64_t count, const void* rowIndices,
                       const void* columnIndices, const void* values, cusparseIndexType_t indexType, int base,
                       cudaDataType type) {
  createCompressed<Format::Coordinates>(out, rows, columns, count, rowIndices, columnIndices, values, indexType,
                                        indexType, base, type);
}

template <class Out>
void createMatrix(Out& out, int64_t rows, int64_t columns, int64_t leading, const void* values, cudaDataType type,
                  cusparseOrder_t order) {
  require(order == CUSPARSE_ORDER_COL || order == CUSPARSE_ORDER_ROW, "a known order");
  const bool byRows = order == CUSPARSE_ORDER_ROW;
  if (byRows) std::swap(rows, columns);
  const Region region = regionOf(values, typeOf(type), rows, columns, leading + (leading == 0 && rows == 0));
  const auto matrix = publish<DenseMatrix>();
  static_cast<Dense&>(*matrix) = {region, byRows};
  out = handleOf(*matrix);
}

template <class Out>
void createVector(Out& out, int64_t size, const void* values, cudaDataType type) {
  createMatrix(out, size, 1, size, values, type, CUSPARSE_ORDER_COL);
}

template <class Pointer>
void sparseValues(SparseMatrix& matrix, Pointer& values) {
  values = matrix.values.at();
}

template <class Pointer>
void denseValues(DenseMatrix& matrix, Pointer& values) {
  values = matrix.region.at();
}

}  // namespace

int codeOf(Status status) {
  switch (status) {
    case Status::Ok: return CUSPARSE_STATUS_SUCCESS;
    case Status::NotInitialized: return CUSPARSE_STATUS_NOT_INITIALIZED;
    case Status::OutOfMemory: return CUSPARSE_STATUS_ALLOC_FAILED;
    case Status::InvalidHandle:
    case Status::InvalidValue: return CUSPARSE_STATUS_INVALID_VALUE;
    case Status::LaunchFailed: return CUSPARSE_STATUS_EXECUTION_FAILED;
    case Status::NotSupported: return CUSPARSE_STATUS_NOT_SUPPORTED;
    default: return CUSPARSE_STATUS_INTERNAL_ERROR;
  }
}

void admit() {}

const char* cusparseGetErrorName(int status) { return wordsFor(status).name; }
const char* cusparseGetErrorString(int status) { return wordsFor(status).meaning; }
void cusparseGetVersion(const void*, int& number) {
  number = version().major * 1000 + version().minor * 100 + version().patch;
}
void cusparseGetProperty(libraryPropertyType type, int& value) { value = version().property(type); }

constexpr auto cusparseCreate = create<Session, cusparseHandle_t>;
constexpr auto cusparseDestroy = destroy<Session>;
void cusparseSetStream(Session& session, cudaStream_t stream) { session.stream = stream; }
void cusparseGetStream(Session& session, cudaStream_t& stream) { stream = session.stream; }
void cusparseGetPointerMode(Session& session, cusparsePointerMode_t& mode) {
  mode = static_cast<cusparsePointerMode_t>(session.scalarsOnDevice);
}

void cusparseSetPointerMode(Session& session, int mode) {
  require(mode == CUSPARSE_POINTER_MODE_HOST || mode == CUSPARSE_POINTER_MODE_DEVICE, "a known pointer mode");
  session.scalarsOnDevice = mode == CUSPARSE_POINTER_MODE_DEVICE;
}

constexpr auto cusparseCreateCsr = createCompressed<Format::Rows, cusparseSpMatDescr_t>;
constexpr auto cusparseCreateConstCsr = createCompressed<Format::Rows, cusparseConstSpMatDescr_t>;
constexpr auto cusparseCreateCsc = createCompressed<Format::Columns, cusparseSpMatDescr_t>;
constexpr auto cusparseCreateConstCsc = createCompressed<Format::Columns, cusparseConstSpMatDescr_t>;
constexpr auto cusparseCreateCoo = createCoordinates<cusparseSpMatDescr_t>;
constexpr auto cusparseCreateConstCoo = createCoordinates<cusparseConstSpMatDescr_t>;
constexpr auto cusparseDestroySpMat = destroyIfAny<SparseMatrix>;
constexpr auto cusparseSpMatGetValues = sparseValues<void*>;
constexpr auto cusparseConstSpMatGetValues = sparseValues<const void*>;

void cusparseSpMatSetValues(SparseMatrix& matrix, void* values) { matrix.values.data = values; }
void cusparseSpMatGetIndexBase(SparseMatrix& matrix, cusparseIndexBase_t& base) {
  base = static_cast<cusparseIndexBase_t>(matrix.base);
}
void cusparseSpMatGetStridedBatch(SparseMatrix& matrix, int& batches) { batches = matrix.values.batches; }

void cusparseSpMatGetFormat(SparseMatrix& matrix, cusparseFormat_t& format) {
  format = matrix.format == Format::Rows      ? CUSPARSE_FORMAT_CSR
           : matrix.format == Format::Columns ? CUSPARSE_FORMAT_CSC
                                              : CUSPARSE_FORMAT_COO;
}

void cusparseSpMatGetSize(SparseMatrix& matrix, int64_t& rows, int64_t& columns, int64_t& count) {
  rows = matrix.rows;
  columns = matrix.columns;
  count = matrix.count;
}

constexpr auto cusparseCsrSetPointers = setPointers<Format::Rows>;
constexpr auto cusparseCscSetPointers = setPointers<Format::Columns>;
constexpr auto cusparseCooSetPointers = setPointers<Format::Coordinates>;

void cusparseCsrSetStridedBatch(SparseMatrix& matrix, int batches, int64_t majorStride, int64_t stride) {
  setBatches(matrix, batches, majorStride, stride);
}

void cusparseCooSetStridedBatch(SparseMatrix& matrix, int batches, int64_t stride) {
  requireFormat(matrix, Format::Coordinates);
  setBatches(matrix, batches, stride, stride);
}

bool& flagOf(SparseMatrix& matrix, cusparseSpMatAttribute_t attribute, const void* data, size_t size) {
  require(attribute == CUSPARSE_SPMAT_FILL_MODE || attribute == CUSPARSE_SPMAT_DIAG_TYPE, "a known attribute");
  require(data != nullptr && size == sizeof(int), "a value of the attribute's size");
  return attribute == CUSPARSE_SPMAT_FILL_MODE ? matrix.upper : matrix.unitDiagonal;
}

void cusparseSpMatSetAttribute(SparseMatrix& matrix, cusparseSpMatAttribute_t attribute, void* data, size_t size) {
  bool& flag = flagOf(matrix, attribute, data, size);
  const int value = *static_cast<int*>(data);
  require(value == 0 || value == 1, "one of the attribute's two values");
  flag = value == 1;
}

void cusparseSpMatGetAttribute(SparseMatrix& matrix, cusparseSpMatAttribute_t attribute, void* data, size_t size) {
  *static_cast<int*>(data) = flagOf(matrix, attribute, data, size);
}

constexpr auto cusparseCreateDnMat = createMatrix<cusparseDnMatDescr_t>;
constexpr auto cusparseCreateConstDnMat = createMatrix<cusparseConstDnMatDescr_t>;
constexpr auto cusparseDestroyDnMat = destroyIfAny<DenseMatrix>;
constexpr auto cusparseDnMatGetValues = denseValues<void*>;
constexpr auto cusparseConstDnMatGetValues = denseValues<const void*>;
constexpr auto cusparseCreateDnVec = createVector<cusparseDnVecDescr_t>;
constexpr auto cusparseCreateConstDnVec = createVector<cusparseConstDnVecDescr_t>;
constexpr auto cusparseDestroyDnVec = destroyIfAny<DenseMatrix>;
constexpr auto cusparseDnVecGetValues = denseValues<void*>;
constexpr auto cusparseConstDnVecGetValues = denseValues<const void*>;

void cusparseDnMatSetValues(DenseMatrix& matrix, void* values) { matrix.region.data = values; }
constexpr auto cusparseDnVecSetValues = cusparseDnMatSetValues;

void cusparseDnMatSetStridedBatch(DenseMatrix& matrix, int batches, int64_t stride) {
  require(batches > 0, "a positive batch count");
  matrix.region = strided(matrix.region, batches, stride);
}

}  // namespace rewarp::api

#include "library.exports"
