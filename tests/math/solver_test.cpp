#include <cusolverDn.h>

#include "math/harness.h"

namespace {

constexpr int kLower = CUBLAS_FILL_MODE_LOWER, kVectors = CUSOLVER_EIG_MODE_VECTOR;

class Solver : public testing::Test {
 protected:
  void SetUp() override {
    OK(cusolverDnCreate(&h));
    OK(cusolverDnCreateParams(&parameters));
  }

  void TearDown() override {
    OK(cusolverDnDestroyParams(parameters));
    OK(cusolverDnDestroy(h));
  }

  /// Room for what the last query asked for.
  Array work() const { return {kZ, Numbers(size + deviceBytes / 16 + 1)}; }

  cusolverDnHandle_t h = nullptr;
  cusolverDnParams_t parameters = nullptr;
  const Array info{kInt, {9}};
  int size = 0;
  size_t deviceBytes = 0, hostBytes = 0;
};

testing::AssertionResult equal(Kind kind, int rows, int columns, const Element& a, const Element& b) {
  return isClose(tabulate(rows, columns, a), tabulate(rows, columns, b), kind.tolerance * 5);
}

Array positiveDefinite(Kind kind, int n) {
  const Numbers factor = randomNumbers(kind, n * n);
  return {kind, updated(tabulate(n, n, identity), n, n, n, 1, times(view(factor, n), view(factor, n, 2), n), 1)};
}

Element scaledColumns(Element a, Numbers by) {
  return [=](int i, int j) { return a(i, j) * by[j]; };
}

TEST_F(Solver, LuAndCholesky) {
  const int n = 7;
  for (const Kind kind : kFourKinds) {
    const Array a = positiveDefinite(kind, n), again(kind, a.host), b = Array::random(kind, 2 * 9), c(kind, b.host),
                pivots = Array::random(kInt, n);
    OK(call("cusolverDn?getrf_bufferSize", kind, h, n, n, a, n, &size));
    OK(call("cusolverDn?getrf", kind, h, n, n, a, n, work(), pivots, info));
    OK(call("cusolverDn?getrs", kind, h, CUBLAS_OP_C, n, 2, a, n, pivots, b, 9, info));
    EXPECT_TRUE(equal(kind, n, 2, times(view(a.host, n, 2), view(b.read(), 9), n), view(b.host, 9)));
    OK(call("cusolverDn?potrf_bufferSize", kind, h, kLower, n, again, n, &size));
    OK(call("cusolverDn?potrf", kind, h, kLower, n, again, n, work(), size, info));
    EXPECT_TRUE(holds(info, {0}));
    OK(call("cusolverDn?potrs", kind, h, kLower, n, 2, again, n, c, 9, info));
    EXPECT_TRUE(isClose(c.read(), b.read(), kind.tolerance * 5));
  }
}

TEST_F(Solver, FailuresNameTheirPlace) {
  const Array singular(kD, {1, 2, 2, 4}), batch(kD, {4, 0, 0, 4, 1, 2, 2, 1}), infos(kInt, {9, 9}),
      pivots(kInt, {0, 0});
  OK(cusolverDnDgetrf_bufferSize(h, 2, 2, singular, 2, &size));
  OK(cusolverDnDgetrf(h, 2, 2, singular, 2, work(), pivots, info));
  EXPECT_TRUE(holds(info, {2}) && holds(pivots, {2, 2}));
  OK(cusolverDnDpotrfBatched(h, CUBLAS_FILL_MODE_LOWER, 2, batch.addresses(2), 2, infos, 2));
  EXPECT_TRUE(holds(infos, {0, 2}));
}

TEST_F(Solver, BatchedCholesky) {
  const Array a(kD, {4, 9, 2, 2, 1, 9, 1, 5}), b(kD, {8, 6, 7, 19}), infos(kInt, {9, 9});
  OK(cusolverDnDpotrfBatched(h, CUBLAS_FILL_MODE_UPPER, 2, a.addresses(2), 2, infos, 2));
  OK(cusolverDnDpotrsBatched(h, CUBLAS_FILL_MODE_UPPER, 2, 1, a.addresses(2), 2, b.addresses(2), 2, info, 2));
  EXPECT_TRUE(holds(b, {1, 2, 4, 3}));
  EXPECT_TRUE(holds(infos, {0, 0}) && holds(info, {0}));
}

TEST_F(Solver, Ldl) {
  const Array a(kD, {0, 1, 2, 1, 0, 3, 2, 3, 0}), b(kD, {8, 10, 8}), pivots(kInt, Numbers(3));
  OK(cusolverDnDsytrf_bufferSize(h, 3, a, 3, &size));
  OK(cusolverDnDsytrf(h, CUBLAS_FILL_MODE_LOWER, 3, a, 3, pivots, work(), size, info));
  const Array wide(kLong, pivots.read());
  OK(cusolverDnXsytrs_bufferSize(h, CUBLAS_FILL_MODE_LOWER, 3, 1, CUDA_R_64F, a, 3, wide, CUDA_R_64F, b, 3,
                                 &deviceBytes, &hostBytes));
  std::vector<char> host(hostBytes);
  OK(cusolverDnXsytrs(h, CUBLAS_FILL_MODE_LOWER, 3, 1, CUDA_R_64F, a, 3, wide, CUDA_R_64F, b, 3, work(), deviceBytes,
                      host.data(), hostBytes, info));
  EXPECT_TRUE(holds(b, {1, 2, 3}));
}

TEST_F(Solver, Qr) {
  const int m = 8, n = 5;
  for (const Kind kind : {kS, kZ}) {
    const std::string stem = kind.complex() ? "cusolverDn?un" : "cusolverDn?or";
    const int adjoint = kind.complex() ? CUBLAS_OP_C : CUBLAS_OP_T;
    const Array a = Array::random(kind, m * n), c(kind, a.host), tau = Array::random(kind, n);
    OK(call("cusolverDn?geqrf_bufferSize", kind, h, m, n, a, m, &size));
    OK(call("cusolverDn?geqrf", kind, h, m, n, a, m, tau, work(), size, info));
    const Element r = [factors = view(a.read(), m)](int i, int j) { return i <= j ? factors(i, j) : 0; };
    OK(call(stem + "mqr_bufferSize", kind, h, CUBLAS_SIDE_LEFT, adjoint, m, n, n, a, m, tau, c, m, &size));
    OK(call(stem + "mqr", kind, h, CUBLAS_SIDE_LEFT, adjoint, m, n, n, a, m, tau, c, m, work(), size, info));
    EXPECT_TRUE(equal(kind, m, n, view(c.read(), m), r));
    OK(call(stem + "gqr_bufferSize", kind, h, m, n, n, a, m, tau, &size));
    OK(call(stem + "gqr", kind, h, m, n, n, a, m, tau, work(), size, info));
    EXPECT_TRUE(equal(kind, m, n, times(view(a.read(), m), r, n), view(a.host, m)));
  }
}

TEST_F(Solver, SingularValues) {
  const int m = 6, n = 4;
  gesvdjInfo_t jacobi = nullptr;
  OK(cusolverDnCreateGesvdjInfo(&jacobi));
  OK(cusolverDnXgesvdjSetTolerance(jacobi, 0));
  OK(cusolverDnXgesvdjSetMaxSweeps(jacobi, 100));
  OK(cusolverDnXgesvdjSetSortEig(jacobi, 1));
  for (const Kind kind : {kS, kZ}) {
    const Array a = Array::random(kind, 2 * m * n), copy(kind, a.host), third(kind, a.host),
                s = Array::ofNaNs(kind.part(), 2 * n);
    const Array u = Array::ofNaNs(kind, 2 * m * m), v = Array::ofNaNs(kind, 2 * n * n), infos(kInt, {9, 9});
    const auto rebuilds = [&](int batch, int operation) {
      const Numbers values = tabulate(n, 1, view(s.read(), n, 0, batch * n));
      return equal(kind, m, n,
                   times(scaledColumns(view(u.read(), m, 0, batch * m * m), values),
                         view(v.read(), n, operation, batch * n * n), n),
                   view(a.host, m, 0, batch * m * n));
    };
    OK(call("cusolverDn?gesvd_bufferSize", kind, h, m, n, &size));
    OK(call("cusolverDn?gesvd", kind, h, 'A', 'A', m, n, a, m, s, u, m, v, n, work(), size, work(), info));
    EXPECT_TRUE(rebuilds(0, CUBLAS_OP_N));
    const Array fourth(kind, a.host);
    OK(call("cusolverDn?gesvdj_bufferSize", kind, h, kVectors, 1, m, n, fourth, m, s, u, m, v, n, &size, jacobi));
    OK(call("cusolverDn?gesvdj", kind, h, kVectors, 1, m, n, fourth, m, s, u, m, v, n, work(), size, info, jacobi));
    EXPECT_TRUE(rebuilds(0, CUBLAS_OP_C));
    OK(call("cusolverDn?gesvdaStridedBatched_bufferSize", kind, h, kVectors, n, m, n, third, m, 24LL, s, 4LL, u, m,
            36LL, v, n, 16LL, &size, 2));
    OK(call("cusolverDn?gesvdaStridedBatched", kind, h, kVectors, n, m, n, third, m, 24LL, s, 4LL, u, m, 36LL, v, n,
            16LL, work(), size, infos, nullptr, 2));
    EXPECT_TRUE(rebuilds(1, CUBLAS_OP_C));
    OK(call("cusolverDn?gesvdjBatched_bufferSize", kind, h, kVectors, m, n, copy, m, s, u, m, v, n, &size, jacobi, 2));
    OK(call("cusolverDn?gesvdjBatched", kind, h, kVectors, m, n, copy, m, s, u, m, v, n, work(), size, infos, jacobi,
            2));
    EXPECT_TRUE(rebuilds(1, CUBLAS_OP_C) && holds(infos, {0, 0}));
    EXPECT_TRUE(equal(kind, m, m, times(view(u.read(), m), view(u.read(), m, 2), m), identity));
  }
  OK(cusolverDnDestroyGesvdjInfo(jacobi));
}

TEST_F(Solver, Eigenvalues) {
  const int n = 6;
  for (const Kind kind : kFourKinds) {
    const Array a = positiveDefinite(kind, n), w = Array::ofNaNs(kind.part(), n);
    OK(cusolverDnXsyevd_bufferSize(h, parameters, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER, n, kind.type, a, n,
                                   kind.real, w, kind.type, &deviceBytes, &hostBytes));
    std::vector<char> host(hostBytes);
    OK(cusolverDnXsyevd(h, parameters, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER, n, kind.type, a, n, kind.real,
                        w, kind.type, work(), deviceBytes, host.data(), hostBytes, info));
    EXPECT_TRUE(
        equal(kind, n, n, times(scaledColumns(view(a.read(), n), w.read()), view(a.read(), n, 2), n), view(a.host, n)));
    EXPECT_LT(w.read()[0].real(), w.read()[n - 1].real());
  }
}

TEST_F(Solver, EigenvaluesByEveryOtherRoutine) {
  const int n = 5;
  syevjInfo_t jacobi = nullptr;
  OK(cusolverDnCreateSyevjInfo(&jacobi));
  for (const Kind kind : {kS, kZ}) {
    const std::string stem = kind.complex() ? "cusolverDn?heev" : "cusolverDn?syev";
    Numbers both = positiveDefinite(kind, n).host;
    const Numbers second = positiveDefinite(kind, n).host;
    both.insert(both.end(), second.begin(), second.end());
    for (int routine = 0; routine < 4; ++routine) {
      const Array a(kind, both), w = Array::ofNaNs(kind.part(), 2 * n), infos(kInt, {9, 9});
      if (routine == 0) {
        OK(call(stem + "d_bufferSize", kind, h, kVectors, kLower, n, a, n, w, &size));
        OK(call(stem + "d", kind, h, kVectors, kLower, n, a, n, w, work(), size, infos));
      } else if (routine == 1) {
        OK(call(stem + "j_bufferSize", kind, h, kVectors, kLower, n, a, n, w, &size, jacobi));
        OK(call(stem + "j", kind, h, kVectors, kLower, n, a, n, w, work(), size, infos, jacobi));
      } else if (routine == 2) {
        OK(call(stem + "jBatched_bufferSize", kind, h, kVectors, kLower, n, a, n, w, &size, jacobi, 2));
        OK(call(stem + "jBatched", kind, h, kVectors, kLower, n, a, n, w, work(), size, infos, jacobi, 2));
      } else {
        OK(cusolverDnXsyevBatched_bufferSize(h, parameters, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, n,
                                             kind.type, a, n, kind.real, w, kind.type, &deviceBytes, &hostBytes, 2));
        std::vector<char> host(hostBytes);
        OK(cusolverDnXsyevBatched(h, parameters, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, n, kind.type, a, n,
                                  kind.real, w, kind.type, work(), deviceBytes, host.data(), hostBytes, infos, 2));
      }
      const int last = routine / 2;
      const Element v = view(a.read(), n, 0, last * n * n);
      EXPECT_TRUE(equal(kind, n, n,
                        times(scaledColumns(v, tabulate(n, 1, view(w.read(), n, 0, last * n))), applied(2, v), n),
                        view(both, n, 0, last * n * n)))
          << kind.letter << routine;
      EXPECT_EQ(infos.read()[last], 0.) << kind.letter << routine;
    }
  }
  OK(cusolverDnDestroySyevjInfo(jacobi));
}

TEST_F(Solver, CholeskyAndQrWithWideSizes) {
  const auto lower = CUBLAS_FILL_MODE_LOWER;
  const auto real = CUDA_R_64F;
  const Array a(kD, {4, 2, 9, 2}), b(kD, {8, 6}), column(kD, {3, 4}), tau(kD, {9});
  OK(cusolverDnSetStream(h, nullptr));
  OK(cusolverDnXpotrf_bufferSize(h, parameters, lower, 2, real, a, 2, real, &deviceBytes, &hostBytes));
  std::vector<char> host(hostBytes);
  OK(cusolverDnXpotrf(h, parameters, lower, 2, real, a, 2, real, work(), deviceBytes, host.data(), hostBytes, info));
  OK(cusolverDnXpotrs(h, parameters, lower, 2, 1, real, a, 2, real, b, 2, info));
  EXPECT_TRUE(holds(b, {1, 2}));
  OK(cusolverDnXgeqrf_bufferSize(h, parameters, 2, 1, real, column, 2, real, tau, real, &deviceBytes, &hostBytes));
  host.resize(hostBytes);
  OK(cusolverDnXgeqrf(h, parameters, 2, 1, real, column, 2, real, tau, real, work(), deviceBytes, host.data(),
                      hostBytes, info));
  EXPECT_TRUE(holds(column, {-5, 0.5}));
  EXPECT_TRUE(holds(tau, {1.6}));
}

TEST_F(Solver, ARotationHasComplexEigenvalues) {
  for (const Kind kind : {kD, kZ}) {
    const Array a(kD, {1, 2, -2, 1}), w = Array::ofNaNs(kind, kind.complex() ? 2 : 4);
    const auto none = CUSOLVER_EIG_MODE_NOVECTOR;
    const auto real = CUDA_R_64F;
    OK(cusolverDnXgeev_bufferSize(h, parameters, none, none, 2, real, a, 2, kind.type, w, real, nullptr, 2, real,
                                  nullptr, 2, real, &deviceBytes, &hostBytes));
    std::vector<char> host(hostBytes);
    OK(cusolverDnXgeev(h, parameters, none, none, 2, real, a, 2, kind.type, w, real, nullptr, 2, real, nullptr, 2, real,
                       work(), deviceBytes, host.data(), hostBytes, info));
    EXPECT_TRUE(holds(w, kind.complex() ? Numbers{{1, 2}, {1, -2}} : Numbers{1, 1, 2, -2}));
  }
}

}  // namespace
