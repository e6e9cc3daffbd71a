// Handles, settings and copies between the host and the device.

#include "api/cublas/library.h"

namespace rewarp::api {

int codeOf(Status status) { return blas::statusOf(status); }
void admit() {}

constexpr auto cublasCreate_v2 = create<Blas, cublasHandle_t>;
constexpr auto cublasDestroy_v2 = destroy<Blas>;

void cublasGetVersion_v2(const void*, int& version) { version = blas::versionNumber(); }
void cublasGetProperty(libraryPropertyType type, int& value) { value = blas::version().property(type); }
size_t cublasGetCudartVersion() { return runtimeVersion(majorVersion()); }
const char* cublasGetStatusName(cublasStatus_t status) { return blas::wordsFor(status).name; }
const char* cublasGetStatusString(cublasStatus_t status) { return blas::wordsFor(status).meaning; }

void cublasSetStream_v2(Blas& blas, cudaStream_t stream) { blas.stream = stream; }
void cublasGetStream_v2(Blas& blas, cudaStream_t& stream) { stream = blas.stream; }

/// Temporary memory comes from the stream-ordered allocator, so the caller's is not needed.
void cublasSetWorkspace_v2(Blas&, void*, size_t) {}

void cublasSetPointerMode_v2(Blas& blas, cublasPointerMode_t mode) {
  require(mode == CUBLAS_POINTER_MODE_HOST || mode == CUBLAS_POINTER_MODE_DEVICE, "a known pointer mode");
  blas.scalarsOnDevice = mode == CUBLAS_POINTER_MODE_DEVICE;
}

void cublasGetPointerMode_v2(Blas& blas, cublasPointerMode_t& mode) {
  mode = blas.scalarsOnDevice ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST;
}

void cublasSetMathMode(Blas& blas, cublasMath_t mode) {
  require(static_cast<unsigned>(mode) < 2 * CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, "a known maths mode");
  blas.mathMode = mode;
}

void cublasSetSmCountTarget(Blas& blas, int count) {
  require(count >= 0 && count <= math::processorCount(), "a count of at most the device's multiprocessors");
  blas.processorTarget = count;
}

void cublasSetAtomicsMode(Blas& blas, cublasAtomicsMode_t mode) {
  require(static_cast<unsigned>(mode) <= CUBLAS_ATOMICS_ALLOWED, "a known atomics mode");
  blas.atomics = mode;
}

void cublasSetEmulationStrategy(Blas& blas, cublasEmulationStrategy_t strategy) {
  require(static_cast<unsigned>(strategy) <= CUBLAS_EMULATION_STRATEGY_EAGER, "a known strategy");
  blas.emulation = strategy;
}

void cublasGetMathMode(Blas& blas, cublasMath_t& mode) { mode = blas.mathMode; }
void cublasGetSmCountTarget(Blas& blas, int& count) { count = blas.processorTarget; }
void cublasGetAtomicsMode(Blas& blas, cublasAtomicsMode_t& mode) { mode = blas.atomics; }
void cublasGetEmulationStrategy(Blas& blas, cublasEmulationStrategy_t& strategy) { strategy = blas.emulation; }

void cublasSetMatrixAsync(int64_t rows, int64_t columns, int64_t size, const void* from, int64_t fromLeading, void* to,
                          int64_t toLeading, cudaStream_t stream) {
  require(rows >= 0 && columns >= 0 && size > 0 && fromLeading > 0 && toLeading > 0, "positive sizes");
  math::copyRows(stream, to, toLeading * size, from, fromLeading * size, rows * size, columns);
}

void cublasSetMatrix(int64_t rows, int64_t columns, int64_t size, const void* from, int64_t fromLeading, void* to,
                     int64_t toLeading) {
  api::cublasSetMatrixAsync(rows, columns, size, from, fromLeading, to, toLeading, nullptr);
  math::synchronize(nullptr);
}

void cublasSetVectorAsync(int64_t n, int64_t size, const void* from, int64_t fromStep, void* to, int64_t toStep,
                          cudaStream_t stream) {
  api::cublasSetMatrixAsync(1, n, size, from, fromStep, to, toStep, stream);
}

void cublasSetVector(int64_t n, int64_t size, const void* from, int64_t fromStep, void* to, int64_t toStep) {
  api::cublasSetMatrix(1, n, size, from, fromStep, to, toStep);
}

constexpr auto cublasGetMatrixAsync = cublasSetMatrixAsync;
constexpr auto cublasGetMatrix = cublasSetMatrix;
constexpr auto cublasGetVectorAsync = cublasSetVectorAsync;
constexpr auto cublasGetVector = cublasSetVector;

}  // namespace rewarp::api

#include "library.exports"
