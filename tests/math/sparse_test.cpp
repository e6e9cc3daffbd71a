#define DISABLE_CUSPARSE_DEPRECATED
#include <cusparse.h>

#include <array>

#include "math/harness.h"

namespace {

using Integers = std::vector<int>;
constexpr auto kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr auto kZeroBased = CUSPARSE_INDEX_BASE_ZERO;

/// A random matrix with a third of its elements, compressed by rows. `full` keeps the diagonal and makes it large.
struct Pattern {
  Pattern(Kind kind, int rows, int columns, bool full = false, int base = 0)
      : kind(kind), rows(rows), columns(columns), base(base), dense(rows * columns), offsets{base} {
    const Numbers random = randomNumbers(kind, rows * columns);
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        const Number value = full && i == j ? 4 : random[i + j * rows];
        if (value.real() < 0.3) continue;
        values.push_back(dense[i + j * rows] = value);
        rowOf.push_back(i + base);
        columnOf.push_back(j + base);
      }
      offsets.push_back(values.size() + base);
    }
  }

  Kind kind;
  int rows, columns, base;
  Numbers dense, values;
  Integers offsets, rowOf, columnOf;
};

class Sparse : public testing::Test {
 protected:
  void SetUp() override {
    OK(cusparseCreate(&h));
    OK(cusparseCreateMatDescr(&traits));
  }

  void TearDown() override {
    OK(cusparseDestroyMatDescr(traits));
    OK(cusparseDestroy(h));
  }

  const Array& keep(Array array) { return *arrays.emplace_back(std::make_unique<Array>(std::move(array))); }
  const Array& buffer() { return keep({kZ, Numbers(bytes / 16 + 1)}); }

  /// As columns, the arrays describe the transpose. The values are the last array that is kept.
  cusparseSpMatDescr_t describe(const Pattern& p, cusparseFormat_t format = CUSPARSE_FORMAT_CSR, Kind index = kInt) {
    const Array &major = keep(Array::ofIntegers(format == CUSPARSE_FORMAT_COO ? p.rowOf : p.offsets, index)),
                &minor = keep(Array::ofIntegers(p.columnOf, index));
    const Array& values = keep({p.kind, p.values});
    const auto type = index.partBytes == 8 ? CUSPARSE_INDEX_64I : CUSPARSE_INDEX_32I;
    const auto base = static_cast<cusparseIndexBase_t>(p.base);
    cusparseSpMatDescr_t d = nullptr;
    if (format == CUSPARSE_FORMAT_CSR)
      cusparseCreateCsr(&d, p.rows, p.columns, p.values.size(), major, minor, values, type, type, base, p.kind.type);
    if (format == CUSPARSE_FORMAT_CSC)
      cusparseCreateCsc(&d, p.columns, p.rows, p.values.size(), major, minor, values, type, type, base, p.kind.type);
    if (format == CUSPARSE_FORMAT_COO)
      cusparseCreateCoo(&d, p.rows, p.columns, p.values.size(), major, minor, values, type, base, p.kind.type);
    owned.emplace_back(d, cusparseDestroySpMat);
    return d;
  }

  cusparseDnMatDescr_t matrix(const Array& a, int rows, int columns, bool byRows = false) {
    cusparseDnMatDescr_t d = nullptr;
    cusparseCreateDnMat(&d, rows, columns, byRows ? columns : rows, a, a.kind.type,
                        byRows ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL);
    owned.emplace_back(d, cusparseDestroyDnMat);
    return d;
  }

  cusparseDnVecDescr_t vector(const Array& a) {
    cusparseDnVecDescr_t d = nullptr;
    cusparseCreateDnVec(&d, a.host.size(), a, a.kind.type);
    owned.emplace_back(d, cusparseDestroyDnVec);
    return d;
  }

  Numbers expanded(cusparseSpMatDescr_t a, Kind kind, int rows, int columns) {
    const Array dense = Array::ofNaNs(kind, rows * columns);
    EXPECT_EQ(cusparseSparseToDense_bufferSize(h, a, matrix(dense, rows, columns), CUSPARSE_SPARSETODENSE_ALG_DEFAULT,
                                               &bytes),
              0);
    EXPECT_EQ(cusparseSparseToDense(h, a, matrix(dense, rows, columns), CUSPARSE_SPARSETODENSE_ALG_DEFAULT, buffer()),
              0);
    return dense.read();
  }

