#include <cufftXt.h>

#include "math/harness.h"

namespace {

/// The definition, one dimension at a time, of packed data with the batch first.
Numbers reference(Numbers data, const std::vector<int>& sizes, int sign) {
  int inner = 1;
  for (size_t d = sizes.size(); d-- > 0; inner *= sizes[d]) {
    const int n = sizes[d];
    const Numbers roots = tabulate(n, 1, [&](int k, int) { return std::polar(1., sign * 2 * M_PI * k / n); });
    data = tabulate(data.size(), 1, [&](int i, int) {
      const int k = i / inner % n;
      Number sum;
      for (int j = 0; j < n; ++j) sum += data[i + (j - k) * inner] * roots[j * k % n];
      return sum;
    });
  }
  return data;
}

int pointsOf(const std::vector<int>& sizes) {
  int points = 1;
  for (const int size : sizes) points *= size;
  return points;
}

TEST(Fft, ComplexOfAnySize) {
  for (std::vector<int> sizes : {std::vector{1}, {2}, {128}, {210}, {97}, {22, 9}, {4, 13, 5}}) {
    for (const Kind kind : {kC, kZ}) {
      const Array in = Array::random(kind, 3 * pointsOf(sizes)), out = Array::ofNaNs(kind, in.host.size());
      const char* execute = kind.letter == 'C' ? "cufftExecC2C" : "cufftExecZ2Z";
      cufftHandle plan = 0;
      OK(cufftPlanMany(&plan, sizes.size(), sizes.data(), nullptr, 1, 0, nullptr, 1, 0,
                       kind.letter == 'C' ? CUFFT_C2C : CUFFT_Z2Z, 3));
      OK(call(execute, kind, plan, in, out, CUFFT_FORWARD));
      OK(call(execute, kind, plan, in, in, CUFFT_INVERSE));
      EXPECT_TRUE(holds(out, reference(in.host, sizes, -1))) << sizes[0];
      EXPECT_TRUE(holds(in, reference(in.host, sizes, 1))) << sizes[0];
      OK(cufftDestroy(plan));
    }
  }
}

TEST(Fft, RealThereAndBack) {
  for (std::vector<int> sizes : {std::vector{16}, {11}, {6, 9}, {3, 5, 4}}) {
    for (const bool inPlace : {false, true}) {
      const int n = sizes.back(), half = n / 2 + 1, rows = 2 * pointsOf(sizes) / n, pitch = inPlace ? 2 * half : n;
      const Array signal = Array::random(kS, rows * pitch), spectrum = Array::ofNaNs(kC, rows * half);
      void* const there = inPlace ? passed(signal) : passed(spectrum);
      const Numbers packed = tabulate(n, rows, view(signal.host, pitch));
      cufftHandle forward = 0, back = 0;
      OK(cufftPlanMany(&forward, sizes.size(), sizes.data(), nullptr, 1, 0, nullptr, 1, 0, CUFFT_R2C, 2));
      OK(cufftPlanMany(&back, sizes.size(), sizes.data(), nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2R, 2));
      OK(cufftExecR2C(forward, signal, static_cast<cufftComplex*>(there)));
      Numbers got = spectrum.read();
      const Numbers parts = signal.read();
      EXPECT_TRUE(inPlace || parts == signal.host) << n;
      for (size_t i = 0; inPlace && i < got.size(); ++i) got[i] = {parts[2 * i].real(), parts[2 * i + 1].real()};
      EXPECT_TRUE(isClose(got, tabulate(half, rows, view(reference(packed, sizes, -1), n)), kS.tolerance))
          << n << inPlace;
      OK(cufftExecC2R(back, static_cast<cufftComplex*>(there), signal));
      EXPECT_TRUE(isClose(tabulate(n, rows, view(signal.read(), pitch)),
                          updated(packed, n, rows, n, 0, identity, pointsOf(sizes)), kS.tolerance))
          << n << inPlace;
      OK(cufftDestroy(forward));
      OK(cufftDestroy(back));
    }
  }
}

/// Large enough for several threads. An impulse gives a plane wave.
TEST(Fft, LargeRealThereAndBack) {
  constexpr int kRows = 301, kColumns = 260, kHalf = kColumns / 2 + 1;
  const Numbers impulse = tabulate(kColumns, kRows, [](int i, int j) { return i == 3 && j == 7 ? 1.0 : 0.0; });
  const Array signal(kS, impulse), spectrum = Array::ofNaNs(kC, kRows * kHalf);
  cufftHandle forward = 0, back = 0;
  OK(cufftPlan2d(&forward, kRows, kColumns, CUFFT_R2C));
  OK(cufftPlan2d(&back, kRows, kColumns, CUFFT_C2R));
  OK(cufftExecR2C(forward, signal, spectrum));
  const auto wave = [](int i, int j) {
    return std::polar(1.0, -2 * std::numbers::pi * (3.0 * i / kColumns + 7.0 * j / kRows));
  };
  EXPECT_TRUE(holds(spectrum, tabulate(kHalf, kRows, wave)));
  OK(cufftExecC2R(back, spectrum, signal));
  Numbers scaled = signal.read();
  for (auto& value : scaled) value /= kRows * kColumns;
  EXPECT_TRUE(isClose(scaled, impulse, kS.tolerance));
  OK(cufftDestroy(forward));
  OK(cufftDestroy(back));
}

/// Goes the way that PyTorch does.
TEST(Fft, StridedPlansWithTypes) {
  for (const Kind kind : {kZ, kHalfComplex}) {
    long long sizes[] = {4, 8}, inEmbedding[] = {4, 10}, outEmbedding[] = {4, 8};
    const Array in = Array::random(kind, 80), out = Array::ofNaNs(kind, 80);
    cufftHandle plan = 0;
    size_t bytes = 0;
    OK(cufftCreate(&plan));
    OK(cufftSetAutoAllocation(plan, 0));
    OK(cufftXtMakePlanMany(plan, 2, sizes, inEmbedding, 2, 1, kind.type, outEmbedding, 1, 40, kind.type, 2, &bytes,
                           kind.type));
    const Array area(kZ, Numbers(bytes / 16 + 1));
    OK(cufftSetWorkArea(plan, area));
    capture([&](CUstream stream) {
      OK(cufftSetStream(plan, stream));
      OK(cufftXtExec(plan, in, out, CUFFT_FORWARD));
    })();
    const Numbers packed = tabulate(32, 2, [&](int i, int batch) { return in.host[batch + 2 * (i / 8 * 10 + i % 8)]; });
    EXPECT_TRUE(holds(out, updated(out.host, 32, 2, 40, 1, view(reference(packed, {4, 8}, -1), 32), 0)));
    OK(cufftDestroy(plan));
  }
}

TEST(Fft, GapsAreLeftAlone) {
  for (const int distance : {6, 7}) {
    int size = 6;
    const Array in = Array::random(kC, 30), out = Array::random(kC, 14);
    cufftHandle plan = 0;
    OK(cufftPlanMany(&plan, 1, &size, &size, 2, 15, &size, 1, distance, CUFFT_C2C, 2));
    OK(cufftExecC2C(plan, in, out, CUFFT_FORWARD));
    const Numbers packed = tabulate(6, 2, [&](int i, int batch) { return in.host[15 * batch + 2 * i]; });
    EXPECT_TRUE(holds(out, updated(out.host, 6, 2, distance, 1, view(reference(packed, {6}, -1), 6), 0))) << distance;
    EXPECT_TRUE(holds(in, in.host)) << distance;
    OK(cufftDestroy(plan));
  }
}

TEST(Own, TheEmbeddingAfterADimensionOfOneMeansNothing) {
  int sizes[] = {1, 4}, embedding[] = {1, 1};
  const Array data = Array::random(kC, 4);
  cufftHandle plan = 0;
  OK(cufftPlanMany(&plan, 2, sizes, embedding, 1, 1, embedding, 1, 1, CUFFT_C2C, 1));
  OK(cufftExecC2C(plan, data, data, CUFFT_FORWARD));
  EXPECT_TRUE(holds(data, reference(data.host, {4}, -1)));
  OK(cufftDestroy(plan));
}

TEST(Fft, BadPlansAreRefused) {
  cufftHandle plan = 0;
  EXPECT_EQ(cufftPlan1d(&plan, 0, CUFFT_C2C, 1), CUFFT_INVALID_SIZE);
  EXPECT_EQ(cufftPlan1d(&plan, 8, static_cast<cufftType>(3), 1), CUFFT_INVALID_TYPE);
  EXPECT_EQ(cufftDestroy(123456), CUFFT_INVALID_PLAN);
}

}  // namespace
