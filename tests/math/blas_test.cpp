#include <cublasLt.h>

#include <array>

#include "math/harness.h"

namespace {

constexpr int kLower = CUBLAS_FILL_MODE_LOWER;
constexpr auto kN = CUBLAS_OP_N, kT = CUBLAS_OP_T;

class Blas : public testing::Test {
 protected:
  void SetUp() override { OK(cublasCreate_v2(&h)); }
  void TearDown() override { OK(cublasDestroy_v2(h)); }

  cublasHandle_t h = nullptr;
};

bool inTriangle(int fill, int i, int j) { return fill == kLower ? i >= j : i <= j; }

Element triangle(Element a, int fill, bool unit) {
  return [=](int i, int j) { return unit && i == j ? 1 : inTriangle(fill, i, j) ? a(i, j) : 0; };
}

Element mirrored(Element a, int fill, bool hermitian) {
  return [=](int i, int j) -> Number {
    if (hermitian && i == j) return a(i, i).real();
    return inTriangle(fill, i, j) ? a(i, j) : hermitian ? std::conj(a(j, i)) : a(j, i);
  };
}

Element stepping(const Array& x, int n, int step) {
  return [=](int i, int) { return x.host.at(step > 0 ? i * step : (i + 1 - n) * step); };
}

/// Square matrices, one after the other, whose triangles are all well conditioned.
Array dominant(Kind kind, int n, int leading, int batches = 1) {
  Numbers values = randomNumbers(kind, leading * n * batches);
  for (Number& value : values) value /= n > 16 ? 16 : 2;
  for (int j = 0; j < n * batches; ++j) values[j % n + j * leading] += 4;
  return {kind, values};
}

TEST_F(Blas, GemmInEveryTypeAndOperation) {
  for (const Kind kind : kFourKinds) {
    for (int ops = 0; ops < 9; ++ops) {
      const int opA = ops % 3, opB = ops / 3, m = 19, n = ops % 2 ? 3 : 13, k = 21;
      const Array a = Array::random(kind, 23 * 21), b = Array::random(kind, 25 * 21), c = Array::random(kind, 20 * n);
      const Value alpha(kind, {0.5, 1}), beta(kind, {-2, 0.25});
      OK(call("cublas?gemm_v2", kind, h, opA, opB, m, n, k, alpha, a, 23, b, 25, beta, c, 20));
      const Element product = times(view(a.host, 23, opA), view(b.host, 25, opB), k);
      EXPECT_TRUE(holds(c, updated(c.host, m, n, 20, alpha.number, product, beta.number))) << kind.letter << ops;
    }
  }
}

TEST_F(Blas, GemmExOverSeveralTilesIgnoresTheOldResult) {
  struct Case {
    Kind input, output, scale;
    cublasComputeType_t compute;
    int opA, opB;
  };
  for (const Case& t : {Case{kS, kS, kS, CUBLAS_COMPUTE_32F, 0, 1},
                        {kS, kS, kS, CUBLAS_COMPUTE_32F_FAST_TF32, 1, 0},
                        {kH, kH, kH, CUBLAS_COMPUTE_16F, 1, 0},
                        {kH, kS, kS, CUBLAS_COMPUTE_32F, 0, 0},
                        {kB, kB, kS, CUBLAS_COMPUTE_32F, 1, 1},
                        {kByte, kInt, kInt, CUBLAS_COMPUTE_32I, 1, 0}}) {
    const int m = 132, n = 36, k = 20, ld = 136;
    const Array a = Array::random(t.input, ld * m), b = Array::random(t.input, ld * n);
    const Array c = t.output.tolerance == 0 ? Array::random(t.output, ld * n) : Array::ofNaNs(t.output, ld * n);
    OK(call("cublasGemmEx", kS, h, t.opA, t.opB, m, n, k, Value(t.scale, 1), a, t.input.type, ld, b, t.input.type, ld,
            Value(t.scale, 0), c, t.output.type, ld, t.compute, CUBLAS_GEMM_DEFAULT));
    const Element product = times(view(a.host, ld, t.opA), view(b.host, ld, t.opB), k);
    EXPECT_TRUE(holds(c, updated(c.host, m, n, ld, 1, product, 0))) << t.input.letter << t.output.letter;
  }
}

TEST_F(Blas, LargeProductsAtOddAddressesAndLeadingDimensions) {
  for (int ops = 0; ops < 4; ++ops) {
    const Kind kind = ops == 1 ? kH : kS;
    const int opA = ops % 2, opB = ops / 2, m = 131, n = 34, k = 19, lda = 131 + ops, ldb = 37 - ops;
    const Array a = Array::random(kind, lda * m + 1), b = Array::random(kind, ldb * n),
                c = Array::random(kind, 133 * n);
    OK(call("cublasSgemmEx", kS, h, opA, opB, m, n, k, Value(kS, 0.5), static_cast<char*>(a) + kind.bytes(), kind.type,
            lda, b, kind.type, ldb, Value(kS, 2), c, kind.type, 133));
    const Element product = times(view(a.host, lda, opA, 1), view(b.host, ldb, opB), k);
    EXPECT_TRUE(holds(c, updated(c.host, m, n, 133, 0.5, product, 2))) << ops;
  }
}

TEST_F(Blas, BatchesByStrideAndByAddress) {
  for (const Kind kind : {kH, kD}) {
    const Array a = Array::random(kind, 3 * 40), b = Array::random(kind, 3 * 30), c = Array::random(kind, 3 * 50),
                d(kind, c.host);
    const Value alpha(kind, 2), beta(kind, -1);
    OK(call("cublas?gemmStridedBatched_64", kind, h, kN, kT, 7LL, 6LL, 5LL, alpha, a, 8LL, 40LL, b, 6LL, 30LL, beta, c,
            7LL, 50LL, 3LL));
    OK(call("cublas?gemmBatched", kind, h, kN, kT, 7, 6, 5, alpha, a.addresses(3), 8, b.addresses(3), 6, beta,
            d.addresses(3), 7, 3));
    Numbers wanted = c.host;
    for (int i = 0; i < 3; ++i)
      wanted =
          updated(wanted, 7, 6, 7, 2, times(view(a.host, 8, kN, 40 * i), view(b.host, 6, kT, 30 * i), 5), -1, 50 * i);
    EXPECT_TRUE(holds(c, wanted));
    EXPECT_TRUE(holds(d, wanted));

    const Array e(kind, c.host), f(kind, c.host);
    const Kind scale = kind.letter == 'H' ? kS : kD;
    OK(call("cublas?gemmStridedBatched", kind, h, kN, kT, 7, 6, 5, alpha, a, 8, 40LL, b, 6, 30LL, beta, e, 7, 50LL, 3));
    OK(cublasGemmStridedBatchedEx(h, kN, kT, 7, 6, 5, Value(scale, 2), a, kind.type, 8, 40, b, kind.type, 6, 30,
                                  Value(scale, -1), f, kind.type, 7, 50, 3,
                                  kind.letter == 'H' ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT));
    EXPECT_TRUE(holds(e, wanted));
    EXPECT_TRUE(holds(f, wanted));
  }
}

TEST_F(Blas, EmptySizesAndBadArguments) {
  const Array nans = Array::ofNaNs(kS, 16), c = Array::random(kS, 16);
  const Value zero(kS, 0), two(kS, 2);
  OK(cublasSgemm_v2(h, kN, kN, 0, 4, 4, two, nans, 1, nans, 4, two, c, 1));
  OK(cublasSgemm_v2(h, kN, kN, 4, 4, 0, two, nans, 4, nans, 1, two, c, 4));
  OK(cublasSgemm_v2(h, kN, kN, 4, 4, 4, zero, nans, 4, nans, 4, two, c, 4));
  EXPECT_TRUE(holds(c, updated(c.host, 4, 4, 4, 0, identity, 4)));
  EXPECT_EQ(cublasSgemm_v2(h, kN, kN, -1, 4, 4, two, c, 4, c, 4, two, c, 4), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(cublasSgemm_v2(h, kN, kN, 4, 4, 4, two, c, 3, c, 4, two, c, 4), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(call("cublasSgemm_v2", kS, h, 7, kN, 4, 4, 4, two, c, 4, c, 4, two, c, 4), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(cublasSgemm_v2(nullptr, kN, kN, 4, 4, 4, two, c, 4, c, 4, two, c, 4), CUBLAS_STATUS_NOT_INITIALIZED);
}

TEST_F(Blas, AGraphReadsDeviceScalarsAtEachLaunch) {
  const Array a = Array::random(kS, 144), c = Array::random(kS, 144), alpha(kS, {1}), one(kS, {1}),
              workspace(kZ, Numbers(1 << 12));
  OK(cublasSetPointerMode_v2(h, CUBLAS_POINTER_MODE_DEVICE));
  const auto launch = capture([&](CUstream stream) {
    OK(cublasSetStream_v2(h, stream));
    OK(cublasSetWorkspace_v2(h, workspace, 1 << 16));
    OK(cublasSgemm_v2(h, kN, kN, 12, 12, 12, alpha, a, 12, a, 12, one, c, 12));
    OK(cublasSaxpy_v2(h, 1, one, one, 1, alpha, 1));
  });
  EXPECT_TRUE(holds(c, c.host));
  launch();
  launch();
  EXPECT_TRUE(holds(c, updated(c.host, 12, 12, 12, 3, times(view(a.host, 12), view(a.host, 12), 12), 1)));
}

TEST_F(Blas, BlockingStreamsFollowTheDefaultOneWithDeviceScalars) {
  const Array a = Array::random(kD, 144), b = Array::ofNaNs(kD, 144), c = Array::random(kD, 144), two(kD, {2});
  const Array result = Array::ofNaNs(kD, 144);
  CUstream stream = nullptr;
  OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  OK(cublasSetPointerMode_v2(h, CUBLAS_POINTER_MODE_DEVICE));
  OK(cublasDcopy_v2(h, 144, a, 1, b, 1));
  OK(cublasSetStream_v2(h, stream));
  OK(cublasDgemm_v2(h, kN, kN, 12, 12, 12, two, a, 12, b, 12, two, c, 12));
  OK(cublasSetStream_v2(h, nullptr));
  OK(cublasDcopy_v2(h, 144, c, 1, result, 1));
  EXPECT_TRUE(holds(result, updated(c.host, 12, 12, 12, 2, times(view(a.host, 12), view(a.host, 12), 12), 2)));
  OK(cuStreamDestroy(stream));
}

TEST_F(Blas, VectorUpdates) {
  for (const Kind kind : kFourKinds) {
    const int n = 300;
    const Array x = Array::random(kind, 2 * n), y = Array::random(kind, n), z = Array::ofNaNs(kind, n);
    const Value alpha(kind, {0.5, -1}), cosine(kind.part(), 0.5);
    OK(call("cublas?axpy_v2", kind, h, n, alpha, x, -2, y, 1));
    OK(call("cublas?scal_v2", kind, h, n, alpha, y, 1));
    OK(call("cublas?copy_v2", kind, h, n, x, 2, z, 1));
    OK(call("cublas?swap_v2", kind, h, n, y, 1, z, 1));
    OK(call("cublas?rot_v2", kind, h, n, y, 1, z, 1, cosine, alpha));
    const Numbers first = tabulate(n, 1, stepping(x, n, 2));
    const Numbers second = updated(y.host, n, 1, n, alpha.number * alpha.number, stepping(x, n, -2), alpha.number);
    EXPECT_TRUE(holds(y, updated(first, n, 1, n, alpha.number, view(second, n), 0.5))) << kind.letter;
    EXPECT_TRUE(holds(z, updated(second, n, 1, n, -std::conj(alpha.number), view(first, n), 0.5))) << kind.letter;
  }
}

TEST_F(Blas, Reductions) {
  for (const auto& [kind, n] : {std::pair{kZ, 0}, {kZ, 7}, {kZ, 9000}, {kS, 70}, {kD, 70}, {kC, 70}}) {
    const Array x = Array::random(kind, 2 * n + 1), y = Array::random(kind, n + 1);
    Number dot, plainDot, squares, sum;
    int largest = 0, smallest = 0;
    const auto size = [&](int i) { return std::abs(x.host[2 * i].real()) + std::abs(x.host[2 * i].imag()); };
    for (int i = 0; i < n; ++i) {
      dot += std::conj(x.host[2 * i]) * y.host[n - 1 - i];
      plainDot += x.host[2 * i] * y.host[i];
      squares += std::norm(x.host[2 * i]);
      sum += size(i);
      if (i == 0 || size(i) > size(largest - 1)) largest = i + 1;
      if (i == 0 || size(i) < size(smallest - 1)) smallest = i + 1;
    }
    const std::string lower(1, std::tolower(kind.letter));
    const std::string toReal = kind.letter == 'C' ? "cublasSc" : kind.letter == 'Z' ? "cublasDz" : "cublas?";
    const Value results[] = {{kind, 9}, {kind, 9}, {kind.part(), 9}, {kind.part(), 9},
                             {kInt, 9}, {kInt, 9}, {kLong, -1}};
    OK(call(kind.complex() ? "cublas?dotc_v2" : "cublas?dot_v2", kind, h, n, x, 2, y, -1, results[0]));
    OK(call(kind.complex() ? "cublas?dotu_v2" : "cublas?dot_v2", kind, h, n, x, 2, y, 1, results[1]));
    OK(call(toReal + "nrm2_v2", kind, h, n, x, 2, results[2]));
    OK(call(toReal + "asum_v2", kind, h, n, x, 2, results[3]));
    OK(call("cublasI" + lower + "amax_v2", kind, h, n, x, 2, results[4]));
    OK(call("cublasI" + lower + "amin_v2", kind, h, n, x, 2, results[5]));
    OK(call("cublasI" + lower + "amin_v2_64", kind, h, int64_t{n}, x, 2LL, results[6]));
    Numbers got;
    for (const Value& result : results) got.push_back(result.read());
    EXPECT_TRUE(isClose(got, {dot, plainDot, std::sqrt(squares), sum, 1. * largest, 1. * smallest, 1. * smallest},
                        kind.tolerance / 10))
        << kind.letter << n;
  }
}

TEST_F(Blas, HalvesAreSummedAsFloats) {
  const Array x(kH, {2048, 1, 1, 1, -2048}), ones(kH, Numbers(5, 1));
  const Value result(kH, 9);
  OK(cublasDotEx(h, 5, x, CUDA_R_16F, 1, ones, CUDA_R_16F, 1, result, CUDA_R_16F, CUDA_R_32F));
  EXPECT_EQ(result.read(), 3.);
}

TEST_F(Blas, ComplexVectorsWithRealFactors) {
  for (const Kind kind : {kC, kZ}) {
    const std::string stem = kind.letter == 'C' ? "cublasCs" : "cublasZd";
    const Array x(kind, {{1, 2}}), y(kind, {{4, -8}});
    OK(call(stem + "scal_v2", kind, h, 1, Value(kind.part(), 2), x, 1));
    OK(call(stem + "rot_v2", kind, h, 1, x, 1, y, 1, Value(kind.part(), 0.5), Value(kind.part(), 0.25)));
    EXPECT_TRUE(holds(x, {{2, 0}}));
    EXPECT_TRUE(holds(y, {{1.5, -5}}));
  }
}

TEST_F(Blas, NormsNeitherOverflowNorVanish) {
  for (const double scale : {1e-200, 1e200}) {
    double norm = 0;
    OK(cublasDnrm2_v2(h, 2, Array(kD, {3 * scale, -4 * scale}), 1, &norm));
    EXPECT_NEAR(norm / scale, 5, 1e-12);
  }
}

TEST_F(Blas, GivensRotations) {
  const Array a(kD, {3}), b(kD, {4}), c(kD, {0}), s(kD, {0}), x(kS, {2}), y(kS, {3});
  float d1 = 1, d2 = 1, x1 = 2, y1 = 3, parameters[5] = {};
  OK(cublasSrotmg_v2(h, &d1, &d2, &x1, &y1, parameters));
  OK(cublasSrotm_v2(h, 1, x, 1, y, 1, parameters));
  EXPECT_TRUE(holds(x, {x1}) && holds(y, {0}));
  OK(cublasSetPointerMode_v2(h, CUBLAS_POINTER_MODE_DEVICE));
  OK(cublasDrotg_v2(h, a, b, c, s));
  EXPECT_TRUE(holds(a, {5}) && holds(c, {0.6}) && holds(s, {0.8}));
}

TEST_F(Blas, GeneralMatrixVector) {
  for (const Kind kind : {kS, kZ}) {
    for (int op = 0; op < 3; ++op) {
      const int m = 70, n = 45, rows = op ? n : m, depth = op ? m : n;
      const Array a = Array::random(kind, 71 * n), x = Array::random(kind, 3 * m), y = Array::ofNaNs(kind, rows),
                  z = Array::random(kind, rows);
      const Value alpha(kind, {2, 1});
      OK(call("cublas?gemv_v2", kind, h, op, m, n, alpha, a, 71, x, 3, Value(kind, 0), y, 1));
      EXPECT_TRUE(holds(
          y, updated(y.host, rows, 1, 1, alpha.number, times(view(a.host, 71, op), stepping(x, depth, 3), depth), 0)));
      OK(call("cublas?gbmv_v2", kind, h, op, m, n, 3, 2, alpha, a, 71, x, -2, alpha, z, 1));
      const Element band = [&](int i, int j) { return i - j <= 3 && j - i <= 2 ? a.host[2 + i - j + j * 71] : 0; };
      EXPECT_TRUE(holds(z, updated(z.host, rows, 1, 1, alpha.number,
                                   times(applied(op, band), stepping(x, depth, -2), depth), alpha.number)));
    }
  }
}

TEST_F(Blas, GemvRepeatsAVectorWithNoIncrement) {
  const Array a(kS, {1, 2, 3, 4}), x(kS, {2, 9}), y = Array::ofNaNs(kS, 2);
  OK(cublasSgemv_v2(h, kN, 2, 2, Value(kS, 1), a, 2, x, 0, Value(kS, 0), y, 1));
  EXPECT_TRUE(holds(y, {8, 12}));
}

TEST_F(Blas, TrianglesInFullBandAndPackedStorage) {
  const int n = 9;
  for (int choice = 0; choice < 12; ++choice) {
    const int fill = choice % 2, unit = choice / 2 % 2, op = choice / 4;
    const Array full = dominant(kZ, n, n);
    const Element a = view(full.host, n);
    Numbers packedValues, bandValues(n * n);
    for (int j = 0; j < n; ++j) {
      for (int i = 0; i < n; ++i) {
        if (!inTriangle(fill, i, j)) continue;
        packedValues.push_back(a(i, j));
        bandValues[(fill == kLower ? 0 : n - 1) + i - j + j * n] = a(i, j);
      }
    }
    const Array packed(kZ, packedValues), band(kZ, bandValues), x = Array::random(kZ, n), y = Array::ofNaNs(kZ, n);
    const Numbers product = tabulate(n, 1, times(applied(op, triangle(a, fill, unit)), view(x.host, n), n));
    const auto both = [&](const std::string& stem, const auto&... matrix) {
      OK(call("cublas?" + stem + "mv_v2", kZ, h, fill, op, unit, n, matrix..., x, 1));
      EXPECT_TRUE(holds(x, product)) << stem << choice;
      OK(call("cublas?" + stem + "sv_v2", kZ, h, fill, op, unit, n, matrix..., x, 1));
      EXPECT_TRUE(holds(x, x.host)) << stem << choice;
    };
    both("tr", full, n);
    both("tb", n - 1, band, n);
    both("tp", packed);
    OK(call("cublas?hpmv_v2", kZ, h, fill, n, Value(kZ, 1), packed, x, 1, Value(kZ, 0), y, 1));
    EXPECT_TRUE(holds(y, tabulate(n, 1, times(mirrored(a, fill, true), view(x.host, n), n)))) << choice;
  }
}

TEST_F(Blas, TriangularProductsAndSolves) {
  for (int choice = 0; choice < 24; ++choice) {
    const Kind kind = choice % 5 < 2 ? kS : kZ;
    const int side = choice % 2, fill = choice / 2 % 2, unit = choice / 4 % 2, op = choice / 8;
    const int order = 37, m = side ? 10 : order, n = side ? order : 10;
    const Array a = dominant(kind, order, 38), b = Array::random(kind, 39 * n);
    const Element t = applied(op, triangle(view(a.host, 38), fill, unit)), x = view(b.host, 39);
    OK(call("cublas?trmm_v2", kind, h, side, fill, op, unit, m, n, Value(kind, 2), a, 38, b, 39, b, 39));
    EXPECT_TRUE(holds(b, updated(b.host, m, n, 39, 2, side ? times(x, t, order) : times(t, x, order), 0))) << choice;
    if (choice % 3) {
      OK(call("cublas?trsm_v2", kind, h, side, fill, op, unit, m, n, Value(kind, 0.5), a, 38, b, 39));
    } else {
      OK(call("cublas?trsmBatched", kind, h, side, fill, op, unit, m, n, Value(kind, 0.5), a.addresses(1), 38,
              b.addresses(1), 39, 1));
    }
    EXPECT_TRUE(holds(b, b.host)) << choice;
  }
}

TEST_F(Blas, SymmetricAndHermitianRoutines) {
  const int n = 11, k = 6;
  for (int choice = 0; choice < 8; ++choice) {
    const int fill = choice % 2, hermitian = choice / 2 % 2, other = choice / 4, adjoint = hermitian ? 2 : 1,
              op = other * adjoint;
    const std::string stem = hermitian ? "cublas?he" : "cublas?sy";
    const Array a = Array::random(kC, n * n), b = Array::random(kC, n * n);
    const Value alpha(kC, {0.5, 1}), half(kC, 0.5);
    const Number second = hermitian ? std::conj(alpha.number) : alpha.number;
    const auto outer = [&](const Array& x, const Array& y, int operation, int depth) {
      return times(view(x.host, n, operation), applied(adjoint, view(y.host, n, operation)), depth);
    };
    const auto expect = [&](const char* name, Number beta, const Element& sum, const auto&... arguments) {
      const Array c = Array::random(kC, n * n);
      OK(call(stem + name, kC, h, fill, arguments..., c, n));
      const Element old = view(c.host, n), kept = mirrored(old, fill, hermitian);
      EXPECT_TRUE(holds(c, tabulate(n, n,
                                    [&](int i, int j) {
                                      return inTriangle(fill, i, j) ? sum(i, j) + beta * kept(i, j) : old(i, j);
                                    })))
          << name << choice;
    };
    const auto one = [&](Element p) { return [=](int i, int j) { return 0.5 * p(i, j); }; };
    const auto two = [&](Element p, Element q) {
      return [=, &alpha](int i, int j) { return alpha.number * p(i, j) + second * q(i, j); };
    };
    expect("rk_v2", 0.5, one(outer(a, a, op, k)), op, n, k, half, a, n, half);
    expect("r2k_v2", 0.5, two(outer(a, b, op, k), outer(b, a, op, k)), op, n, k, alpha, a, n, b, n, half);
    expect("r_v2", 1, one(outer(a, a, 0, 1)), n, half, a, 1);
    expect("r2_v2", 1, two(outer(a, b, 0, 1), outer(b, a, 0, 1)), n, alpha, a, 1, b, 1);

    const Array c = Array::random(kC, n * n), y = Array::random(kC, n);
    const Element square = mirrored(view(a.host, n), fill, hermitian), plain = view(b.host, n);
    OK(call(stem + "mm_v2", kC, h, other, fill, n, n, alpha, a, n, b, n, half, c, n));
    EXPECT_TRUE(holds(
        c, updated(c.host, n, n, n, alpha.number, other ? times(plain, square, n) : times(square, plain, n), 0.5)))
        << choice;
    OK(call(stem + "mv_v2", kC, h, fill, n, alpha, a, n, b, 1, half, y, 1));
    EXPECT_TRUE(holds(y, updated(y.host, n, 1, n, alpha.number, times(square, plain, n), 0.5))) << choice;
  }
}

TEST_F(Blas, OuterProductSumAndDiagonal) {
  const Array a = Array::random(kZ, 35), x = Array::random(kZ, 35), c = Array::ofNaNs(kZ, 35),
              d = Array::ofNaNs(kZ, 35);
  const Value alpha(kZ, {1, 2});
  OK(cublasZgeam(h, CUBLAS_OP_C, kN, 7, 5, alpha, a, 5, Value(kZ, 0), d, 7, c, 7));
  OK(cublasZgerc_v2(h, 7, 5, alpha, x, 1, a, 1, c, 7));
  OK(cublasZdgmm(h, CUBLAS_SIDE_RIGHT, 7, 5, c, 7, x, 2, d, 7));
  EXPECT_TRUE(holds(d, tabulate(7, 5, [&](int i, int j) {
                      return alpha.number * (std::conj(a.host[j + i * 5]) + x.host[i] * std::conj(a.host[j])) *
                             x.host[2 * j];
                    })));
}

TEST_F(Blas, OuterProductsWithoutConjugates) {
  for (const Kind kind : kFourKinds) {
    const Array x = Array::random(kind, 14), y = Array::random(kind, 5), a = Array::random(kind, 45);
    OK(call(kind.complex() ? "cublas?geru_v2" : "cublas?ger_v2", kind, h, 7, 5, Value(kind, 2), x, 2, y, 1, a, 9));
    EXPECT_TRUE(holds(a, updated(a.host, 7, 5, 9, 2, times(stepping(x, 7, 2), view(y.host, 1), 1), 1))) << kind.letter;
  }
}

TEST_F(Blas, BatchedQr) {
  for (const Kind kind : kFourKinds) {
    const Array a = Array::random(kind, 2 * 24), tau = Array::ofNaNs(kind, 2 * 4);
    int info = 9;
    OK(call("cublas?geqrfBatched", kind, h, 5, 4, a.addresses(2), 6, tau.addresses(2), &info, 2));
    const Element r = triangle(view(a.read(), 6, kN, 24), CUBLAS_FILL_MODE_UPPER, false),
                  last = view(a.host, 6, kN, 24);
    EXPECT_EQ(info, 0);
    EXPECT_TRUE(isClose(tabulate(4, 4, times(applied(2, r), r, 4)), tabulate(4, 4, times(applied(2, last), last, 5)),
                        kind.tolerance))
        << kind.letter;
  }
}

TEST_F(Blas, BatchedFactorisations) {
  const int n = 6, ld = 7, batches = 3;
  for (const Kind kind : kFourKinds) {
    const Array a = dominant(kind, n, ld, batches), again(kind, a.host), b = Array::random(kind, n * batches),
                fitted(kind, b.host);
    const Array inverse = Array::ofNaNs(kind, n * n * batches), pivots = Array::random(kInt, n * batches),
                infos = Array::random(kInt, batches);
    int info = 9, *order = kind.complex() ? static_cast<int*>(pivots) : nullptr;
    OK(call("cublas?getrfBatched", kind, h, n, a.addresses(batches), ld, order, infos, batches));
    EXPECT_TRUE(holds(infos, Numbers(batches)));
    OK(call("cublas?getrsBatched", kind, h, kN, n, 1, a.addresses(batches), ld, order, b.addresses(batches), n, &info,
            batches));
    OK(call("cublas?getriBatched", kind, h, n, a.addresses(batches), ld, order, inverse.addresses(batches), n, infos,
            batches));
    OK(call("cublas?gelsBatched", kind, h, kN, n, n, 1, again.addresses(batches), ld, fitted.addresses(batches), n,
            &info, infos, batches));
    EXPECT_EQ(info, 0);
    EXPECT_TRUE(holds(fitted, b.read()));
    const Element last = view(a.host, ld, kN, 2 * ld * n);
    EXPECT_TRUE(isClose(tabulate(n, 1, times(last, view(b.read(), n, kN, 2 * n), n)),
                        tabulate(n, 1, view(b.host, n, kN, 2 * n)), kind.tolerance));
    EXPECT_TRUE(isClose(tabulate(n, n, times(last, view(inverse.read(), n, kN, 2 * n * n), n)),
                        tabulate(n, n, identity), kind.tolerance));
  }
}

TEST_F(Blas, CopiesWithStrides) {
  const Array device(kS, Numbers(6));
  const float from[] = {1, 2, 3};
  float back[4] = {};
  OK(cublasSetVector(3, 4, from, 1, device, 2));
  OK(cublasGetMatrix(2, 2, 4, device, 3, back, 2));
  EXPECT_TRUE(isClose(Numbers(back, back + 4), {1, 0, 0, 3}, 0));
  OK(cublasSetMatrixAsync(1, 2, 4, from + 1, 1, device, 3, nullptr));
  OK(cublasSetVectorAsync(1, 4, from, 1, static_cast<float*>(device) + 5, 1, nullptr));
  OK(cublasGetVectorAsync(2, 4, device, 5, back, 1, nullptr));
  OK(cublasGetMatrixAsync(1, 2, 4, device, 3, back + 2, 1, nullptr));
  OK(cuCtxSynchronize());
  EXPECT_TRUE(isClose(Numbers(back, back + 4), {2, 1, 2, 3}, 0));
}

TEST_F(Blas, SettingsAreKept) {
  cublasMath_t math{};
  cublasPointerMode_t pointers{};
  int version = 0;
  OK(cublasSetMathMode(h, CUBLAS_TF32_TENSOR_OP_MATH));
  OK(cublasSetPointerMode_v2(h, CUBLAS_POINTER_MODE_DEVICE));
  OK(cublasGetMathMode(h, &math));
  OK(cublasGetPointerMode_v2(h, &pointers));
  OK(cublasGetVersion_v2(h, &version));
  EXPECT_EQ(math, CUBLAS_TF32_TENSOR_OP_MATH);
  EXPECT_EQ(pointers, CUBLAS_POINTER_MODE_DEVICE);
  EXPECT_EQ(cublasLtGetVersion(), static_cast<size_t>(version));
}

struct LtCase {
  Kind input, output;
  cublasLtEpilogue_t epilogue;
  cublasLtOrder_t order;
  int32_t batches;
  double beta;
};

/// Goes the way that PyTorch does, down to passing a cuBLAS handle. Sizes and addresses are multiples of 16 bytes, as
/// NVIDIA's heuristics assume, and epilogues come only with columns.
void checkLtMatmul(cublasLtHandle_t lt, const LtCase& t) {
  SCOPED_TRACE(testing::Message() << t.input.letter << t.output.letter << ", epilogue " << t.epilogue << ", order "
                                  << t.order << ", batches " << t.batches << ", beta " << t.beta);
  const int m = 48, n = 40, k = 32;
  const bool byRows = t.order == CUBLASLT_ORDER_ROW, biased = t.epilogue & CUBLASLT_EPILOGUE_BIAS;
  const Kind scale = t.output.tolerance == 0 ? kInt : kS;
  const Array a = Array::random(t.input, t.batches * m * k), b = Array::random(t.input, t.batches * k * n),
              bias = Array::random(t.output, m), c = Array::random(t.output, t.batches * m * n),
              d = (scale.tolerance == 0 ? Array::random : Array::ofNaNs)(t.output, c.host.size()),
              workspace(kZ, Numbers(1 << 16));
  const void* biasAddress = bias;
  const uint64_t room = 1 << 20;
  cublasLtMatmulDesc_t matmul = nullptr;
  OK(cublasLtMatmulDescCreate(&matmul, scale.tolerance == 0 ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F, scale.type));
  OK(cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_TRANSA, &kT, 4));
  OK(cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, &t.epilogue, 4));
  if (biased) OK(cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &biasAddress, 8));
  std::vector<cublasLtMatrixLayout_t> layouts;
  for (const auto [rows, columns] : {std::array{k, m}, {k, n}, {m, n}}) {
    const int64_t stride = rows * columns;
    const Kind kind = layouts.size() < 2 ? t.input : t.output;
    OK(cublasLtMatrixLayoutCreate(&layouts.emplace_back(), kind.type, rows, columns, byRows ? columns : rows));
    OK(cublasLtMatrixLayoutSetAttribute(layouts.back(), CUBLASLT_MATRIX_LAYOUT_ORDER, &t.order, 4));
    OK(cublasLtMatrixLayoutSetAttribute(layouts.back(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &t.batches, 4));
    OK(cublasLtMatrixLayoutSetAttribute(layouts.back(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, 8));
  }
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatmulHeuristicResult_t choice{};
  int count = 0;
  OK(cublasLtMatmulPreferenceCreate(&preference));
  OK(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, 8));
  OK(cublasLtMatmulAlgoGetHeuristic(lt, matmul, layouts[0], layouts[1], layouts[2], layouts[2], preference, 1, &choice,
                                    &count));
  ASSERT_EQ(count, 1);
  OK(cublasLtMatmul(lt, matmul, Value(scale, 1), a, layouts[0], b, layouts[1], Value(scale, t.beta), c, layouts[2], d,
                    layouts[2], &choice.algo, workspace, room, nullptr));
  Numbers wanted = c.host;
  for (int i = 0; i < t.batches; ++i) {
    const Element product =
        times(view(a.host, byRows ? m : k, !byRows, i * m * k), view(b.host, byRows ? n : k, byRows, i * k * n), k);
    wanted = byRows ? updated(wanted, n, m, n, 1, applied(kT, product), t.beta, i * m * n)
                    : updated(wanted, m, n, m, 1, product, t.beta, i * m * n);
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double x = (wanted[i] + (biased ? bias.host[i % m] : 0)).real();
    const double gelu = x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    wanted[i] = t.epilogue & CUBLASLT_EPILOGUE_GELU ? gelu : t.epilogue & CUBLASLT_EPILOGUE_RELU ? std::fmax(x, 0) : x;
  }
  // NVIDIA's GELU uses the hardware's tanh, which has 11 good bits.
  EXPECT_TRUE(isClose(d.read(), wanted, t.output.tolerance + (t.epilogue & CUBLASLT_EPILOGUE_GELU ? 1e-3 : 0)));
  for (const auto layout : layouts) OK(cublasLtMatrixLayoutDestroy(layout));
  OK(cublasLtMatmulPreferenceDestroy(preference));
  OK(cublasLtMatmulDescDestroy(matmul));
}

TEST_F(Blas, LtMatmulWithEpilogues) {
  const auto lt = reinterpret_cast<cublasLtHandle_t>(h);
  for (const Kind kind : {kS, kH}) {
    for (const int batches : {1, 2}) {
      checkLtMatmul(lt, {kind, kind, CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_ORDER_ROW, batches, 0.5});
      checkLtMatmul(lt, {kind, kind, CUBLASLT_EPILOGUE_BIAS, CUBLASLT_ORDER_COL, batches, 0});
      checkLtMatmul(lt, {kind, kind, CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_ORDER_COL, batches, 0.5});
      checkLtMatmul(lt, {kind, kind, CUBLASLT_EPILOGUE_GELU_BIAS, CUBLASLT_ORDER_COL, batches, 0});
    }
  }
  checkLtMatmul(lt, {kS, kS, CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_ORDER_COL, 1, 0});
  checkLtMatmul(lt, {kB, kB, CUBLASLT_EPILOGUE_RELU, CUBLASLT_ORDER_COL, 1, 0});
  checkLtMatmul(lt, {kH, kS, CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_ORDER_COL, 2, 1});
  checkLtMatmul(lt, {kByte, kInt, CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_ORDER_COL, 1, 0});
}

TEST_F(Blas, LtDescriptorsInTheCallersMemory) {
  cublasLtMatmulDescOpaque_t matmul;
  int32_t operation = 0;
  size_t written = 0;
  ASSERT_TRUE(OK(cublasLtMatmulDescInit(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F)));
  OK(cublasLtMatmulDescSetAttribute(&matmul, CUBLASLT_MATMUL_DESC_TRANSA, &kT, 4));
  EXPECT_EQ(cublasLtMatmulDescSetAttribute(&matmul, CUBLASLT_MATMUL_DESC_TRANSA, &kN, 2), CUBLAS_STATUS_INVALID_VALUE);
  OK(cublasLtMatmulDescGetAttribute(&matmul, CUBLASLT_MATMUL_DESC_TRANSA, &operation, 4, &written));
  EXPECT_TRUE(operation == kT && written == 4);
}

}  // namespace