  /// An empty result, and then the arrays for it once its size is known.
  cusparseSpMatDescr_t result(Kind kind, int rows, int columns) {
    cusparseSpMatDescr_t d = nullptr;
    resultOffsets = &keep(Array::random(kInt, rows + 1));
    cusparseCreateCsr(&d, rows, columns, 0, *resultOffsets, nullptr, nullptr, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                      kZeroBased, kind.type);
    owned.emplace_back(d, cusparseDestroySpMat);
    return d;
  }

  void allocate(cusparseSpMatDescr_t d, Kind kind) {
    int64_t rows = 0, columns = 0, count = 0;
    OK(cusparseSpMatGetSize(d, &rows, &columns, &count));
    OK(cusparseCsrSetPointers(d, *resultOffsets, keep(Array::random(kInt, count)), keep(Array::ofNaNs(kind, count))));
  }

  cusparseHandle_t h = nullptr;
  cusparseMatDescr_t traits = nullptr;
  size_t bytes = 0;
  const Array* resultOffsets = nullptr;
  std::vector<std::unique_ptr<Array>> arrays;
  std::vector<std::shared_ptr<const void>> owned;
};

TEST_F(Sparse, ProductsWithDenseOperands) {
  for (int choice = 0; choice < 12; ++choice) {
    const Kind kind = choice % 2 ? kZ : kS;
    const auto format = std::array{CUSPARSE_FORMAT_CSR, CUSPARSE_FORMAT_CSC, CUSPARSE_FORMAT_COO}[choice / 4];
    const auto op = static_cast<cusparseOperation_t>(choice / 2 % 2 * (kind.complex() ? 2 : 1));
    const Pattern p(kind, 9, 7, false, choice % 3 == 0);
    const auto a = describe(p, format, choice % 2 ? kLong : kInt);
    const Element left = applied(op, view(p.dense, 9, format == CUSPARSE_FORMAT_CSC));
    const int m = (op != kPlain) == (format == CUSPARSE_FORMAT_CSC) ? 9 : 7, k = 16 - m;
    const Array x = Array::random(kind, k), y = Array::random(kind, m), b = Array::random(kind, k * 3),
                c = Array::ofNaNs(kind, m * 3);
    const Value alpha(kind, {2, 1}), zero(kind, 0);
    OK(cusparseSpMV_bufferSize(h, op, alpha, a, vector(x), alpha, vector(y), kind.type, CUSPARSE_SPMV_ALG_DEFAULT,
                               &bytes));
    OK(cusparseSpMV(h, op, alpha, a, vector(x), alpha, vector(y), kind.type, CUSPARSE_SPMV_ALG_DEFAULT, buffer()));
    EXPECT_TRUE(holds(y, updated(y.host, m, 1, m, alpha.number, times(left, view(x.host, k), k), alpha.number)))
        << choice;
    OK(cusparseSpMM_bufferSize(h, op, kPlain, alpha, a, matrix(b, k, 3, true), zero, matrix(c, m, 3, true), kind.type,
                               CUSPARSE_SPMM_ALG_DEFAULT, &bytes));
    OK(cusparseSpMM(h, op, kPlain, alpha, a, matrix(b, k, 3, true), zero, matrix(c, m, 3, true), kind.type,
                    CUSPARSE_SPMM_ALG_DEFAULT, buffer()));
    EXPECT_TRUE(holds(c, updated(c.host, 3, m, 3, alpha.number, applied(1, times(left, view(b.host, 3, 1), k)), 0)))
        << choice;
  }
}

