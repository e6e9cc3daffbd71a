// Handles, and the routines that solve linear systems.

#include "api/cusolver/library.h"

namespace rewarp::api {
namespace {

struct Solver : Session {
  cusolverDeterministicMode_t determinism = CUSOLVER_DETERMINISTIC_RESULTS;
};

struct Parameters : Object {
  static constexpr const char* kNoun = "set of parameters";
};

Version version() { return majorVersion() == 11 ? Version{11, 7, 5} : Version{12, 0, 4}; }

}  // namespace

int codeOf(Status status) {
  switch (status) {
    case Status::Ok: return CUSOLVER_STATUS_SUCCESS;
    case Status::NotInitialized:
    case Status::InvalidHandle: return CUSOLVER_STATUS_NOT_INITIALIZED;
    case Status::OutOfMemory: return CUSOLVER_STATUS_ALLOC_FAILED;
    case Status::InvalidValue: return CUSOLVER_STATUS_INVALID_VALUE;
    case Status::LaunchFailed: return CUSOLVER_STATUS_EXECUTION_FAILED;
    case Status::NotSupported: return CUSOLVER_STATUS_NOT_SUPPORTED;
    default: return CUSOLVER_STATUS_INTERNAL_ERROR;
  }
}

void admit() {}

void cusolverGetVersion(int& number) { number = version().major * 1000 + version().minor * 100 + version().patch; }
void cusolverGetProperty(libraryPropertyType type, int& value) { value = version().property(type); }

constexpr auto cusolverDnCreate = create<Solver, cusolverDnHandle_t>;
constexpr auto cusolverDnDestroy = destroy<Solver>;
constexpr auto cusolverDnCreateParams = create<Parameters, cusolverDnParams_t>;
constexpr auto cusolverDnDestroyParams = destroyIfAny<Parameters>;
void cusolverDnSetStream(Session& session, cudaStream_t stream) { session.stream = stream; }
void cusolverDnGetStream(Session& session, cudaStream_t& stream) { stream = session.stream; }
void cusolverDnGetDeterministicMode(Solver& solver, cusolverDeterministicMode_t& mode) { mode = solver.determinism; }

/// Results are the same from run to run in either mode.
void cusolverDnSetDeterministicMode(Solver& solver, cusolverDeterministicMode_t mode) {
  require(mode == CUSOLVER_DETERMINISTIC_RESULTS || mode == CUSOLVER_ALLOW_NON_DETERMINISTIC_RESULTS, "a known mode");
  solver.determinism = mode;
}

void cusolverDnTgetrf(Type type, Session& session, int m, int n, void* a, int lda, void* /*work*/, int* pivots,
                      int* info) {
  math::factorLu(session.stream, regionOf(a, type, m, n, lda), arrayRegion(pivots, Type::I32, std::min(m, n)), info);
}

void cusolverDnXgetrf(Session& session, const void* /*parameters*/, int64_t m, int64_t n, cudaDataType type, void* a,
                      int64_t lda, int64_t* pivots, cudaDataType computeType, void* /*deviceWork*/,
                      size_t /*deviceBytes*/, void* /*hostWork*/, size_t /*hostBytes*/, int* info) {
  math::factorLu(session.stream, regionOf(a, sameType(type, {computeType}), m, n, lda),
                 arrayRegion(pivots, Type::I64, std::min(m, n)), info);
}

void cusolverDnTgetrs(Type type, Session& session, int operation, int n, int count, const void* a, int lda,
                      const int* pivots, void* b, int ldb, int* info) {
  math::solveLu(session.stream, operationLetter(operation), squareOf(a, type, n, lda),
                arrayRegion(pivots, Type::I32, n), regionOf(b, type, n, count, ldb), info);
}

void cusolverDnXgetrs(Session& session, const void* /*parameters*/, int operation, int64_t n, int64_t count,
                      cudaDataType typeA, const void* a, int64_t lda, const int64_t* pivots, cudaDataType typeB,
                      void* b, int64_t ldb, int* info) {
  const Type type = sameType(typeA, {typeB});
  math::solveLu(session.stream, operationLetter(operation), squareOf(a, type, n, lda),
                arrayRegion(pivots, Type::I64, n), regionOf(b, type, n, count, ldb), info);
}

void cusolverDnTpotrf(Type type, Session& session, int fillMode, int64_t n, void* a, int64_t lda, void* /*work*/,
                      int /*workSize*/, int* info) {
  math::factorCholesky(session.stream, triangleLetter(fillMode), squareOf(a, type, n, lda), info);
}

void cusolverDnXpotrf(Session& session, const void* /*parameters*/, int fillMode, int64_t n, cudaDataType type, void* a,
                      int64_t lda, cudaDataType computeType, void* /*deviceWork*/, size_t /*deviceBytes*/,
                      void* /*hostWork*/, size_t /*hostBytes*/, int* info) {
  cusolverDnTpotrf(sameType(type, {computeType}), session, fillMode, n, a, lda, /*work*/ nullptr, /*workSize*/ 0, info);
}

void cusolverDnTpotrfBatched(Type type, Session& session, int fillMode, int n, const void* a, int lda, int* info,
                             int batches) {
  math::factorCholesky(session.stream, triangleLetter(fillMode), indirect(squareOf(a, type, n, lda), batches), info);
}

void cusolverDnTpotrs(Type type, Session& session, int fillMode, int64_t n, int64_t count, const void* a, int64_t lda,
                      void* b, int64_t ldb, int* info) {
  math::solveCholesky(session.stream, triangleLetter(fillMode), squareOf(a, type, n, lda),
                      regionOf(b, type, n, count, ldb), info);
}

void cusolverDnXpotrs(Session& session, const void* /*parameters*/, int fillMode, int64_t n, int64_t count,
                      cudaDataType typeA, const void* a, int64_t lda, cudaDataType typeB, void* b, int64_t ldb,
                      int* info) {
  cusolverDnTpotrs(sameType(typeA, {typeB}), session, fillMode, n, count, a, lda, b, ldb, info);
}

void cusolverDnTpotrsBatched(Type type, Session& session, int fillMode, int n, int count, const void* a, int lda,
                             const void* b, int ldb, int* info, int batches) {
  math::solveCholesky(session.stream, triangleLetter(fillMode), indirect(squareOf(a, type, n, lda), batches),
                      indirect(regionOf(b, type, n, count, ldb), batches), info);
}

void cusolverDnTpotri(Type type, Session& session, int fillMode, int n, void* a, int lda, void* /*work*/,
                      int /*workSize*/, int* info) {
  math::invertCholesky(session.stream, triangleLetter(fillMode), squareOf(a, type, n, lda), info);
}

void cusolverDnXtrtri(Session& session, int fillMode, int diagonal, int64_t n, cudaDataType type, void* a, int64_t lda,
                      void* /*deviceWork*/, size_t /*deviceBytes*/, void* /*hostWork*/, size_t /*hostBytes*/,
                      int* info) {
  math::invertTriangle(session.stream, triangleLetter(fillMode), isUnit(diagonal), squareOf(a, typeOf(type), n, lda),
                       info);
}

void cusolverDnTsytrf(Type type, Session& session, int fillMode, int n, void* a, int lda, int* pivots, void* /*work*/,
                      int /*workSize*/, int* info) {
  math::factorLdl(session.stream, triangleLetter(fillMode), squareOf(a, type, n, lda),
                  arrayRegion(pivots, Type::I32, n), info);
}

void cusolverDnXsytrs(Session& session, int fillMode, int64_t n, int64_t count, cudaDataType typeA, const void* a,
                      int64_t lda, const int64_t* pivots, cudaDataType typeB, void* b, int64_t ldb,
                      void* /*deviceWork*/, size_t /*deviceBytes*/, void* /*hostWork*/, size_t /*hostBytes*/,
                      int* info) {
  const Type type = sameType(typeA, {typeB});
  math::solveLdl(session.stream, triangleLetter(fillMode), squareOf(a, type, n, lda), arrayRegion(pivots, Type::I64, n),
                 regionOf(b, type, n, count, ldb), info);
}

void cusolverDnTgeqrf(Type type, Session& session, int64_t m, int64_t n, void* a, int64_t lda, void* tau,
                      void* /*work*/, int /*workSize*/, int* info) {
  math::factorQr(session.stream, regionOf(a, type, m, n, lda), arrayRegion(tau, type, std::min(m, n)), info);
}

void cusolverDnXgeqrf(Session& session, const void* /*parameters*/, int64_t m, int64_t n, cudaDataType typeA, void* a,
                      int64_t lda, cudaDataType typeTau, void* tau, cudaDataType computeType, void* /*deviceWork*/,
                      size_t /*deviceBytes*/, void* /*hostWork*/, size_t /*hostBytes*/, int* info) {
  cusolverDnTgeqrf(sameType(typeA, {typeTau, computeType}), session, m, n, a, lda, tau, /*work*/ nullptr,
                   /*workSize*/ 0, info);
}

void cusolverDnTorgqr(Type type, Session& session, int m, int n, int k, void* a, int lda, const void* tau,
                      void* /*work*/, int /*workSize*/, int* info) {
  require(k <= n && n <= m, "no more reflectors than columns, and no more columns than rows");
  math::formQ(session.stream, regionOf(a, type, m, n, lda), arrayRegion(tau, type, k), info);
}

void cusolverDnTormqr(Type type, Session& session, int side, int operation, int m, int n, int k, const void* a, int lda,
                      const void* tau, void* c, int ldc, void* /*work*/, int /*workSize*/, int* info) {
  const int order = sideLetter(side) == 'L' ? m : n;
  const char letter = operationLetter(operation);
  require(k <= order && (letter != 'T' || !isComplex(type)),
          "no more reflectors than the order of Q, and Q or its adjoint");
  math::applyQ(session.stream, sideLetter(side), letter == 'C' && !isComplex(type) ? 'T' : letter,
               regionOf(a, type, order, k, lda), arrayRegion(tau, type, k), regionOf(c, type, m, n, ldc), info);
}

constexpr auto cusolverDnTungqr = cusolverDnTorgqr;
constexpr auto cusolverDnTunmqr = cusolverDnTormqr;

}  // namespace rewarp::api

#include "library.exports"
