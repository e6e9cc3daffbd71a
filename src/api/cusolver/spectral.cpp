// Singular values and eigenvalues. The Jacobi forms use LAPACK's methods too, so they always run to full precision and
// give sorted values: their tolerance, limit of sweeps and choice of order are hints.

#include "api/cusolver/library.h"

namespace rewarp::api {
namespace {

struct Jacobi : Object {
  static constexpr const char* kNoun = "set of Jacobi parameters";

  /// Of the last solve that was no batch. A stream's thread writes it.
  std::shared_ptr<std::atomic<double>> residual = std::make_shared<std::atomic<double>>(0);
  bool wasBatch = false;

  /// Runs `solve`, which puts the eigenvalues or singular values of `a` in `values`.
  template <class Solve>
  void measure(Session& session, const Matrix& a, int rows, int columns, const Region& values, const Solve& solve) {
    if (values.empty()) return solve();
    const math::Drift drift(session.stream, a, rows, columns);
    solve();
    drift.finish(values, residual);
    wasBatch = false;
  }

  void requireSingleSolve() const {
    if (wasBatch) fail(Status::NotSupported, "the last solve was of a batch");
  }
};

void getResidual(Session& session, Jacobi& jacobi, double& residual) {
  jacobi.requireSingleSolve();
  math::synchronize(session.stream);
  residual = *jacobi.residual;
}

/// LAPACK's methods make no sweeps.
void getSweeps(Session&, Jacobi& jacobi, int& sweeps) {
  jacobi.requireSingleSolve();
  sweeps = 0;
}

template <class Value>
void hint(Jacobi&, Value) {}

bool wantsVectors(int job) {
  require(job == CUSOLVER_EIG_MODE_NOVECTOR || job == CUSOLVER_EIG_MODE_VECTOR, "a known job");
  return job == CUSOLVER_EIG_MODE_VECTOR;
}

/// Matrices that follow each other with no gap, checked, or nothing if they are not wanted.
Region consecutive(const Region& given, bool wanted = true) {
  if (!wanted) return {.leading = 1};
  return strided(regionOf(given.data, given.type, given.rows, given.columns, given.leading), given.batches,
                 given.batchStride);
}

void eigen(Type type, Session& session, int job, int fillMode, int64_t n, void* a, int64_t lda, void* values, int* info,
           int64_t batches) {
  math::eigenHermitian(
      session.stream, wantsVectors(job), triangleLetter(fillMode),
      consecutive({.data = a, .type = type, .rows = n, .columns = n, .leading = lda, .batches = batches}),
      arrayRegion(values, realOf(type), n, batches), info);
}

void jacobiSvd(Type type, Session& session, int job, bool economy, int m, int n, void* a, int lda, void* values,
               void* u, int ldu, void* v, int ldv, int* info, int batches) {
  const int order = std::min(m, n);
  math::decomposeTruncated(
      session.stream,
      consecutive({.data = a, .type = type, .rows = m, .columns = n, .leading = lda, .batches = batches}),
      arrayRegion(values, realOf(type), order, batches),
      consecutive(
          {.data = u, .type = type, .rows = m, .columns = economy ? order : m, .leading = ldu, .batches = batches},
          wantsVectors(job)),
      consecutive(
          {.data = v, .type = type, .rows = n, .columns = economy ? order : n, .leading = ldv, .batches = batches},
          wantsVectors(job)),
      info, /*residuals*/ nullptr);
}

}  // namespace

constexpr auto cusolverDnCreateSyevjInfo = create<Jacobi, syevjInfo_t>;
constexpr auto cusolverDnDestroySyevjInfo = destroyIfAny<Jacobi>;
constexpr auto cusolverDnXsyevjSetTolerance = hint<double>;
constexpr auto cusolverDnXsyevjSetMaxSweeps = hint<int>;
constexpr auto cusolverDnXsyevjSetSortEig = hint<int>;
constexpr auto cusolverDnXsyevjGetResidual = getResidual;
constexpr auto cusolverDnXsyevjGetSweeps = getSweeps;
constexpr auto cusolverDnCreateGesvdjInfo = create<Jacobi, gesvdjInfo_t>;
constexpr auto cusolverDnDestroyGesvdjInfo = destroyIfAny<Jacobi>;
constexpr auto cusolverDnXgesvdjSetTolerance = hint<double>;
constexpr auto cusolverDnXgesvdjSetMaxSweeps = hint<int>;
constexpr auto cusolverDnXgesvdjSetSortEig = hint<int>;
constexpr auto cusolverDnXgesvdjGetResidual = getResidual;
constexpr auto cusolverDnXgesvdjGetSweeps = getSweeps;

void cusolverDnTsyevd(Type type, Session& session, int job, int fillMode, int n, void* a, int lda, void* values,
                      void* /*work*/, int /*workSize*/, int* info) {
  eigen(type, session, job, fillMode, n, a, lda, values, info, /*batches*/ 1);
}

void cusolverDnTsyevj(Type type, Session& session, int job, int fillMode, int n, void* a, int lda, void* values,
                      void* /*work*/, int /*workSize*/, int* info, Jacobi& jacobi) {
  const Matrix matrix = triangleOf(matrixOf(a, type, n, n, lda), fillMode, math::Structure::Hermitian);
  jacobi.measure(session, matrix, n, n, arrayRegion(values, realOf(type), n),
                 [&] { eigen(type, session, job, fillMode, n, a, lda, values, info, /*batches*/ 1); });
}

void cusolverDnTsyevjBatched(Type type, Session& session, int job, int fillMode, int n, void* a, int lda, void* values,
                             void* /*work*/, int /*workSize*/, int* info, Jacobi& jacobi, int batches) {
  jacobi.wasBatch = n > 0;
  eigen(type, session, job, fillMode, n, a, lda, values, info, batches);
}

constexpr auto cusolverDnTheevd = cusolverDnTsyevd;
constexpr auto cusolverDnTheevj = cusolverDnTsyevj;
constexpr auto cusolverDnTheevjBatched = cusolverDnTsyevjBatched;

template <class... Batches>
void typedEigen(Session& session, const void* /*parameters*/, int job, int fillMode, int64_t n, cudaDataType type,
                void* a, int64_t lda, cudaDataType valueType, void* values, cudaDataType computeType,
                void* /*deviceWork*/, size_t /*deviceBytes*/, void* /*hostWork*/, size_t /*hostBytes*/, int* info,
                Batches... batches) {
  require(typeOf(valueType) == realOf(typeOf(type)), "real eigenvalues of the matrix's precision");
  eigen(sameType(type, {computeType}), session, job, fillMode, n, a, lda, values, info,
        /*batches, or 1*/ (batches * ... * 1));
}

constexpr auto cusolverDnXsyevd = typedEigen<>;
constexpr auto cusolverDnXsyevBatched = typedEigen<int64_t>;

void cusolverDnXgeev(Session& session, const void* /*parameters*/, int leftJob, int rightJob, int64_t n,
                     cudaDataType typeA, void* a, int64_t lda, cudaDataType valueType, void* values,
                     cudaDataType /*leftType*/, void* /*left*/, int64_t /*ldl*/, cudaDataType vectorType, void* right,
                     int64_t leading, cudaDataType computeType, void* /*deviceWork*/, size_t /*deviceBytes*/,
                     void* /*hostWork*/, size_t /*hostBytes*/, int* info) {
  if (wantsVectors(leftJob)) fail(Status::NotSupported, "left eigenvectors are not supported");
  const Type type = sameType(typeA, {wantsVectors(rightJob) ? vectorType : typeA, computeType}),
             eigenvalue = typeOf(valueType);
  require(eigenvalue == type || realOf(eigenvalue) == type, "eigenvalues of the matrix's precision");
  math::eigenGeneral(
      session.stream, squareOf(a, type, n, lda), arrayRegion(values, eigenvalue, isComplex(eigenvalue) ? n : 2 * n),
      consecutive({.data = right, .type = type, .rows = n, .columns = n, .leading = leading}, wantsVectors(rightJob)),
      info);
}

void cusolverDnTgesvd(Type type, Session& session, signed char leftJob, signed char rightJob, int64_t m, int64_t n,
                      void* a, int64_t lda, void* values, void* u, int64_t ldu, void* vh, int64_t ldvh, void* /*work*/,
                      int /*workSize*/, void* /*realWork*/, int* info) {
  for (const char job : {leftJob, rightJob})
    require(std::string_view("ASON").find(job) != std::string_view::npos, "a job of A, S, O or N");
  require(leftJob != 'O' || rightJob != 'O', "only one factor to replace the matrix");
  const int64_t order = std::min(m, n);
  math::decomposeSingular(
      session.stream, leftJob, rightJob, regionOf(a, type, m, n, lda), arrayRegion(values, realOf(type), order),
      consecutive({.data = u, .type = type, .rows = m, .columns = leftJob == 'A' ? m : order, .leading = ldu},
                  leftJob == 'A' || leftJob == 'S'),
      consecutive({.data = vh, .type = type, .rows = rightJob == 'A' ? n : order, .columns = n, .leading = ldvh},
                  rightJob == 'A' || rightJob == 'S'),
      info);
}

void cusolverDnXgesvd(Session& session, const void* /*parameters*/, signed char leftJob, signed char rightJob,
                      int64_t m, int64_t n, cudaDataType typeA, void* a, int64_t lda, cudaDataType valueType,
                      void* values, cudaDataType typeU, void* u, int64_t ldu, cudaDataType typeV, void* vh,
                      int64_t ldvh, cudaDataType computeType, void* /*deviceWork*/, size_t /*deviceBytes*/,
                      void* /*hostWork*/, size_t /*hostBytes*/, int* info) {
  require(typeOf(valueType) == realOf(typeOf(typeA)), "real singular values of the matrix's precision");
  cusolverDnTgesvd(sameType(typeA, {typeU, typeV, computeType}), session, leftJob, rightJob, m, n, a, lda, values, u,
                   ldu, vh, ldvh,
                   /*work*/ nullptr, /*workSize*/ 0, /*realWork*/ nullptr, info);
}

void cusolverDnTgesvdj(Type type, Session& session, int job, int economy, int m, int n, void* a, int lda, void* values,
                       void* u, int ldu, void* v, int ldv, void* /*work*/, int /*workSize*/, int* info,
                       Jacobi& jacobi) {
  jacobi.measure(session, matrixOf(a, type, m, n, lda), m, n, arrayRegion(values, realOf(type), std::min(m, n)), [&] {
    jacobiSvd(type, session, job, economy != 0, m, n, a, lda, values, u, ldu, v, ldv, info, /*batches*/ 1);
  });
}

void cusolverDnTgesvdjBatched(Type type, Session& session, int job, int m, int n, void* a, int lda, void* values,
                              void* u, int ldu, void* v, int ldv, void* /*work*/, int /*workSize*/, int* info,
                              Jacobi& jacobi, int batches) {
  jacobi.wasBatch = m > 0 && n > 0;
  jacobiSvd(type, session, job, /*economy*/ false, m, n, a, lda, values, u, ldu, v, ldv, info, batches);
}

void cusolverDnTgesvdaStridedBatched(Type type, Session& session, int job, int rank, int m, int n, const void* a,
                                     int lda, int64_t strideA, void* values, int64_t strideS, void* u, int ldu,
                                     int64_t strideU, void* v, int ldv, int64_t strideV, void* /*work*/,
                                     int /*workSize*/, int* info, double* residuals, int batches) {
  require(rank >= std::min(n, 1) && rank <= n && n <= m,
          "a rank of at most the columns, and no more columns than rows");
  math::decomposeTruncated(
      session.stream, strided(regionOf(a, type, m, n, lda), batches, strideA),
      strided(arrayRegion(values, realOf(type), rank), batches, strideS),
      strided(consecutive({.data = u, .type = type, .rows = m, .columns = rank, .leading = ldu}, wantsVectors(job)),
              batches, strideU),
      strided(consecutive({.data = v, .type = type, .rows = n, .columns = rank, .leading = ldv}, wantsVectors(job)),
              batches, strideV),
      info, residuals);
}

}  // namespace rewarp::api

#include "spectral.exports"