TEST_F(Sparse, BatchesOfProducts) {
  // [1 2; 0 3] and [4 5; 6 0], times a column each. NVIDIA's library reads only the first matrix's offsets.
  const Array offsets(kInt, {0, 2, 3, 0, 2, 3}), columns(kInt, {0, 1, 1, 0, 1, 0}), values(kS, {1, 2, 3, 4, 5, 6});
  const Array b(kS, {1, 2, 3, 4}), c(kS, Numbers(4));
  const float one = 1, zero = 0;
  const auto right = matrix(b, 2, 1), result = matrix(c, 2, 1);
  cusparseSpMatDescr_t a = nullptr;
  OK(cusparseSetStream(h, nullptr));
  OK(cusparseCreateCsr(&a, 2, 2, 3, offsets, columns, values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, kZeroBased,
                       CUDA_R_32F));
  OK(cusparseCsrSetStridedBatch(a, 2, 3, 3));
  OK(cusparseDnMatSetStridedBatch(right, 2, 2));
  OK(cusparseDnMatSetStridedBatch(result, 2, 2));
  OK(cusparseSpMM_bufferSize(h, kPlain, kPlain, &one, a, right, &zero, result, CUDA_R_32F, CUSPARSE_SPMM_CSR_ALG2,
                             &bytes));
  OK(cusparseSpMM(h, kPlain, kPlain, &one, a, right, &zero, result, CUDA_R_32F, CUSPARSE_SPMM_CSR_ALG2, buffer()));
  EXPECT_TRUE(holds(c, {5, 6, 32, 18}));
  OK(cusparseDestroySpMat(a));
}

TEST_F(Sparse, SampledProduct) {
  const Pattern p(kD, 6, 5);
  const auto c = describe(p);
  const Array &values = *arrays.back(), a = Array::random(kD, 24), b = Array::random(kD, 20), two(kD, {2});
  OK(cusparseSetPointerMode(h, CUSPARSE_POINTER_MODE_DEVICE));
  OK(cusparseSDDMM_bufferSize(h, kPlain, kPlain, two, matrix(a, 6, 4), matrix(b, 4, 5), two, c, CUDA_R_64F,
                              CUSPARSE_SDDMM_ALG_DEFAULT, &bytes));
  const Array& space = buffer();
  const auto left = matrix(a, 6, 4), right = matrix(b, 4, 5);
  OK(cusparseSDDMM_preprocess(h, kPlain, kPlain, two, left, right, two, c, CUDA_R_64F, CUSPARSE_SDDMM_ALG_DEFAULT,
                              space));
  OK(cusparseSDDMM(h, kPlain, kPlain, two, left, right, two, c, CUDA_R_64F, CUSPARSE_SDDMM_ALG_DEFAULT, space));
  const Element product = times(view(a.host, 6), view(b.host, 4), 4);
  EXPECT_TRUE(holds(
      values,
      updated(p.values, p.values.size(), 1, 1, 2, [&](int e, int) { return product(p.rowOf[e], p.columnOf[e]); }, 2)));
}

