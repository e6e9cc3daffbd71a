#pragma once

#include <cusparse.h>

#include "api/maths.h"
#include "math/sparse.h"

namespace rewarp::api {

using math::Dense;
using math::Sparse;

struct SparseMatrix : Object, Sparse {
  static constexpr const char* kNoun = "sparse matrix descriptor";
};

/// Describes a vector too, as one column.
struct DenseMatrix : Object, Dense {
  static constexpr const char* kNoun = "dense matrix or vector descriptor";
};

/// The descriptor of the older functions.
struct MatrixTraits : Object {
  static constexpr const char* kNoun = "matrix descriptor";

  cusparseMatrixType_t type = CUSPARSE_MATRIX_TYPE_GENERAL;
  cusparseFillMode_t fillMode = CUSPARSE_FILL_MODE_LOWER;
  cusparseDiagType_t diagonal = CUSPARSE_DIAG_TYPE_NON_UNIT;
  cusparseIndexBase_t base = CUSPARSE_INDEX_BASE_ZERO;
};

/// No routine needs the caller's buffer. Some tell a size query from the real call by a null buffer, so it is not
/// empty.
inline constexpr size_t kBufferBytes = 16;

inline int64_t baseOf(int base) {
  require(base == CUSPARSE_INDEX_BASE_ZERO || base == CUSPARSE_INDEX_BASE_ONE, "an index base of zero or one");
  return base;
}

inline Sparse sparseOf(Sparse::Format format, int64_t rows, int64_t columns, int64_t count, int base,
                       const Region& major, const Region& minor, const Region& values) {
  require(rows >= 0 && columns >= 0 && count >= 0, "sizes that are not negative");
  Sparse sparse{format, rows, columns, count, baseOf(base), major, minor, values};
  sparse.fitRegions();
  return sparse;
}

template <class View>
View applied(int operation, View view) {
  const char letter = operationLetter(operation);
  view.transposed ^= letter != 'N';
  view.conjugated = letter == 'C';
  return view;
}

/// Waits for work on the host whose result the caller needs now.
inline void await(Session& session) { math::synchronize(session.stream); }

}  // namespace rewarp::api
