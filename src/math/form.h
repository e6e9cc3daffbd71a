#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "math/portable/matrix.h"

// Our views of matrices in the terms of a BLAS whose integers have 32 bits.
namespace rewarp::math {

struct Form {
  char operation;  ///< 'N', 'T' or 'C'.
  int64_t leading;
};

inline std::optional<Form> formOf(const Matrix& matrix, int64_t rows, int64_t columns) {
  const bool conjugated = matrix.conjugated && isComplex(matrix.type);
  const auto leading = [](int64_t innerStride, int64_t inner, int64_t outerStride, int64_t outer) -> int64_t {
    if (innerStride != 1 && inner > 1) return 0;
    return outer == 1 ? inner : outerStride >= inner && outerStride <= INT32_MAX ? outerStride : 0;
  };
  if (const int64_t n = leading(matrix.rowStride, rows, matrix.columnStride, columns); n && !conjugated)
    return Form{'N', n};
  if (const int64_t t = leading(matrix.columnStride, columns, matrix.rowStride, rows))
    return Form{conjugated ? 'C' : 'T', t};
  return std::nullopt;
}

inline bool isBanded(const Matrix& matrix) {
  return matrix.packedOrder != 0 || (!matrix.isPlain() && std::max(matrix.below, matrix.above) != kUnbounded);
}

/// The same product, arranged so that the columns of the result are contiguous.
inline Product byColumns(Product product) {
  if (product.d.columnStride != 1 || product.d.rowStride == 1) return product;
  if (product.alpha.rowStride != 0 || product.beta.rowStride != 0) return product;
  std::swap(product.m, product.n);
  std::swap(product.a, product.b);
  for (Matrix* matrix : {&product.a, &product.b, &product.c, &product.d, &product.bias, &product.beforeActivation}) {
    *matrix = matrix->transposed();
  }
  return product;
}

/// The arguments of trsm that are not in the Substitution itself.
struct SubstitutionForm {
  Form a, b;
  char side, triangle, diagonal;
};

inline std::optional<SubstitutionForm> formOf(const Substitution& work) {
  const int64_t order = work.fromRight ? work.n : work.m;
  const std::optional<Form> a = formOf(work.a, order, order), b = formOf(work.b, work.m, work.n);
  if (!a || !b || b->operation != 'N' || isBanded(work.a) || std::max(work.m, work.n) > INT32_MAX) return std::nullopt;
  return SubstitutionForm{*a, *b, work.fromRight ? 'R' : 'L', (work.a.above == 0) == (a->operation == 'N') ? 'L' : 'U',
                          work.a.structure == Structure::UnitDiagonal ? 'U' : 'N'};
}

}  // namespace rewarp::math