TEST_F(Sparse, SparseProductAndSum) {
  const Pattern p(kD, 8, 8), q(kD, 8, 8);
  const auto a = describe(p), b = describe(q), c = result(kD, 8, 8);
  const double two = 2, zero = 0, minus = -1;
  cusparseSpGEMMDescr_t state = nullptr;
  OK(cusparseSpGEMM_createDescr(&state));
  for (const auto step : {cusparseSpGEMM_workEstimation, cusparseSpGEMM_compute}) {
    OK(step(h, kPlain, kPlain, &two, a, b, &zero, c, CUDA_R_64F, CUSPARSE_SPGEMM_DEFAULT, state, &bytes, nullptr));
    OK(step(h, kPlain, kPlain, &two, a, b, &zero, c, CUDA_R_64F, CUSPARSE_SPGEMM_DEFAULT, state, &bytes, buffer()));
  }
  allocate(c, kD);
  OK(cusparseSpGEMM_copy(h, kPlain, kPlain, &two, a, b, &zero, c, CUDA_R_64F, CUSPARSE_SPGEMM_DEFAULT, state));
  OK(cusparseSpGEMM_destroyDescr(state));
  EXPECT_TRUE(isClose(expanded(c, kD, 8, 8),
                      updated(p.dense, 8, 8, 8, 2, times(view(p.dense, 8), view(q.dense, 8), 8), 0), 1e-14));

  const auto array = [&](int i) -> const Array& { return *arrays[i]; };
  const int countP = p.values.size(), countQ = q.values.size();
  const Array offsets = Array::random(kInt, 9), columns = Array::random(kInt, 64), values = Array::ofNaNs(kD, 64);
  int count = 0;
  OK(cusparseDcsrgeam2_bufferSizeExt(h, 8, 8, &two, traits, countP, array(2), array(0), array(1), &minus, traits,
                                     countQ, array(5), array(3), array(4), traits, values, offsets, columns, &bytes));
  const Array& space = buffer();
  OK(cusparseXcsrgeam2Nnz(h, 8, 8, traits, countP, array(0), array(1), traits, countQ, array(3), array(4), traits,
                          offsets, &count, space));
  OK(cusparseDcsrgeam2(h, 8, 8, &two, traits, countP, array(2), array(0), array(1), &minus, traits, countQ, array(5),
                       array(3), array(4), traits, values, offsets, columns, space));
  cusparseSpMatDescr_t sum = nullptr;
  OK(cusparseCreateCsr(&sum, 8, 8, count, offsets, columns, values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, kZeroBased,
                       CUDA_R_64F));
  EXPECT_TRUE(isClose(expanded(sum, kD, 8, 8), updated(q.dense, 8, 8, 8, 2, view(p.dense, 8), -1), 0));
  OK(cusparseDestroySpMat(sum));
}

TEST_F(Sparse, TriangularSolves) {
  for (int choice = 0; choice < 8; ++choice) {
    int upper = choice % 2, unit = choice / 2 % 2;
    const auto op = static_cast<cusparseOperation_t>(choice / 4 * 2);
    const Pattern p(kZ, 7, 7, true);
    const auto a = describe(p);
    const Array b = Array::random(kZ, 14), x(kZ, Numbers(14));
    const auto right = matrix(b, 7, 2), solution = matrix(x, 7, 2);
    const Value one(kZ, 1);
    cusparseSpSMDescr_t state = nullptr;
    OK(cusparseSpMatSetAttribute(a, CUSPARSE_SPMAT_FILL_MODE, &upper, 4));
    OK(cusparseSpMatSetAttribute(a, CUSPARSE_SPMAT_DIAG_TYPE, &unit, 4));
    OK(cusparseSpSM_createDescr(&state));
    OK(cusparseSpSM_bufferSize(h, op, kPlain, one, a, right, solution, CUDA_C_64F, CUSPARSE_SPSM_ALG_DEFAULT, state,
                               &bytes));
    OK(cusparseSpSM_analysis(h, op, kPlain, one, a, right, solution, CUDA_C_64F, CUSPARSE_SPSM_ALG_DEFAULT, state,
                             buffer()));
    OK(cusparseSpSM_solve(h, op, kPlain, one, a, right, solution, CUDA_C_64F, CUSPARSE_SPSM_ALG_DEFAULT, state));
    const Element triangle = [&](int i, int j) {
      return unit && i == j ? 1 : (upper ? i <= j : i >= j) ? p.dense[i + j * 7] : 0;
    };
    EXPECT_TRUE(isClose(tabulate(7, 2, times(applied(op, triangle), view(x.read(), 7), 7)), b.host, 1e-12)) << choice;
    OK(cusparseSpSM_destroyDescr(state));

    const Array column(kZ, tabulate(7, 1, view(b.host, 7))), y(kZ, Numbers(7));
    const auto known = vector(column), unknown = vector(y);
    const auto algorithm = CUSPARSE_SPSV_ALG_DEFAULT;
    cusparseSpSVDescr_t single = nullptr;
    OK(cusparseSpSV_createDescr(&single));
    OK(cusparseSpSV_bufferSize(h, op, one, a, known, unknown, CUDA_C_64F, algorithm, single, &bytes));
    OK(cusparseSpSV_analysis(h, op, one, a, known, unknown, CUDA_C_64F, algorithm, single, buffer()));
    OK(cusparseSpSV_solve(h, op, one, a, known, unknown, CUDA_C_64F, algorithm, single));
    EXPECT_TRUE(holds(y, tabulate(7, 1, view(x.read(), 7)))) << choice;
    OK(cusparseSpSV_destroyDescr(single));
  }
}

