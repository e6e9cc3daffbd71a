// Matrix-vector routines. Each is a product or a substitution over some view of its matrix.

#include "api/cublas/library.h"

namespace rewarp::api {
namespace {

using math::Structure;

Matrix column(const void* data, Type type, int64_t n, int64_t increment) {
  require(increment != 0, "an increment other than zero");
  return vectorOf(data, type, n, increment);
}

/// In band storage, each column starts with its highest diagonal.
Matrix bandOf(const void* data, Type type, int64_t below, int64_t above, int64_t leading) {
  require(below >= 0 && above >= 0 && leading > below + above, "a leading dimension that holds the band");
  return {.data = data, .type = type, .columnStride = leading - 1, .offset = above, .below = below, .above = above};
}

Matrix halfBandOf(const void* data, Type type, int fillMode, Structure structure, int64_t band, int64_t leading) {
  const bool lower = triangleLetter(fillMode) == 'L';
  return triangleOf(bandOf(data, type, lower ? band : 0, lower ? 0 : band, leading), fillMode, structure, band);
}

/// y = alpha a x + beta y, where a is m by n.
void transform(Blas& blas, int64_t m, int64_t n, const void* alpha, const Matrix& a, const void* x, int64_t incx,
               const void* beta, void* y, int64_t incy) {
  const Matrix in = column(x, a.type, n, incx), out = column(y, a.type, m, incy);
  update(blas, a.type, n == 0 ? std::min<int64_t>(m, 0) : m, 1, n, blas.scalar(alpha, a.type), a, in,
         blas.scalar(beta, a.type), out);
}

template <bool kSolve>
void applyTriangle(Blas& blas, int operation, int64_t n, const Matrix& stored, void* x, int64_t incx) {
  require(n >= 0, "a size that is not negative");
  const Matrix a = applied(operation, stored), b = column(x, a.type, n, incx);
  kSolve ? math::substitute(blas.stream, {.m = n, .n = 1, .a = a, .b = b})
         : multiplyTriangle(blas, false, n, 1, {1}, a, b, b);
}

void updateRankOne(Blas& blas, int64_t n, const void* alpha, const void* x, int64_t incx, const Matrix& a) {
  const bool hermitian = a.structure == Structure::Hermitian;
  const Matrix v = column(x, a.type, n, incx);
  update(blas, a.type, n, n, 1, blas.scalar(alpha, hermitian ? realOf(a.type) : a.type), v, v.transposed(hermitian),
         {1}, a);
}

template <bool kIndirect>
void transformBatch(Type type, Type resultType, Blas& blas, int operation, int64_t m, int64_t n, const void* alpha,
                    const void* a, int64_t lda, int64_t strideA, const void* x, int64_t incx, int64_t strideX,
                    const void* beta, const void* y, int64_t incy, int64_t strideY, int64_t batches) {
  const auto batched = [](const Matrix& matrix, int64_t stride) {
    return kIndirect ? byAddress(matrix) : everyStride(matrix, stride);
  };
  const Matrix matrix = applied(operation, matrixOf(a, type, m, n, lda));
  if (operation != CUBLAS_OP_N) std::swap(m, n);
  const Type scale = arithmeticOf(type);
  // Though its manual forbids it, NVIDIA's gemv accepts an increment of zero for x.
  update(blas, scale, n == 0 ? 0 : m, 1, n, blas.scalar(alpha, scale), batched(matrix, strideA),
         batched(vectorOf(x, type, n, incx), strideX), blas.scalar(beta, scale),
         batched(column(y, resultType, m, incy), strideY), batches);
}

}  // namespace

void cublasTgemvStridedBatched(Type type, Blas& blas, int operation, int64_t m, int64_t n, const void* alpha,
                               const void* a, int64_t lda, int64_t strideA, const void* x, int64_t incx,
                               int64_t strideX, const void* beta, void* y, int64_t incy, int64_t strideY,
                               int64_t batches) {
  transformBatch<false>(type, type, blas, operation, m, n, alpha, a, lda, strideA, x, incx, strideX, beta, y, incy,
                        strideY, batches);
}

void cublasTgemvBatched(Type type, Blas& blas, int operation, int64_t m, int64_t n, const void* alpha, const void* a,
                        int64_t lda, const void* x, int64_t incx, const void* beta, const void* y, int64_t incy,
                        int64_t batches) {
  transformBatch<true>(type, type, blas, operation, m, n, alpha, a, lda, 0, x, incx, 0, beta, y, incy, 0, batches);
}

template <Type kType, Type kResult>
void mixedStrided(Blas& blas, int operation, int64_t m, int64_t n, const void* alpha, const void* a, int64_t lda,
                  int64_t strideA, const void* x, int64_t incx, int64_t strideX, const void* beta, void* y,
                  int64_t incy, int64_t strideY, int64_t batches) {
  transformBatch<false>(kType, kResult, blas, operation, m, n, alpha, a, lda, strideA, x, incx, strideX, beta, y, incy,
                        strideY, batches);
}

template <Type kType, Type kResult>
void mixedIndirect(Blas& blas, int operation, int64_t m, int64_t n, const void* alpha, const void* a, int64_t lda,
                   const void* x, int64_t incx, const void* beta, const void* y, int64_t incy, int64_t batches) {
  transformBatch<true>(kType, kResult, blas, operation, m, n, alpha, a, lda, 0, x, incx, 0, beta, y, incy, 0, batches);
}

constexpr auto cublasHSHgemvStridedBatched = mixedStrided<Type::F16, Type::F16>;
constexpr auto cublasHSSgemvStridedBatched = mixedStrided<Type::F16, Type::F32>;
constexpr auto cublasTSTgemvStridedBatched = mixedStrided<Type::BF16, Type::BF16>;
constexpr auto cublasTSSgemvStridedBatched = mixedStrided<Type::BF16, Type::F32>;
constexpr auto cublasHSHgemvBatched = mixedIndirect<Type::F16, Type::F16>;
constexpr auto cublasHSSgemvBatched = mixedIndirect<Type::F16, Type::F32>;
constexpr auto cublasTSTgemvBatched = mixedIndirect<Type::BF16, Type::BF16>;
constexpr auto cublasTSSgemvBatched = mixedIndirect<Type::BF16, Type::F32>;

void cublasTgemv_v2(Type type, Blas& blas, int operation, int64_t m, int64_t n, const void* alpha, const void* a,
                    int64_t lda, const void* x, int64_t incx, const void* beta, void* y, int64_t incy) {
  cublasTgemvStridedBatched(type, blas, operation, m, n, alpha, a, lda, 0, x, incx, 0, beta, y, incy, 0, 1);
}

void cublasTgbmv_v2(Type type, Blas& blas, int operation, int64_t m, int64_t n, int64_t below, int64_t above,
                    const void* alpha, const void* a, int64_t lda, const void* x, int64_t incx, const void* beta,
                    void* y, int64_t incy) {
  if (operation != CUBLAS_OP_N) std::swap(m, n);
  transform(blas, m, n, alpha, applied(operation, bandOf(a, type, below, above, lda)), x, incx, beta, y, incy);
}

template <Structure kStructure>
void mirrored(Type type, Blas& blas, int fillMode, int64_t n, const void* alpha, const void* a, int64_t lda,
              const void* x, int64_t incx, const void* beta, void* y, int64_t incy) {
  transform(blas, n, n, alpha, triangleOf(matrixOf(a, type, n, n, lda), fillMode, kStructure), x, incx, beta, y, incy);
}

/// A real Hermitian matrix is symmetric, so this serves both.
void cublasThbmv_v2(Type type, Blas& blas, int fillMode, int64_t n, int64_t band, const void* alpha, const void* a,
                    int64_t lda, const void* x, int64_t incx, const void* beta, void* y, int64_t incy) {
  transform(blas, n, n, alpha, halfBandOf(a, type, fillMode, Structure::Hermitian, band, lda), x, incx, beta, y, incy);
}

void cublasThpmv_v2(Type type, Blas& blas, int fillMode, int64_t n, const void* alpha, const void* a, const void* x,
                    int64_t incx, const void* beta, void* y, int64_t incy) {
  transform(blas, n, n, alpha, triangleOf(packedOf(a, type, n), fillMode, Structure::Hermitian), x, incx, beta, y,
            incy);
}

constexpr auto cublasTsymv_v2 = mirrored<Structure::Symmetric>;
constexpr auto cublasThemv_v2 = mirrored<Structure::Hermitian>;
constexpr auto cublasTsbmv_v2 = cublasThbmv_v2;
constexpr auto cublasTspmv_v2 = cublasThpmv_v2;

template <bool kSolve>
void fullTriangle(Type type, Blas& blas, int fillMode, int operation, int diagonal, int64_t n, const void* a,
                  int64_t lda, void* x, int64_t incx) {
  applyTriangle<kSolve>(blas, operation, n, triangleOf(matrixOf(a, type, n, n, lda), fillMode, diagonalOf(diagonal)), x,
                        incx);
}

template <bool kSolve>
void bandTriangle(Type type, Blas& blas, int fillMode, int operation, int diagonal, int64_t n, int64_t band,
                  const void* a, int64_t lda, void* x, int64_t incx) {
  applyTriangle<kSolve>(blas, operation, n, halfBandOf(a, type, fillMode, diagonalOf(diagonal), band, lda), x, incx);
}

template <bool kSolve>
void packedTriangle(Type type, Blas& blas, int fillMode, int operation, int diagonal, int64_t n, const void* a, void* x,
                    int64_t incx) {
  applyTriangle<kSolve>(blas, operation, n, triangleOf(packedOf(a, type, n), fillMode, diagonalOf(diagonal)), x, incx);
}

constexpr auto cublasTtrmv_v2 = fullTriangle<false>;
constexpr auto cublasTtrsv_v2 = fullTriangle<true>;
constexpr auto cublasTtbmv_v2 = bandTriangle<false>;
constexpr auto cublasTtbsv_v2 = bandTriangle<true>;
constexpr auto cublasTtpmv_v2 = packedTriangle<false>;
constexpr auto cublasTtpsv_v2 = packedTriangle<true>;

template <bool kConjugated>
void outer(Type type, Blas& blas, int64_t m, int64_t n, const void* alpha, const void* x, int64_t incx, const void* y,
           int64_t incy, void* a, int64_t lda) {
  update(blas, type, m, n, 1, blas.scalar(alpha, type), column(x, type, m, incx),
         column(y, type, n, incy).transposed(kConjugated), {1}, matrixOf(a, type, m, n, lda));
}

constexpr auto cublasTger_v2 = outer<false>;
constexpr auto cublasTgeru_v2 = outer<false>;
constexpr auto cublasTgerc_v2 = outer<true>;

template <Structure kStructure>
void rankOne(Type type, Blas& blas, int fillMode, int64_t n, const void* alpha, const void* x, int64_t incx, void* a,
             int64_t lda) {
  updateRankOne(blas, n, alpha, x, incx, triangleOf(matrixOf(a, type, n, n, lda), fillMode, kStructure));
}

void cublasThpr_v2(Type type, Blas& blas, int fillMode, int64_t n, const void* alpha, const void* x, int64_t incx,
                   void* a) {
  updateRankOne(blas, n, alpha, x, incx, triangleOf(packedOf(a, type, n), fillMode, Structure::Hermitian));
}

template <Structure kStructure>
void rankTwo(Type type, Blas& blas, int fillMode, int64_t n, const void* alpha, const void* x, int64_t incx,
             const void* y, int64_t incy, void* a, int64_t lda) {
  updateRankTwo(blas, n, 1, blas.scalar(alpha, type), column(x, type, n, incx), column(y, type, n, incy), {1},
                triangleOf(matrixOf(a, type, n, n, lda), fillMode, kStructure));
}

void cublasThpr2_v2(Type type, Blas& blas, int fillMode, int64_t n, const void* alpha, const void* x, int64_t incx,
                    const void* y, int64_t incy, void* a) {
  updateRankTwo(blas, n, 1, blas.scalar(alpha, type), column(x, type, n, incx), column(y, type, n, incy), {1},
                triangleOf(packedOf(a, type, n), fillMode, Structure::Hermitian));
}

constexpr auto cublasTsyr_v2 = rankOne<Structure::Symmetric>;
constexpr auto cublasTher_v2 = rankOne<Structure::Hermitian>;
constexpr auto cublasTspr_v2 = cublasThpr_v2;
constexpr auto cublasTsyr2_v2 = rankTwo<Structure::Symmetric>;
constexpr auto cublasTher2_v2 = rankTwo<Structure::Hermitian>;
constexpr auto cublasTspr2_v2 = cublasThpr2_v2;

}  // namespace rewarp::api

#include "level2.exports"
