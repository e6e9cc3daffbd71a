// Singular values and eigenvalues. The Jacobi forms use LAPACK's methods too, so they always run to full precision and
// give sorted values.

#include "api/cusolver/library.h"

namespace rewarp::api {
namespace {

struct Jacobi : Object {
  static constexpr const char* kNoun = "set of Jacobi parameters";
};

template <class Value>
void hint(Jacobi&, Value) {}

bool wantsVectors(int job) {
  require(job == CUSOLVER_EIG_MODE_NOVECTOR || job == CUSOLVER_EIG_MODE_VECTOR, "a known job");
  return job == CUSOLVER_EIG_MODE_VECTOR;
}

/// Matrices that follow each other with no gap, or nothing if they are not wanted.
Region consecutive(const void* data, Type type, int64_t rows, int64_t columns, int64_t leading, int64_t batches,
                   bool wanted = true) {
  return wanted ? strided(regionOf(data, type, rows, columns, leading), batches, leading * columns)
                : Region{.leading = 1};
}

void eigen(Type type, Session& session, int job, int fillMode, int64_t n, void* a, int64_t lda, void* values, int* info,
           int64_t batches) {
  math::eigenHermitian(session.stream, wantsVectors(job), triangleLetter(fillMode),
                       consecutive(a, type, n, n, lda, batches), arrayRegion(values, realOf(type), n, batches), info);
}

void jacobiSvd(Type type, Session& session, int job, bool economy, int m, int n, void* a, int lda, void* values,
               void* u, int ldu, void* v, int ldv, int* info, int batches) {
  const int order = std::min(m, n);
  math::decomposeTruncated(
      session.stream, consecutive(a, type, m, n, lda, batches), arrayRegion(values, realOf(type), order, batches),
      consecutive(u, type, m, economy ? order : m, ldu, batches, wantsVectors(job)),
      consecutive(v, type, n, economy ? order : n, ldv, batches, wantsVectors(job)), info, nullptr);
}

}  // namespace

constexpr auto cusolverDnCreateSyevjInfo = create<Jacobi, syevjInfo_t>;
constexpr auto cusolverDnDestroySyevjInfo = destroyIfAny<Jacobi>;
constexpr auto cusolverDnXsyevjSetTolerance = hint<double>;
constexpr auto cusolverDnXsyevjSetMaxSweeps = hint<int>;
constexpr auto cusolverDnXsyevjSetSortEig = hint<int>;
constexpr auto cusolverDnCreateGesvdjInfo = create<Jacobi, gesvdjInfo_t>;
constexpr auto cusolverDnDestroyGesvdjInfo = destroyIfAny<Jacobi>;
constexpr auto cusolverDnXgesvdjSetTolerance = hint<double>;
constexpr auto cusolverDnXgesvdjSetMaxSweeps = hint<int>;
constexpr auto cusolverDnXgesvdjSetSortEig = hint<int>;

using EigenQuery = Workspace<Number, Number, Number, Address, Number, Address>;
using TypedEigenQuery = Workspace<Address, Number, Number, Number, Number, Address, Number, Number, Address, Number>;
constexpr auto cusolverDnTsyevd_bufferSize = EigenQuery::elements<>;
constexpr auto cusolverDnTheevd_bufferSize = EigenQuery::elements<>;
constexpr auto cusolverDnTsyevj_bufferSize = EigenQuery::elements<Address>;
constexpr auto cusolverDnTheevj_bufferSize = EigenQuery::elements<Address>;
constexpr auto cusolverDnTsyevjBatched_bufferSize = EigenQuery::elements<Address, Number>;
constexpr auto cusolverDnTheevjBatched_bufferSize = EigenQuery::elements<Address, Number>;
constexpr auto cusolverDnXsyevd_bufferSize = TypedEigenQuery::bytes<>;
constexpr auto cusolverDnXsyevBatched_bufferSize = TypedEigenQuery::bytes<Number>;

void cusolverDnTsyevd(Type type, Session& session, int job, int fillMode, int n, void* a, int lda, void* values, void*,
                      int, int* info) {
  eigen(type, session, job, fillMode, n, a, lda, values, info, 1);
}

void cusolverDnTsyevj(Type type, Session& session, int job, int fillMode, int n, void* a, int lda, void* values, void*,
                      int, int* info, Jacobi&) {
  eigen(type, session, job, fillMode, n, a, lda, values, info, 1);
}

void cusolverDnTsyevjBatched(Type type, Session& session, int job, int fillMode, int n, void* a, int lda, void* values,
                             void*, int, int* info, Jacobi&, int batches) {
  eigen(type, session, job, fillMode, n, a, lda, values, info, batches);
}

constexpr auto cusolverDnTheevd = cusolverDnTsyevd;
constexpr auto cusolverDnTheevj = cusolverDnTsyevj;
constexpr auto cusolverDnTheevjBatched = cusolverDnTsyevjBatched;

template <class... Batches>
void typedEigen(Session& session, Address, int job, int fillMode, int64_t n, cudaDataType type, void* a, int64_t lda,
                cudaDataType valueType, void* values, cudaDataType, void*, size_t, void*, size_t, int* info,
                Batches... batches) {
  require(typeOf(valueType) == realOf(typeOf(type)), "real eigenvalues of the matrix's precision");
  eigen(typeOf(type), session, job, fillMode, n, a, lda, values, info, (batches * ... * 1));
}

constexpr auto cusolverDnXsyevd = typedEigen<>;
constexpr auto cusolverDnXsyevBatched = typedEigen<int64_t>;

constexpr auto cusolverDnXgeev_bufferSize =
    Workspace<Address, Number, Number, Number, Number, Address, Number, Number, Address, Number, Address, Number,
              Number, Address, Number, Number>::bytes<>;

void cusolverDnXgeev(Session& session, Address, int leftJob, int rightJob, int64_t n, cudaDataType typeA, void* a,
                     int64_t lda, cudaDataType valueType, void* values, cudaDataType, void*, int64_t,
                     cudaDataType vectorType, void* right, int64_t leading, cudaDataType, void*, size_t, void*, size_t,
                     int* info) {
  if (wantsVectors(leftJob)) fail(Status::NotSupported, "left eigenvectors are not supported");
  const Type type = sameType(typeA, {wantsVectors(rightJob) ? vectorType : typeA}), eigenvalue = typeOf(valueType);
  require(eigenvalue == type || realOf(eigenvalue) == type, "eigenvalues of the matrix's precision");
  math::eigenGeneral(session.stream, squareOf(a, type, n, lda),
                     arrayRegion(values, eigenvalue, isComplex(eigenvalue) ? n : 2 * n),
                     consecutive(right, type, n, n, leading, 1, wantsVectors(rightJob)), info);
}

constexpr auto cusolverDnTgesvd_bufferSize = Workspace<Number, Number>::elements<>;
constexpr auto cusolverDnXgesvd_bufferSize =
    Workspace<Address, Number, Number, Number, Number, Number, Address, Number, Number, Address, Number, Address,
              Number, Number, Address, Number, Number>::bytes<>;
constexpr auto cusolverDnTgesvdj_bufferSize = Workspace<Number, Number, Number, Number, Address, Number, Address,
                                                        Address, Number, Address, Number>::elements<Address>;
constexpr auto cusolverDnTgesvdjBatched_bufferSize =
    Workspace<Number, Number, Number, Address, Number, Address, Address, Number, Address, Number>::elements<Address,
                                                                                                            Number>;
constexpr auto cusolverDnTgesvdaStridedBatched_bufferSize =
    Workspace<Number, Number, Number, Number, Address, Number, Number, Address, Number, Address, Number, Number,
              Address, Number, Number>::elements<Number>;

void cusolverDnTgesvd(Type type, Session& session, signed char leftJob, signed char rightJob, int64_t m, int64_t n,
                      void* a, int64_t lda, void* values, void* u, int64_t ldu, void* vh, int64_t ldvh, void*, int,
                      void*, int* info) {
  for (const char job : {leftJob, rightJob})
    require(std::string_view("ASON").find(job) != std::string_view::npos, "a job of A, S, O or N");
  require(leftJob != 'O' || rightJob != 'O', "only one factor to replace the matrix");
  const int64_t order = std::min(m, n);
  math::decomposeSingular(
      session.stream, leftJob, rightJob, regionOf(a, type, m, n, lda), arrayRegion(values, realOf(type), order),
      consecutive(u, type, m, leftJob == 'A' ? m : order, ldu, 1, leftJob == 'A' || leftJob == 'S'),
      consecutive(vh, type, rightJob == 'A' ? n : order, n, ldvh, 1, rightJob == 'A' || rightJob == 'S'), info);
}

void cusolverDnXgesvd(Session& session, Address, signed char leftJob, signed char rightJob, int64_t m, int64_t n,
                      cudaDataType typeA, void* a, int64_t lda, cudaDataType valueType, void* values,
                      cudaDataType typeU, void* u, int64_t ldu, cudaDataType typeV, void* vh, int64_t ldvh,
                      cudaDataType, void*, size_t, void*, size_t, int* info) {
  require(typeOf(valueType) == realOf(typeOf(typeA)), "real singular values of the matrix's precision");
  cusolverDnTgesvd(sameType(typeA, {typeU, typeV}), session, leftJob, rightJob, m, n, a, lda, values, u, ldu, vh, ldvh,
                   nullptr, 0, nullptr, info);
}

void cusolverDnTgesvdj(Type type, Session& session, int job, int economy, int m, int n, void* a, int lda, void* values,
                       void* u, int ldu, void* v, int ldv, void*, int, int* info, Jacobi&) {
  jacobiSvd(type, session, job, economy != 0, m, n, a, lda, values, u, ldu, v, ldv, info, 1);
}

void cusolverDnTgesvdjBatched(Type type, Session& session, int job, int m, int n, void* a, int lda, void* values,
                              void* u, int ldu, void* v, int ldv, void*, int, int* info, Jacobi&, int batches) {
  jacobiSvd(type, session, job, false, m, n, a, lda, values, u, ldu, v, ldv, info, batches);
}

void cusolverDnTgesvdaStridedBatched(Type type, Session& session, int job, int rank, int m, int n, const void* a,
                                     int lda, int64_t strideA, void* values, int64_t strideS, void* u, int ldu,
                                     int64_t strideU, void* v, int ldv, int64_t strideV, void*, int, int* info,
                                     double* residuals, int batches) {
  require(rank >= 1 && rank <= n && n <= m, "a rank of at most the columns, and no more columns than rows");
  math::decomposeTruncated(session.stream, strided(regionOf(a, type, m, n, lda), batches, strideA),
                           strided(arrayRegion(values, realOf(type), rank), batches, strideS),
                           strided(consecutive(u, type, m, rank, ldu, 1, wantsVectors(job)), batches, strideU),
                           strided(consecutive(v, type, n, rank, ldv, 1, wantsVectors(job)), batches, strideV), info,
                           residuals);
}

}  // namespace rewarp::api

#include "spectral.exports"