TEST_F(Sparse, BlocksMultiplyAndSolve) {
  // The blocks, by rows, of [2 0 0 0; 1 2 0 0; 3 4 1 0; 5 6 7 1].
  const Array values(kS, {2, 0, 1, 2, 3, 4, 5, 6, 1, 0, 7, 1}), offsets(kInt, {0, 1, 3}), columns(kInt, {0, 0, 1});
  const Array x(kS, {1, 2, 3, 4}), y(kS, Numbers(4)), back(kS, Numbers(4)),
      singular(kS, {2, 0, 1, 2, 3, 4, 5, 6, 1, 0, 7, 0});
  const float one = 1, zero = 0;
  const auto byRows = CUSPARSE_DIRECTION_ROW;
  const auto policy = CUSPARSE_SOLVE_POLICY_NO_LEVEL;
  bsrsv2Info_t info = nullptr;
  int size = 0, position = 0;
  OK(cusparseSbsrmv(h, byRows, kPlain, 2, 2, 3, &one, traits, values, offsets, columns, 2, x, &zero, y));
  EXPECT_TRUE(holds(y, {2, 5, 14, 42}));
  OK(cusparseCreateBsrsv2Info(&info));
  OK(cusparseSbsrsv2_bufferSize(h, byRows, kPlain, 2, 3, traits, values, offsets, columns, 2, info, &size));
  bytes = size;
  const Array& space = buffer();
  OK(cusparseSbsrsv2_analysis(h, byRows, kPlain, 2, 3, traits, values, offsets, columns, 2, info, policy, space));
  OK(cusparseSbsrsv2_solve(h, byRows, kPlain, 2, 3, &one, traits, values, offsets, columns, 2, info, y, back, policy,
                           space));
  OK(cusparseXbsrsv2_zeroPivot(h, info, &position));
  EXPECT_TRUE(holds(back, x.host) && position == -1);
  OK(cusparseSbsrsv2_solve(h, byRows, kPlain, 2, 3, &one, traits, singular, offsets, columns, 2, info, y, back, policy,
                           space));
  EXPECT_EQ(cusparseXbsrsv2_zeroPivot(h, info, &position), CUSPARSE_STATUS_ZERO_PIVOT);
  EXPECT_EQ(position, 1);
  OK(cusparseDestroyBsrsv2Info(info));
}

TEST_F(Sparse, BlocksWithSeveralColumns) {
  // The blocks, by columns and counted from 1, of [1 2 3 4; 0 1 5 6; 0 0 1 7; 0 0 0 1].
  const Array values(kD, {1, 0, 2, 1, 3, 5, 4, 6, 1, 0, 7, 1}), offsets(kInt, {1, 3, 4}), columns(kInt, {1, 2, 2});
  const Array x(kD, {1, 2, 3, 4, 0, 0, 0, 1}), y(kD, Numbers(8)), back(kD, Numbers(8));
  const double one = 1, zero = 0;
  const auto byColumns = CUSPARSE_DIRECTION_COLUMN;
  const auto policy = CUSPARSE_SOLVE_POLICY_NO_LEVEL;
  bsrsm2Info_t info = nullptr;
  int size = 0, position = 0;
  OK(cusparseSetMatType(traits, CUSPARSE_MATRIX_TYPE_GENERAL));
  OK(cusparseSetMatIndexBase(traits, CUSPARSE_INDEX_BASE_ONE));
  OK(cusparseDbsrmm(h, byColumns, kPlain, kPlain, 2, 2, 2, 3, &one, traits, values, offsets, columns, 2, x, 4, &zero, y,
                    4));
  EXPECT_TRUE(holds(y, {30, 41, 31, 4, 4, 6, 7, 1}));
  OK(cusparseSetMatFillMode(traits, CUSPARSE_FILL_MODE_UPPER));
  OK(cusparseSetMatDiagType(traits, CUSPARSE_DIAG_TYPE_UNIT));
  OK(cusparseCreateBsrsm2Info(&info));
  OK(cusparseDbsrsm2_bufferSize(h, byColumns, kPlain, kPlain, 2, 2, 3, traits, values, offsets, columns, 2, info,
                                &size));
  bytes = size;
  const Array& space = buffer();
  OK(cusparseDbsrsm2_analysis(h, byColumns, kPlain, kPlain, 2, 2, 3, traits, values, offsets, columns, 2, info, policy,
                              space));
  OK(cusparseDbsrsm2_solve(h, byColumns, kPlain, kPlain, 2, 2, 3, &one, traits, values, offsets, columns, 2, info, y, 4,
                           back, 4, policy, space));
  OK(cusparseXbsrsm2_zeroPivot(h, info, &position));
  EXPECT_TRUE(holds(back, x.host));
  EXPECT_EQ(position, -1);
  EXPECT_STRNE(cusparseGetErrorString(CUSPARSE_STATUS_ZERO_PIVOT), cusparseGetErrorString(CUSPARSE_STATUS_SUCCESS));
  OK(cusparseDestroyBsrsm2Info(info));
}

