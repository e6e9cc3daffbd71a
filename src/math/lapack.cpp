#include "math/lapack.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "math/dense.h"
#include "math/fortran.h"
#include "math/rocm/providers.h"
#include "support/error.h"

namespace rewarp::math {
namespace {

using Wide = Complex<double>;

/// Marks a region that the caller may leave out.
Region optional(Region region) {
  if (region.data == nullptr) region.batches = 0;
  return region;
}

/// Calls `work` for each matrix of the first region's batch, with regions of one matrix, and stores what it returns.
void forEach(Stream stream, Regions regions, int* info, std::function<int(const Regions&)> work) {
  for (const Region& region : regions) {
    if (region.data == nullptr && !region.empty()) fail(Status::InvalidValue, "expected an array, not null");
    if (std::max(region.leading, region.columns) > INT32_MAX) fail(Status::NotSupported, "a dimension is 2^31 or more");
  }
  regions.push_back(written({info, Type::I32, 1, 1, 1, regions[0].batches}));
  runOnHost(stream, std::move(regions), [work = std::move(work)](const Regions& all) {
    Regions one = all;
    for (int64_t batch = 0; batch < all[0].batches; ++batch) {
      for (size_t i = 0; i < all.size(); ++i) {
        one[i].data = all[i].at(batch);
        one[i].indirect = false;
      }
      const int result = work(one);
      if (int* out = one.back().at<int>()) *out = result;
    }
  });
}

/// Enough memory for `count` elements of any type.
std::vector<Wide> room(Type type, int64_t count) { return std::vector<Wide>(count * bytesOf(type) / sizeof(Wide) + 1); }

/// `call(work, size, info)` is made twice: LAPACK answers a size of -1 with the size that it wants.
template <class Call>
int withWorkspace(Type type, const Call& call) {
  Wide answer{};
  int info = 0;
  call(&answer, -1, &info);
  // A float may have rounded the size down.
  const int size = std::min<double>(load<Wide>(&answer, type).re * (1 + 1e-6) + 1, INT32_MAX);
  call(room(type, size).data(), size, &info);
  return info;
}

Wide get(const Region& a, int64_t i, int64_t j = 0) { return load<Wide>(a.data, a.type, i + j * a.leading); }
void set(const Region& a, int64_t i, int64_t j, Wide value) { store(a.at(), a.type, i + j * a.leading, value); }

template <class Element>
void fill(const Region& a, const Element& element) {
  for (int64_t j = 0; j < a.columns && a.data != nullptr; ++j) {
    for (int64_t i = 0; i < a.rows; ++i) set(a, i, j, element(i, j));
  }
}

/// A matrix in memory of its own.
struct Temporary {
  Temporary(Type type, int64_t rows, int64_t columns)
      : memory(room(type, rows * columns)), region{memory.data(), type, rows, columns, std::max<int64_t>(rows, 1)} {}
  explicit Temporary(const Region& a) : Temporary(a.type, a.rows, a.columns) {
    fill(region, [&](int64_t i, int64_t j) { return get(a, i, j); });
  }

