// How much workspace each routine wants. LAPACK has its own, so the answer does not depend on the arguments, which the
// routine itself checks. It is not zero, because callers allocate what they are told, and not all of them expect that.

#include "api/cusolver/library.h"

namespace rewarp::api {

constexpr int kElements = 1;
constexpr size_t kBytes = 16;

void cusolverDnTgetrf_bufferSize(Type, Session&, int64_t /*m*/, int64_t /*n*/, const void* /*a*/, int64_t /*lda*/,
                                 int& elements) {
  elements = kElements;
}

void cusolverDnTpotrf_bufferSize(Type, Session&, int64_t /*fillMode*/, int64_t /*n*/, const void* /*a*/,
                                 int64_t /*lda*/, int& elements) {
  elements = kElements;
}

void cusolverDnTsytrf_bufferSize(Type, Session&, int64_t /*n*/, const void* /*a*/, int64_t /*lda*/, int& elements) {
  elements = kElements;
}

void cusolverDnTorgqr_bufferSize(Type, Session&, int64_t /*m*/, int64_t /*n*/, int64_t /*k*/, const void* /*a*/,
                                 int64_t /*lda*/, const void* /*tau*/, int& elements) {
  elements = kElements;
}

void cusolverDnTormqr_bufferSize(Type, Session&, int64_t /*side*/, int64_t /*operation*/, int64_t /*m*/, int64_t /*n*/,
                                 int64_t /*k*/, const void* /*a*/, int64_t /*lda*/, const void* /*tau*/,
                                 const void* /*c*/, int64_t /*ldc*/, int& elements) {
  elements = kElements;
}

void cusolverDnTsyevd_bufferSize(Type, Session&, int64_t /*job*/, int64_t /*fillMode*/, int64_t /*n*/,
                                 const void* /*a*/, int64_t /*lda*/, const void* /*values*/, int& elements) {
  elements = kElements;
}

void cusolverDnTsyevj_bufferSize(Type, Session&, int64_t /*job*/, int64_t /*fillMode*/, int64_t /*n*/,
                                 const void* /*a*/, int64_t /*lda*/, const void* /*values*/, int& elements,
                                 const void* /*jacobi*/) {
  elements = kElements;
}

void cusolverDnTsyevjBatched_bufferSize(Type, Session&, int64_t /*job*/, int64_t /*fillMode*/, int64_t /*n*/,
                                        const void* /*a*/, int64_t /*lda*/, const void* /*values*/, int& elements,
                                        const void* /*jacobi*/, int64_t /*batches*/) {
  elements = kElements;
}

void cusolverDnTgesvd_bufferSize(Type, Session&, int64_t /*m*/, int64_t /*n*/, int& elements) { elements = kElements; }

void cusolverDnTgesvdj_bufferSize(Type, Session&, int64_t /*job*/, int64_t /*economy*/, int64_t /*m*/, int64_t /*n*/,
                                  const void* /*a*/, int64_t /*lda*/, const void* /*values*/, const void* /*u*/,
                                  int64_t /*ldu*/, const void* /*v*/, int64_t /*ldv*/, int& elements,
                                  const void* /*jacobi*/) {
  elements = kElements;
}

void cusolverDnTgesvdjBatched_bufferSize(Type, Session&, int64_t /*job*/, int64_t /*m*/, int64_t /*n*/,
                                         const void* /*a*/, int64_t /*lda*/, const void* /*values*/, const void* /*u*/,
                                         int64_t /*ldu*/, const void* /*v*/, int64_t /*ldv*/, int& elements,
                                         const void* /*jacobi*/, int64_t /*batches*/) {
  elements = kElements;
}

void cusolverDnTgesvdaStridedBatched_bufferSize(Type, Session&, int64_t /*job*/, int64_t /*rank*/, int64_t /*m*/,
                                                int64_t /*n*/, const void* /*a*/, int64_t /*lda*/, int64_t /*strideA*/,
                                                const void* /*values*/, int64_t /*strideS*/, const void* /*u*/,
                                                int64_t /*ldu*/, int64_t /*strideU*/, const void* /*v*/,
                                                int64_t /*ldv*/, int64_t /*strideV*/, int& elements,
                                                int64_t /*batches*/) {
  elements = kElements;
}

constexpr auto cusolverDnTgeqrf_bufferSize = cusolverDnTgetrf_bufferSize;
constexpr auto cusolverDnTpotri_bufferSize = cusolverDnTpotrf_bufferSize;
constexpr auto cusolverDnTungqr_bufferSize = cusolverDnTorgqr_bufferSize;
constexpr auto cusolverDnTunmqr_bufferSize = cusolverDnTormqr_bufferSize;
constexpr auto cusolverDnTheevd_bufferSize = cusolverDnTsyevd_bufferSize;
constexpr auto cusolverDnTheevj_bufferSize = cusolverDnTsyevj_bufferSize;
constexpr auto cusolverDnTheevjBatched_bufferSize = cusolverDnTsyevjBatched_bufferSize;

void cusolverDnXgetrf_bufferSize(Session&, const void* /*parameters*/, int64_t /*m*/, int64_t /*n*/,
                                 cudaDataType /*typeA*/, const void* /*a*/, int64_t /*lda*/,
                                 cudaDataType /*computeType*/, size_t& deviceBytes, size_t& hostBytes) {
  deviceBytes = hostBytes = kBytes;
}

void cusolverDnXpotrf_bufferSize(Session&, const void* /*parameters*/, int64_t /*fillMode*/, int64_t /*n*/,
                                 cudaDataType /*typeA*/, const void* /*a*/, int64_t /*lda*/,
                                 cudaDataType /*computeType*/, size_t& deviceBytes, size_t& hostBytes) {
  deviceBytes = hostBytes = kBytes;
}

void cusolverDnXtrtri_bufferSize(Session&, int64_t /*fillMode*/, int64_t /*diagonal*/, int64_t /*n*/,
                                 cudaDataType /*typeA*/, const void* /*a*/, int64_t /*lda*/, size_t& deviceBytes,
                                 size_t& hostBytes) {
  deviceBytes = hostBytes = kBytes;
}

void cusolverDnXsytrs_bufferSize(Session&, int64_t /*fillMode*/, int64_t /*n*/, int64_t /*count*/,
                                 cudaDataType /*typeA*/, const void* /*a*/, int64_t /*lda*/, const void* /*pivots*/,
                                 cudaDataType /*typeB*/, const void* /*b*/, int64_t /*ldb*/, size_t& deviceBytes,
                                 size_t& hostBytes) {
  deviceBytes = hostBytes = kBytes;
}

void cusolverDnXgeqrf_bufferSize(Session&, const void* /*parameters*/, int64_t /*m*/, int64_t /*n*/,
                                 cudaDataType /*typeA*/, const void* /*a*/, int64_t /*lda*/, cudaDataType /*typeTau*/,
                                 const void* /*tau*/, cudaDataType /*computeType*/, size_t& deviceBytes,
                                 size_t& hostBytes) {
  deviceBytes = hostBytes = kBytes;
}

void cusolverDnXsyevd_bufferSize(Session&, const void* /*parameters*/, int64_t /*job*/, int64_t /*fillMode*/,
                                 int64_t /*n*/, cudaDataType /*typeA*/, const void* /*a*/, int64_t /*lda*/,
                                 cudaDataType /*valueType*/, const void* /*values*/, cudaDataType /*computeType*/,
                                 size_t& deviceBytes, size_t& hostBytes) {
  deviceBytes = hostBytes = kBytes;
}

void cusolverDnXsyevBatched_bufferSize(Session&, const void* /*parameters*/, int64_t /*job*/, int64_t /*fillMode*/,
                                       int64_t /*n*/, cudaDataType /*typeA*/, const void* /*a*/, int64_t /*lda*/,
                                       cudaDataType /*valueType*/, const void* /*values*/, cudaDataType /*computeType*/,
                                       size_t& deviceBytes, size_t& hostBytes, int64_t /*batches*/) {
  deviceBytes = hostBytes = kBytes;
}

void cusolverDnXgeev_bufferSize(Session&, const void* /*parameters*/, int64_t /*leftJob*/, int64_t /*rightJob*/,
                                int64_t /*n*/, cudaDataType /*typeA*/, const void* /*a*/, int64_t /*lda*/,
                                cudaDataType /*valueType*/, const void* /*values*/, cudaDataType /*leftType*/,
                                const void* /*left*/, int64_t /*ldl*/, cudaDataType /*rightType*/,
                                const void* /*right*/, int64_t /*ldr*/, cudaDataType /*computeType*/,
                                size_t& deviceBytes, size_t& hostBytes) {
  deviceBytes = hostBytes = kBytes;
}

void cusolverDnXgesvd_bufferSize(Session&, const void* /*parameters*/, int64_t /*leftJob*/, int64_t /*rightJob*/,
                                 int64_t /*m*/, int64_t /*n*/, cudaDataType /*typeA*/, const void* /*a*/,
                                 int64_t /*lda*/, cudaDataType /*valueType*/, const void* /*values*/,
                                 cudaDataType /*typeU*/, const void* /*u*/, int64_t /*ldu*/, cudaDataType /*typeV*/,
                                 const void* /*vh*/, int64_t /*ldvh*/, cudaDataType /*computeType*/,
                                 size_t& deviceBytes, size_t& hostBytes) {
  deviceBytes = hostBytes = kBytes;
}

}  // namespace rewarp::api

#include "workspace.exports"
