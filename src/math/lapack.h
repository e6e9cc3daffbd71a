#pragma once

#include <atomic>

#include "math/host.h"
#include "math/portable/matrix.h"

// Factorisations, by rocSOLVER or the host's LAPACK, in stream order. Each works on a whole batch, and stores LAPACK's
// `info` for each matrix unless that address is null. Pivots count from 1, and are I32 or I64. Letters are LAPACK's.
namespace rewarp::math {

/// Without `pivots`, rows are not exchanged.
void factorLu(Stream stream, Region a, Region pivots, int* info);
void solveLu(Stream stream, char operation, Region a, Region pivots, Region b, int* info);
void invertLu(Stream stream, Region a, Region pivots, Region inverse, int* info);
void invert(Stream stream, Region a, Region inverse, int* info);
void invertTriangle(Stream stream, char triangle, bool unit, Region a, int* info);

void factorCholesky(Stream stream, char triangle, Region a, int* info);
/// Stores one `info` for the whole batch.
void solveCholesky(Stream stream, char triangle, Region a, Region b, int* info);
void invertCholesky(Stream stream, char triangle, Region a, int* info);
/// Without `pivots`, rows are not exchanged.
void factorLdl(Stream stream, char triangle, Region a, Region pivots, int* info);
void solveLdl(Stream stream, char triangle, Region a, Region pivots, Region b, int* info);

void factorQr(Stream stream, Region a, Region tau, int* info);
void formQ(Stream stream, Region a, Region tau, int* info);
void applyQ(Stream stream, char side, char operation, Region a, Region tau, Region c, int* info);
void leastSquares(Stream stream, Region a, Region b, int* info);

/// LAPACK's gesvd.
void decomposeSingular(Stream stream, char leftJob, char rightJob, Region a, Region values, Region u, Region vh,
                       int* info);
/// Leaves `a` alone, and gives as many values and vectors as the regions hold: V itself, not its adjoint. `residuals`
/// is null or a host array for the norm of A V - U S.
void decomposeTruncated(Stream stream, Region a, Region values, Region u, Region v, int* info, double* residuals);

void eigenHermitian(Stream stream, bool vectors, char triangle, Region a, Region values, int* info);
/// Real `values` hold the real parts, then the imaginary parts. `right` may be absent.
void eigenGeneral(Stream stream, Region a, Region values, Region right, int* info);

/// How far the norm of a matrix's eigenvalues or singular values is from the matrix's own, which it should equal.
class Drift {
 public:
  /// Make it before the solver destroys the matrix.
  Drift(Stream stream, const Matrix& a, int64_t rows, int64_t columns);
  /// Stores it in stream order.
  void finish(const Region& values, std::shared_ptr<std::atomic<double>> result) const;

 private:
  void measure(const Matrix& a, int64_t rows, int64_t columns, int slot) const;

  Stream stream_;
  Scratch norms_;
};

}  // namespace rewarp::math
