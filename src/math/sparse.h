#pragma once

#include <memory>

#include "math/host.h"
#include "math/portable/matrix.h"

// Sparse linear algebra. Products with compressed rows are a kernel, and the rest runs on the host in stream order.
namespace rewarp::math {

/// Sizes count blocks, which are single elements unless `block` says otherwise.
struct Sparse {
  enum class Format : uint8_t { Rows, Columns, Coordinates };

  Format format = Format::Rows;
  int64_t rows = 0, columns = 0, count = 0, base = 0;
  /// Where each row or column starts, or for coordinates the row of each entry; then the other index of each entry.
  Region major, minor, values;
  int64_t block = 1;
  bool blocksByRows = false;
  bool upper = false, unitDiagonal = false;  ///< For solving. They describe the matrix before it is transposed.
  bool transposed = false, conjugated = false;

  int64_t height() const { return (transposed ? columns : rows) * block; }
  int64_t width() const { return (transposed ? rows : columns) * block; }

  /// Makes the regions as long as the sizes say.
  void fitRegions();
};

struct Dense {
  Region region;
  bool transposed = false, conjugated = false;

  int64_t height() const { return transposed ? region.columns : region.rows; }
  int64_t width() const { return transposed ? region.rows : region.columns; }
};

/// A matrix that has been computed on the host and waits to be stored, sorted by rows.
struct Entry {
  int64_t row, column;
  Complex<double> value;
};
using Entries = std::vector<Entry>;

/// c = alpha a b + beta c
void multiply(Stream stream, const Scalar& alpha, const Sparse& a, const Dense& b, const Scalar& beta, const Dense& c);
/// The same, for only the entries that c has.
void multiply(Stream stream, const Scalar& alpha, const Dense& a, const Dense& b, const Scalar& beta, const Sparse& c);

/// Finds the x for which a x = alpha b, where only one triangle of a counts.
void solve(Stream stream, const Scalar& alpha, const Sparse& a, const Dense& b, const Dense& x);
/// Stores the index of the first block with a zero on the diagonal, or -1.
void findZeroPivot(Stream stream, const Sparse& a, std::shared_ptr<int64_t> position);

/// Both keep entries that are zero. The result is ready when the stream gets there.
std::shared_ptr<Entries> product(Stream stream, const Sparse& a, const Sparse& b);
std::shared_ptr<Entries> sum(Stream stream, const Scalar& alpha, const Sparse& a, const Scalar& beta, const Sparse& b);
std::shared_ptr<Entries> entriesOf(Stream stream, const Sparse& a);
std::shared_ptr<Entries> nonzerosOf(Stream stream, const Dense& a);

/// c = alpha entries + beta c, in those arrays of c that are present.
void assign(Stream stream, const Sparse& c, std::shared_ptr<Entries> entries, const Scalar& alpha = {1},
            const Scalar& beta = {});
void assign(Stream stream, const Dense& c, std::shared_ptr<Entries> entries);

}  // namespace rewarp::math