  std::vector<Wide> memory;
  Region region;
};

/// LAPACK's iterative routines answer a NaN by writing to standard output. `triangle` is 'L', 'U', or 'A' for all.
bool refuseUnlessFinite(const Region& a, char triangle, const Region& values) {
  for (int64_t j = 0; j < a.columns; ++j) {
    for (int64_t i = triangle == 'L' ? j : 0; i < (triangle == 'U' ? j + 1 : a.rows); ++i) {
      if (const Wide x = get(a, i, j); std::isfinite(x.re) && std::isfinite(x.im)) continue;
      fill(values, [](int64_t, int64_t) { return Wide{NAN, NAN}; });
      return true;
    }
  }
  return false;
}

/// Absent pivots are those that exchange nothing.
std::vector<int> readPivots(const Region& pivots, int64_t count) {
  std::vector<int> result(count + 1);
  std::iota(result.begin(), result.end(), 1);
  if (pivots.data == nullptr) return result;
  for (int64_t i = 0; i < count; ++i)
    result[i] = pivots.type == Type::I64 ? pivots.at<int64_t>()[i] : pivots.at<int>()[i];
  if (std::any_of(result.begin(), result.end() - 1, [&](int row) { return row == 0 || row > count || row < -count; })) {
    fail(Status::InvalidValue, "a pivot names no row of the matrix");
  }
  return result;
}

void writePivots(const std::vector<int>& values, const Region& pivots) {
  if (pivots.type == Type::I64) {
    std::copy_n(values.begin(), pivots.rows, pivots.at<int64_t>());
  } else {
    std::copy_n(values.begin(), pivots.rows, pivots.at<int>());
  }
}

template <class T>
int eliminateInOrder(const Region& a) {
  int info = 0;
  for (int64_t k = 0; k < std::min(a.rows, a.columns); ++k) {
    T* pivot = a.at<T>() + k * a.leading;
    if (pivot[k] == T{} && info == 0) info = k + 1;
    for (int64_t i = k + 1; i < a.rows && pivot[k] != T{}; ++i) pivot[i] = pivot[i] / pivot[k];
    for (int64_t j = k + 1; j < a.columns; ++j) {
      T* column = a.at<T>() + j * a.leading;
      for (int64_t i = k + 1; i < a.rows; ++i) column[i] = column[i] - pivot[i] * column[k];
    }
  }
  return info;
}

int invertFactors(const Fortran& getrs, const Region& a, const std::vector<int>& pivots, const Region& inverse) {
  for (int64_t i = 0; i < a.rows; ++i) {
    if (get(a, i, i) == Wide{}) return i + 1;
  }
  int info = 0;
  fill(inverse, [](int64_t i, int64_t j) { return Wide{i == j ? 1. : 0., 0}; });
  getrs('N', a.rows, a.rows, a.data, a.leading, pivots.data(), inverse.data, inverse.leading, &info);
  return info;
}

/// L D L' or U' D U, with D on the diagonal.
int eliminateSymmetricInOrder(const Region& a, char triangle) {
  const auto lower = [&](int64_t i, int64_t j) { return triangle == 'L' ? get(a, i, j) : get(a, j, i); };
  const auto setLower = [&](int64_t i, int64_t j, Wide value) {
    triangle == 'L' ? set(a, i, j, value) : set(a, j, i, value);
  };
  for (int64_t k = 0; k < a.rows; ++k) {
    if (lower(k, k) == Wide{}) return k + 1;
    for (int64_t j = k + 1; j < a.rows; ++j) {
      const Wide factor = lower(j, k) / lower(k, k);
      for (int64_t i = j; i < a.rows; ++i) setLower(i, j, lower(i, j) - lower(i, k) * factor);
      setLower(j, k, factor);
    }
  }
  return 0;
}

/// The Frobenius norm of A V - U S, over the columns that U has.
double residualOfTriplets(const Region& a, const Region& values, const Region& u, const Region& v) {
  double residual = 0;
  for (int64_t j = 0; j < (u.empty() ? 0 : u.columns); ++j) {
    for (int64_t i = 0; i < a.rows; ++i) {
      Wide difference = -get(u, i, j) * get(values, j);
      for (int64_t k = 0; k < a.columns; ++k) difference = difference + get(a, i, k) * get(v, k, j);
      residual = std::hypot(residual, difference.re, difference.im);
    }
  }
  return residual;
}

Matrix viewOf(const Region& a) {
  return {
      .data = a.data, .type = a.type, .columnStride = a.leading, .batchStride = a.batchStride, .indirect = a.indirect};
}

int callGesvd(const Fortran& gesvd, char leftJob, char rightJob, const Region& a, const Region& values, const Region& u,
              const Region& vh) {
  if (refuseUnlessFinite(a, 'A', values)) return std::min(a.rows, a.columns);
  auto reals = room(Type::F64, 5 * std::min(a.rows, a.columns));
  return withWorkspace(a.type, [&](void* work, int size, int* info) {
    const auto call = [&](auto... last) {
      gesvd(leftJob, rightJob, a.rows, a.columns, a.data, a.leading, values.data, u.data, u.leading, vh.data,
            vh.leading, work, size, last...);
    };
    isComplex(a.type) ? call(reals.data(), info) : call(info);
  });
}

}  // namespace

void factorLu(Stream stream, Region a, Region pivots, int* info) {
  if (rocm::factorLu(stream, a, pivots, info)) return;
  forEach(stream, {written(a), written(optional(pivots))}, info,
          [=, getrf = Fortran(a.type, "getrf")](const Regions& r) {
            int result = 0;
            if (pivots.data == nullptr) {
              withType(a.type, [&]<class T>(T) { result = eliminateInOrder<T>(r[0]); });
              return result;
            }
            std::vector<int> order(pivots.rows + 1);
            getrf(a.rows, a.columns, r[0].data, a.leading, order.data(), &result);
            writePivots(order, r[1]);
            return result;
          });
}

void solveLu(Stream stream, char operation, Region a, Region pivots, Region b, int* info) {
  if (rocm::solveLu(stream, operation, a, pivots, b, info)) return;
  forEach(stream, {a, optional(pivots), written(b)}, info, [=, getrs = Fortran(a.type, "getrs")](const Regions& r) {
    int result = 0;
    getrs(operation, a.rows, b.columns, r[0].data, a.leading, readPivots(r[1], a.rows).data(), r[2].data, b.leading,
          &result);
    return result;
  });
}

void invertLu(Stream stream, Region a, Region pivots, Region inverse, int* info) {
  forEach(stream, {a, optional(pivots), written(inverse)}, info, [getrs = Fortran(a.type, "getrs")](const Regions& r) {
    // The inverse may replace the factors.
    return invertFactors(getrs, Temporary(r[0]).region, readPivots(r[1], r[0].rows), r[2]);
  });
}

void invert(Stream stream, Region a, Region inverse, int* info) {
  const Fortran getrf(a.type, "getrf"), getrs(a.type, "getrs");
  forEach(stream, {a, written(inverse)}, info, [=](const Regions& r) {
    const Temporary factors(r[0]);
    std::vector<int> pivots(a.rows + 1);
    int result = 0;
    getrf(a.rows, a.rows, factors.region.data, factors.region.leading, pivots.data(), &result);
    return invertFactors(getrs, factors.region, pivots, r[1]);
  });
}

void invertTriangle(Stream stream, char triangle, bool unit, Region a, int* info) {
  forEach(stream, {written(a)}, info, [=, trtri = Fortran(a.type, "trtri")](const Regions& r) {
    int result = 0;
    trtri(triangle, unit ? 'U' : 'N', a.rows, r[0].data, a.leading, &result);
    for (int64_t i = 0; unit && i < a.rows; ++i) set(r[0], i, i, {1, 0});
    return result;
  });
}

void factorCholesky(Stream stream, char triangle, Region a, int* info) {
  // Not every release of OpenBLAS and rocSOLVER takes a NaN for a failure.
  if (rocm::factorCholesky(stream, triangle, a, info)) {
    const CholeskyCheck work{.factor = viewOf(a), .n = a.rows, .batches = a.batches, .info = info};
    return launch(stream, vectorPtx, "find_nan", info != nullptr ? a.batches : 0, work);
  }
  forEach(stream, {written(a)}, info, [=, potrf = Fortran(a.type, "potrf")](const Regions& r) {
    int result = 0;
    potrf(triangle, a.rows, r[0].data, a.leading, &result);
    for (int i = 0; i < (result == 0 ? a.rows : result); ++i) {
      if (std::isnan(get(r[0], i, i).re)) return i + 1;
    }
    return result;
  });
}

void invertCholesky(Stream stream, char triangle, Region a, int* info) {
  forEach(stream, {written(a)}, info, [=, potri = Fortran(a.type, "potri")](const Regions& r) {
    int result = 0;
    potri(triangle, a.rows, r[0].data, a.leading, &result);
    return result;
  });
}

void solveCholesky(Stream stream, char triangle, Region a, Region b, int* info) {
  if (rocm::solveCholesky(stream, triangle, a, b, info)) return;
  forEach(stream, {a, written(b)}, nullptr, [=, potrs = Fortran(a.type, "potrs")](const Regions& r) {
    int result = 0;
    potrs(triangle, a.rows, b.columns, r[0].data, a.leading, r[1].data, b.leading, &result);
    return result;
  });
  forEach(stream, {Region{}}, info, [](const Regions&) { return 0; });
}

void factorLdl(Stream stream, char triangle, Region a, Region pivots, int* info) {
  forEach(stream, {written(a), written(optional(pivots))}, info,
          [=, sytrf = Fortran(a.type, "sytrf")](const Regions& r) {
            if (pivots.data == nullptr) return eliminateSymmetricInOrder(r[0], triangle);
            return withWorkspace(a.type, [&](void* work, int size, int* result) {
              sytrf(triangle, a.rows, r[0].data, a.leading, r[1].data, work, size, result);
            });
          });
}

void solveLdl(Stream stream, char triangle, Region a, Region pivots, Region b, int* info) {
  forEach(stream, {a, optional(pivots), written(b)}, info, [=, sytrs = Fortran(a.type, "sytrs")](const Regions& r) {
    int result = 0;
    // Without pivots the upper triangle is the transpose of the lower, which is not LAPACK's way.
    const bool transposed = pivots.data == nullptr && triangle == 'U';
    const Temporary lower(a.type, transposed ? a.rows : 0, transposed ? a.rows : 0);
    fill(lower.region, [&](int64_t i, int64_t j) { return get(r[0], j, i); });
    const Region& factors = transposed ? lower.region : r[0];
    sytrs(transposed ? 'L' : triangle, a.rows, b.columns, factors.data, factors.leading,
          readPivots(r[1], a.rows).data(), r[2].data, b.leading, &result);
    return result;
  });
}

void factorQr(Stream stream, Region a, Region tau, int* info) {
  if (rocm::factorQr(stream, a, tau, info)) return;
  forEach(stream, {written(a), written(tau)}, info, [=, geqrf = Fortran(a.type, "geqrf")](const Regions& r) {
    if (a.empty()) return 0;
    return withWorkspace(a.type, [&](void* work, int size, int* result) {
      geqrf(a.rows, a.columns, r[0].data, a.leading, r[1].data, work, size, result);
    });
  });
}

void formQ(Stream stream, Region a, Region tau, int* info) {
  if (rocm::formQ(stream, a, tau, info)) return;
  forEach(stream, {written(a), tau}, info, [=, orgqr = Fortran(a.type, "orgqr", "ungqr")](const Regions& r) {
    return withWorkspace(a.type, [&](void* work, int size, int* result) {
      orgqr(a.rows, a.columns, tau.rows, r[0].data, a.leading, r[1].data, work, size, result);
    });
  });
}

void applyQ(Stream stream, char side, char operation, Region a, Region tau, Region c, int* info) {
  if (rocm::applyQ(stream, side, operation, a, tau, c, info)) return;
  forEach(stream, {a, tau, written(c)}, info, [=, ormqr = Fortran(a.type, "ormqr", "unmqr")](const Regions& r) {
    // LAPACK changes the reflectors for a moment, and another stream may be reading them.
    const Temporary copy(r[0]);
    return withWorkspace(a.type, [&](void* work, int size, int* result) {
      ormqr(side, operation, c.rows, c.columns, tau.rows, copy.region.data, copy.region.leading, r[1].data, r[2].data,
            c.leading, work, size, result);
    });
  });
}

void leastSquares(Stream stream, Region a, Region b, int* info) {
  forEach(stream, {written(a), written(b)}, info, [=, gels = Fortran(a.type, "gels")](const Regions& r) {
    // LAPACK calls a matrix of zeros solved.
    bool zero = !a.empty();
    for (int64_t i = 0; zero && i < a.rows; ++i) zero = get(r[0], i) == Wide{};
    if (zero) return 1;
    // With no right-hand side, LAPACK would not factor the matrix either.
    const Temporary spare(a.type, a.rows, 1);
    const Region& sides = b.columns > 0 ? r[1] : spare.region;
    return withWorkspace(a.type, [&](void* work, int size, int* result) {
      gels('N', a.rows, a.columns, sides.columns, r[0].data, a.leading, sides.data, sides.leading, work, size, result);
    });
  });
}

void decomposeSingular(Stream stream, char leftJob, char rightJob, Region a, Region values, Region u, Region vh,
                       int* info) {
  forEach(stream, {written(a), written(values), written(u), written(vh)}, info,
          [=, gesvd = Fortran(a.type, "gesvd")](const Regions& r) {
            return callGesvd(gesvd, leftJob, rightJob, r[0], r[1], r[2], r[3]);
          });
}

void decomposeTruncated(Stream stream, Region a, Region values, Region u, Region v, int* info, double* residuals) {
  const Regions regions{a, written(values), written(u), written(v)};
  forEach(stream, regions, info, [=, gesvd = Fortran(a.type, "gesvd")](const Regions& r) mutable {
    const int64_t order = std::min(a.rows, a.columns), full = std::max(u.columns, v.columns) > order;
    const char job = u.empty() && v.empty() ? 'N' : full ? 'A' : 'S';
    const Temporary copy(r[0]), all(values.type, order, 1);
    const Temporary left(a.type, a.rows, job == 'N' ? 0 : full ? a.rows : order);
    const Temporary right(a.type, full ? a.columns : order, job == 'N' ? 0 : a.columns);
    const int result = callGesvd(gesvd, job, job, copy.region, all.region, left.region, right.region);
    fill(r[1], [&](int64_t i, int64_t) { return get(all.region, i); });
    fill(r[2], [&](int64_t i, int64_t j) { return get(left.region, i, j); });
    fill(r[3], [&](int64_t i, int64_t j) { return conjugate(get(right.region, j, i)); });
    if (residuals != nullptr) *residuals++ = residualOfTriplets(r[0], r[1], r[2], r[3]);
    return result == 0 ? 0 : static_cast<int>(order + 1);
  });
  if (residuals != nullptr) synchronize(stream);
}

void eigenHermitian(Stream stream, bool vectors, char triangle, Region a, Region values, int* info) {
  if (rocm::eigenHermitian(stream, vectors, triangle, a, values, info)) return;
  forEach(stream, {written(a), written(values)}, info,
          [=, syevd = Fortran(a.type, "syevd", "heevd")](const Regions& r) -> int {
            if (refuseUnlessFinite(r[0], triangle, r[1])) return a.rows;
            const int64_t n = a.rows, realCount = std::min<int64_t>(1 + 5 * n + (vectors ? 2 * n * n : 0), INT32_MAX);
            auto reals = room(Type::F64, isComplex(a.type) ? realCount : 0);
            std::vector<int> integers(3 + 5 * n);
            return withWorkspace(a.type, [&](void* work, int size, int* result) {
              const auto call = [&](auto... middle) {
                syevd(vectors ? 'V' : 'N', triangle, n, r[0].data, a.leading, r[1].data, work, size, middle...,
                      integers.data(), integers.size(), result);
              };
              isComplex(a.type) ? call(reals.data(), realCount) : call();
            });
          });
}

Drift::Drift(Stream stream, const Matrix& a, int64_t rows, int64_t columns)
    : stream_(stream), norms_(stream, 2 * sizeof(double)) {
  measure(a, rows, columns, 0);
}

void Drift::finish(const Region& values, std::shared_ptr<std::atomic<double>> result) const {
  measure(viewOf(values), values.rows, 1, 1);
  runOnHost(stream_, {{.data = norms_.data(), .type = Type::F64, .rows = 2}},
            [result = std::move(result)](const Regions& r) {
              *result = std::abs(r[0].at<double>()[0] - r[0].at<double>()[1]);
            });
}

void Drift::measure(const Matrix& a, int64_t rows, int64_t columns, int slot) const {
  const Reduction norm{.kind = Reduction::Kind::Norm,
                       .n = rows * columns,
                       .x = a,
                       .rows = rows,
                       .result = static_cast<double*>(norms_.data()) + slot,
                       .resultType = Type::F64};
  reduce(stream_, norm, false);
}

void eigenGeneral(Stream stream, Region a, Region values, Region right, int* info) {
  forEach(stream, {written(a), written(values), written(right)}, info,
          [=, geev = Fortran(a.type, "geev")](const Regions& r) -> int {
            if (refuseUnlessFinite(r[0], 'A', r[1])) return a.rows;
            const int64_t n = a.rows;
            const Temporary parts(realOf(a.type), n, 2);
            const char* real = parts.region.at<char>();
            const int outcome = withWorkspace(a.type, [&](void* work, int size, int* result) {
              const char job = right.empty() ? 'N' : 'V';
              if (isComplex(a.type)) {
                geev('N', job, n, r[0].data, a.leading, r[1].data, work, 1, r[2].data, right.leading, work, size, real,
                     result);
              } else {
                geev('N', job, n, r[0].data, a.leading, real, real + n * bytesOf(a.type), work, 1, r[2].data,
                     right.leading, work, size, result);
              }
            });
            if (isComplex(a.type)) return outcome;
            fill(r[1], [&](int64_t i, int64_t) {
              return Wide{get(parts.region, i).re, i < n ? get(parts.region, i, 1).re : 0};
            });
            return outcome;
          });
}

}  // namespace rewarp::math