TEST_F(Sparse, SortingAndConversions) {
  const Array rows(kInt, {2, 0, 2, 0}), columns(kInt, {0, 1, 2, 2}), order(kInt, Numbers(4)), offsets(kInt, Numbers(4)),
      again(kInt, Numbers(4));
  OK(cusparseXcoosort_bufferSizeExt(h, 3, 3, 4, rows, columns, &bytes));
  OK(cusparseCreateIdentityPermutation(h, 4, order));
  OK(cusparseXcoosortByRow(h, 3, 3, 4, rows, columns, order, buffer()));
  OK(cusparseXcoo2csr(h, rows, 4, 3, offsets, kZeroBased));
  OK(cusparseXcsr2coo(h, offsets, 4, 3, again, kZeroBased));
  EXPECT_TRUE(holds(order, {1, 3, 0, 2}) && holds(columns, {1, 2, 0, 2}) && holds(offsets, {0, 2, 2, 4}) &&
              holds(again, {0, 0, 2, 2}));

  const Array values(kS, {1, 2, 3, 4}), moved(kS, Numbers(4)), starts(kInt, Numbers(4)), unsorted(kInt, {2, 1, 2, 0});
  OK(cusparseCsr2cscEx2_bufferSize(h, 3, 3, 4, values, offsets, columns, moved, starts, again, CUDA_R_32F,
                                   CUSPARSE_ACTION_NUMERIC, kZeroBased, CUSPARSE_CSR2CSC_ALG1, &bytes));
  OK(cusparseCsr2cscEx2(h, 3, 3, 4, values, offsets, columns, moved, starts, again, CUDA_R_32F, CUSPARSE_ACTION_NUMERIC,
                        kZeroBased, CUSPARSE_CSR2CSC_ALG1, buffer()));
  EXPECT_TRUE(holds(moved, {3, 1, 2, 4}) && holds(starts, {0, 1, 2, 4}) && holds(again, {2, 0, 0, 2}));
  OK(cusparseXcsrsort_bufferSizeExt(h, 3, 3, 4, offsets, unsorted, &bytes));
  OK(cusparseXcsrsort(h, 3, 3, 4, traits, offsets, unsorted, order, buffer()));
  EXPECT_TRUE(holds(unsorted, {1, 2, 0, 2}) && holds(order, {3, 1, 2, 0}));

  const Pattern p(kS, 5, 6);
  const auto dense = matrix(keep({kS, p.dense}), 5, 6);
  const auto compressed = result(kS, 5, 6);
  OK(cusparseDenseToSparse_bufferSize(h, dense, compressed, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, &bytes));
  const Array& space = buffer();
  OK(cusparseDenseToSparse_analysis(h, dense, compressed, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, space));
  allocate(compressed, kS);
  OK(cusparseDenseToSparse_convert(h, dense, compressed, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, space));
  EXPECT_TRUE(isClose(expanded(compressed, kS, 5, 6), p.dense, 0));
}

}  // namespace
