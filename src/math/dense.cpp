#include "math/dense.h"

#include <algorithm>

#include "math/fortran.h"
#include "math/rocm/providers.h"
#include "support/error.h"

namespace rewarp::math {
namespace {

void requireData(const Matrix& matrix) {
  if (matrix.data == nullptr) fail(Status::InvalidValue, "expected a matrix or vector, not null");
}

bool suitsPlainKernel(const Product& product) {
  const Type type = product.a.type;
  const bool narrow = type == Type::F32 || type == Type::F16 || type == Type::BF16;
  const auto suits = [&](const Matrix& matrix) {
    return matrix.type == type && matrix.isPlain() && (matrix.rowStride == 1 || matrix.columnStride == 1);
  };
  return narrow && product.compute == Type::F32 && suits(product.a) && suits(product.b) &&
         std::min(product.m, product.n) > 32 && product.k <= INT32_MAX;
}

/// The part from row i and column j on. Off the diagonal, the caller keeps to the stored triangle.
Matrix from(Matrix matrix, int64_t i, int64_t j) {
  matrix.offset += i * matrix.rowStride + j * matrix.columnStride;
  if (i != j) {
    matrix.below = matrix.above = kUnbounded;
    matrix.structure = Structure::General;
  }
  return matrix;
}

/// Halves the triangle until it is small, so that most of the work is in products.
void substituteFromLeft(Stream stream, const Substitution& work) {
  constexpr int64_t kSmall = 32;
  const bool fullTriangle = work.a.packedOrder == 0 && std::max(work.a.below, work.a.above) == kUnbounded;
  if (work.m <= kSmall || !fullTriangle || work.alpha.isZero()) {
    return launch(stream, vectorPtx, variant("substitute", work.b.type), work.n * work.batches, work);
  }
  const bool forward = work.a.above == 0;
  const int64_t half = work.m / 2, rest = work.m - half;
  const int64_t first = forward ? 0 : rest, second = forward ? half : 0;
  const Matrix solved = from(work.b, first, 0), pending = from(work.b, second, 0);
  substituteFromLeft(stream, {half, work.n, work.batches, work.alpha, from(work.a, first, first), solved});
  multiply(stream, {.m = rest,
                    .n = work.n,
                    .k = half,
                    .batches = work.batches,
                    .alpha = {-1},
                    .beta = work.alpha,
                    .a = from(work.a, second, first),
                    .b = solved,
                    .c = pending,
                    .d = pending,
                    .compute = work.b.type});
  substituteFromLeft(stream, {rest, work.n, work.batches, {1}, from(work.a, second, second), pending});
}

}  // namespace

bool isSkinny(int64_t m, int64_t n) { return std::min(m, n) <= 8; }

Slicing slicingFor(int64_t results, int64_t depth, bool depthIsContiguous) {
  constexpr int64_t kBusyThreads = 1 << 16, kWarp = 32, kLeastShare = 8;
  Slicing slicing{1, depthIsContiguous};
  while (slicing.slices < kThreads && slicing.slices * kLeastShare < depth &&
         (results * slicing.slices < kBusyThreads || (depthIsContiguous && slicing.slices < kWarp))) {
    slicing.slices *= 2;
  }
  return slicing;
}

void multiply(Stream stream, Product product) {
  if (product.m == 0 || product.n == 0 || product.batches == 0) return;
  if (product.alpha.isZero()) product.k = 0;
  if (product.k > 0) requireData(product.a), requireData(product.b);
  if (!product.beta.isZero()) requireData(product.c);
  requireData(product.d);
  if (prefersHost() && hasFortran() && multiplyOnHost(stream, product)) return;
  if (rocm::multiplyByBlasLt(stream, product) || rocm::multiplyByBlas(stream, product)) return;

  if (isSkinny(product.m, product.n) || product.k == 0) {
    const int64_t results = product.m * product.n * product.batches;
    const bool contiguous = (product.m >= product.n ? product.a.columnStride : product.b.rowStride) == 1;
    const Sliced<Product> work{product, slicingFor(results, product.k, contiguous)};
    return launch(stream, productPtx, variant("sliced", product.compute), results * work.slicing.slices, work);
  }
  const bool plain = suitsPlainKernel(product);
  const int64_t size = plain ? 128 : 64,
                tiles = piecesOf(product.m, size) * piecesOf(product.n, size) * product.batches;
  const std::string kernel = plain ? variant("plain", product.a.type) : variant("tiled", product.compute);
  launchBlocks(stream, productPtx, kernel, tiles, kThreads, &product);
}

void substitute(Stream stream, const Substitution& work) {
  if (work.m == 0 || work.n == 0 || work.batches == 0) return;
  if (!work.alpha.isZero()) requireData(work.a);
  requireData(work.b);
  if (prefersHost() && hasFortran() && substituteOnHost(stream, work)) return;
  if (rocm::substitute(stream, work)) return;
  if (!work.fromRight) return substituteFromLeft(stream, work);
  substituteFromLeft(stream, {work.n, work.m, work.batches, work.alpha, work.a.transposed(), work.b.transposed()});
}

void combine(Stream stream, const Combination& work) {
  using Kind = Combination::Kind;
  if (work.m <= 0 || work.n <= 0 || work.batches <= 0) return;
  const bool sum = work.kind == Kind::Sum;
  if (!sum || !work.alpha.isZero()) requireData(work.a);
  if (work.kind > Kind::Sum || (sum && !work.beta.isZero())) requireData(work.b);
  if (work.kind < Kind::Swap) requireData(work.c);
  bool complex = false, wide = false;
  for (const Matrix* matrix : {&work.a, &work.b, &work.c}) {
    complex |= isComplex(matrix->type);
    wide |= realOf(arithmeticOf(matrix->type)) == Type::F64;
  }
  const Type type = complex ? (wide ? Type::C64 : Type::C32) : wide ? Type::F64 : Type::F32;
  launch(stream, vectorPtx, variant("combine", type), work.m * work.n * work.batches, work);
}

void reduce(Stream stream, Reduction work, bool toHost) {
  constexpr int64_t kShare = 16 * kThreads, kMostBlocks = 1024;
  if (work.result == nullptr) fail(Status::InvalidValue, "expected a place for the result, not null");
  if (work.n > 0) requireData(work.x);
  if (work.n > 0 && work.kind == Reduction::Kind::Dot) requireData(work.y);
  const int64_t blocks = std::min(piecesOf(work.n, kShare), kMostBlocks);
  work.partialCount = blocks > 1 ? blocks : 0;
  const Scratch scratch(stream, (work.partialCount + toHost) * sizeof(Reduction::Partial));
  work.partials = static_cast<Reduction::Partial*>(scratch.data());
  void* const result = work.result;
  if (toHost) work.result = work.partials + work.partialCount;
  launchBlocks(stream, vectorPtx, "reduce", work.partialCount, kThreads, &work);
  launchBlocks(stream, vectorPtx, "reduce", 1, kThreads, &work);
  if (!toHost) return;
  copyBytes(stream, result, work.result, bytesOf(work.resultType));
  synchronize(stream);
}

}  // namespace rewarp::math
