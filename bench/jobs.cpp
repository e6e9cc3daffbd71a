// Each job's inputs, launch shapes and OpenMP version. The OpenMP code is what one writes first: plain loops in an
// order that suits a CPU, without blocking or intrinsics.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "job.h"

namespace bench {
namespace {

using Byte = unsigned char;

int pick(Size size, int tiny, int cpu, int gpu) { return size == Size::Tiny ? tiny : size == Size::Cpu ? cpu : gpu; }

uint32_t scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x45d9f3b;
  x = (x ^ (x >> 16)) * 0x45d9f3b;
  return x ^ (x >> 16);
}

template <class T, class Make>
Buffer filled(Element element, size_t count, Make make) {
  Buffer buffer{element, std::vector<char>(count * sizeof(T))};
  for (size_t i = 0; i < count; ++i) buffer.as<T>()[i] = static_cast<T>(make(static_cast<uint32_t>(i)));
  return buffer;
}

template <class T = float>
Buffer reals(size_t count, uint32_t seed, float low = -1, float high = 1, Element element = Element::Float) {
  return filled<T>(element, count,
                   [=](uint32_t i) { return low + (high - low) * float(scramble(i + (seed << 27)) >> 8) / (1 << 24); });
}

Buffer halves(size_t count, uint32_t seed) { return reals<_Float16>(count, seed, -1, 1, Element::Half); }
Buffer doubles(size_t count, uint32_t seed) { return reals<double>(count, seed, -1, 1, Element::Double); }
Buffer bytes(size_t count) { return filled<Byte>(Element::Byte, count, scramble); }

Buffer integers(size_t count, uint32_t seed, uint32_t limit) {
  return filled<int>(Element::Int, count, [=](uint32_t i) { return scramble(i + (seed << 27)) % limit; });
}

Buffer zeros(Element element, size_t count, bool accumulates = false) {
  const size_t width = element == Element::Byte ? 1 : element == Element::Half ? 2 : element == Element::Double ? 8 : 4;
  return {element, std::vector<char>(count * width), accumulates};
}

Buffer floats(size_t count) { return zeros(Element::Float, count); }

/// Enough blocks to give each point of `extent` a thread.
Pass cover(const char* kernel, Shape extent, Shape block) {
  Shape grid;
  for (int axis = 0; axis < 3; ++axis) grid[axis] = (extent[axis] + block[axis] - 1) / block[axis];
  return {kernel, grid, block};
}

Pass line(const char* kernel, int threads) { return cover(kernel, {threads, 1, 1}, {256, 1, 1}); }

/// For grid-stride loops, a grid that would fill a GPU.
Pass strided(const char* kernel, Size size) { return line(kernel, 256 * pick(size, 2, 256, 2048)); }

template <class T = float>
T* data(Job& job, int index) {
  return job.buffers[index].as<T>();
}

Job saxpy(Size size) {
  const int n = pick(size, 1000, 1 << 21, 1 << 25);
  const auto host = [n](Job& job) {
    float *x = data(job, 0), *y = data(job, 1), *z = data(job, 2);
#pragma omp parallel for
    for (int i = 0; i < n; ++i) z[i] = 2.5f * x[i] + y[i];
  };
  return {{reals(n, 1), reals(n, 2), floats(n)}, {n}, {line("saxpy", n)}, host, 1e-6};
}

Job saxpyFloat4(Size size) {
  Job job = saxpy(size);
  job.numbers[0] /= 4;
  job.passes = {line("saxpyFloat4", job.numbers[0])};
  return job;
}

Job gridStride(Size size) {
  const int n = pick(size, 1500, 1 << 20, 1 << 24);
  const auto host = [n](Job& job) {
    double *x = data<double>(job, 0), *y = data<double>(job, 1), *z = data<double>(job, 2);
#pragma omp parallel for
    for (int i = 0; i < n; ++i) z[i] = x[i] * y[i] + 0.5;
  };
  return {{doubles(n, 1), doubles(n, 2), zeros(Element::Double, n)}, {n}, {strided("gridStride", size)}, host, 1e-14};
}

Job halfAxpy(Size size) {
  const int n = pick(size, 1000, 1 << 21, 1 << 25);
  const auto host = [n](Job& job) {
    _Float16 *x = data<_Float16>(job, 0), *y = data<_Float16>(job, 1), *z = data<_Float16>(job, 2);
#pragma omp parallel for
    for (int i = 0; i < n; ++i) z[i] = _Float16(2.5f * float(x[i]) + float(y[i]));
  };
  return {{halves(n, 1), halves(n, 2), zeros(Element::Half, n)}, {n / 2}, {line("halfAxpy", n / 2)}, host, 1e-3};
}

Job stencil2d(Size size) {
  const int n = pick(size, 40, 1536, 6144);
  const auto host = [n](Job& job) {
    float *in = data(job, 0), *out = data(job, 1);
#pragma omp parallel for
    for (int y = 1; y < n - 1; ++y) {
      for (int i = y * n + 1; i < y * n + n - 1; ++i)
        out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
    }
  };
  return {{reals(n * n, 1), floats(n * n)}, {n}, {cover("stencil2d", {n, n, 1}, {32, 8, 1})}, host, 1e-6};
}

Job stencil3d(Size size) {
  const int n = pick(size, 12, 128, 320);
  const auto host = [n](Job& job) {
    float *in = data(job, 0), *out = data(job, 1);
#pragma omp parallel for
    for (int z = 1; z < n - 1; ++z) {
      for (int y = 1; y < n - 1; ++y) {
        for (int x = 1; x < n - 1; ++x) {
          const int i = (z * n + y) * n + x;
          out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * in[i];
        }
      }
    }
  };
  return {{reals(n * n * n, 1), floats(n * n * n)}, {n}, {cover("stencil3d", {n, n, n}, {8, 8, 4})}, host, 1e-5};
}

Job convolution(Size size) {
  const int n = pick(size, 24, 768, 4096);
  const auto host = [n](Job& job) {
    float *in = data(job, 0), *weights = data(job, 1), *out = data(job, 2);
#pragma omp parallel for
    for (int y = 0; y < n; ++y) {
      for (int x = 0; x < n; ++x) {
        float sum = 0;
        for (int v = 0; v < 5; ++v) {
          const float* row = in + std::clamp(y + v - 2, 0, n - 1) * n;
          for (int u = 0; u < 5; ++u) sum += weights[v * 5 + u] * row[std::clamp(x + u - 2, 0, n - 1)];
        }
        out[y * n + x] = sum;
      }
    }
  };
  return {
      {reals(n * n, 1), reals(25, 2), floats(n * n)}, {n}, {cover("convolution", {n, n, 1}, {16, 16, 1})}, host, 1e-5};
}

Job greyScale(Size size) {
  const int n = pick(size, 1000, 1 << 22, 1 << 25);
  const auto host = [n](Job& job) {
    Byte *rgb = data<Byte>(job, 0), *grey = data<Byte>(job, 1);
#pragma omp parallel for
    for (int i = 0; i < n; ++i) grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
  };
  return {{bytes(3 * n), zeros(Element::Byte, n)}, {n}, {line("greyScale", n)}, host};
}

Job sobel(Size size) {
  const int n = pick(size, 40, 2048, 6144);
  // A byte store may alias anything shared, which would keep the loop scalar.
  const auto host = [side = n](Job& job) {
    Byte *in = data<Byte>(job, 0), *out = data<Byte>(job, 1);
    const int n = side;
#pragma omp parallel for firstprivate(in, out, n)
    for (int y = 1; y < n - 1; ++y) {
#pragma omp simd
      for (int i = y * n + 1; i < y * n + n - 1; ++i) {
        const Byte *row = in + i, *up = row - n, *down = row + n;
        const int dx = up[1] + 2 * row[1] + down[1] - up[-1] - 2 * row[-1] - down[-1];
        const int dy = down[-1] + 2 * down[0] + down[1] - up[-1] - 2 * up[0] - up[1];
        out[i] = std::min(255, (std::abs(dx) + std::abs(dy)) / 4);
      }
    }
  };
  return {{bytes(n * n), zeros(Element::Byte, n * n)}, {n}, {cover("sobel", {n, n, 1}, {16, 16, 1})}, host};
}

Job transpose(Size size) {
  const int n = pick(size, 64, 1568, 6144);
  const auto host = [n](Job& job) {
    float *in = data(job, 0), *out = data(job, 1);
#pragma omp parallel for
    for (int y = 0; y < n; ++y) {
      for (int x = 0; x < n; ++x) out[y * n + x] = in[x * n + y];
    }
  };
  return {{reals(n * n, 1), floats(n * n)}, {n}, {cover("transpose", {n, n / 4, 1}, {32, 8, 1})}, host};
}

void multiply(const float* a, const float* b, float* c, int n) {
#pragma omp parallel for
  for (int row = 0; row < n; ++row) {
    std::fill_n(c + row * n, n, 0.0f);
    for (int k = 0; k < n; ++k) {
      const float factor = a[row * n + k];
      for (int column = 0; column < n; ++column) c[row * n + column] += factor * b[k * n + column];
    }
  }
}

/// Each thread computes `tile` by `tile` elements.
Job matmul(Size size, const char* kernel, int tile) {
  const int n = pick(size, tile == 1 ? 32 : 64, 448, 2048);
  const auto host = [n](Job& job) { multiply(data(job, 0), data(job, 1), data(job, 2), n); };
  const Pass pass = cover(kernel, {n / tile, n / tile, 1}, {16, 16, 1});
  return {{reals(n * n, 1), reals(n * n, 2), floats(n * n)}, {n}, {pass}, host, 2e-4};
}

// OpenCL has no matrix instructions, so there this is the register-tiled product on half inputs.
Job matmulWmma(Size size) {
  const int n = pick(size, 64, 448, 2048);
  const auto host = [n](Job& job) {
    const _Float16 *a = data<_Float16>(job, 0), *b = data<_Float16>(job, 1);
    multiply(std::vector<float>(a, a + n * n).data(), std::vector<float>(b, b + n * n).data(), data(job, 2), n);
  };
  const Pass warps = cover("matmulWmma", {n / 16 * 32, n / 16, 1}, {128, 2, 1});
  const Pass tiles = cover("matmulHalf", {n / 4, n / 4, 1}, {16, 16, 1});
  return {{halves(n * n, 1), halves(n * n, 2), floats(n * n)}, {n}, {warps}, host, 1e-3, 0, {tiles}};
}

Job matvec(Size size) {
  const int rows = pick(size, 16, 2048, 8192), columns = pick(size, 96, 1024, 4096);
  const auto host = [=](Job& job) {
    float *matrix = data(job, 0), *x = data(job, 1), *y = data(job, 2);
#pragma omp parallel for
    for (int row = 0; row < rows; ++row) {
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int i = 0; i < columns; ++i) sum += matrix[row * columns + i] * x[i];
      y[row] = sum;
    }
  };
  return {
      {reals(rows * columns, 1), reals(columns, 2), floats(rows)}, {columns}, {line("matvec", rows * 32)}, host, 1e-4};
}

Job reduceShared(Size size) {
  const int n = pick(size, 1500, 1 << 21, 1 << 25);
  const auto host = [n](Job& job) {
    const int* in = data<int>(job, 0);
    int sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < n; ++i) sum += in[i];
    *data<int>(job, 1) = sum;
  };
  return {{integers(n, 1, 16), zeros(Element::Int, 1, true)}, {n}, {line("reduceShared", (n + 1) / 2)}, host};
}

Job dotShuffle(Size size) {
  const int n = pick(size, 1500, 1 << 21, 1 << 24);
  const auto host = [n](Job& job) {
    float *x = data(job, 0), *y = data(job, 1), sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
    for (int i = 0; i < n; ++i) sum += x[i] * y[i];
    *data(job, 2) = sum;
  };
  return {{reals(n, 1), reals(n, 2), zeros(Element::Float, 1, true)}, {n}, {strided("dotShuffle", size)}, host, 1e-3};
}

Job scan(Size size) {
  const int blocks = pick(size, 4, 4096, 1 << 16), n = blocks * 256;
  const auto host = [=](Job& job) {
    int *in = data<int>(job, 0), *totals = data<int>(job, 1), *out = data<int>(job, 2);
#pragma omp parallel for
    for (int block = 0; block < blocks; ++block) {
      int sum = 0;
      for (int i = block * 256; i < block * 256 + 256; ++i) out[i] = sum += in[i];
      totals[block] = sum;
    }
    for (int block = 1; block < blocks; ++block) totals[block] += totals[block - 1];
#pragma omp parallel for
    for (int block = 1; block < blocks; ++block) {
      for (int i = block * 256, before = totals[block - 1]; i < block * 256 + 256; ++i) out[i] += before;
    }
  };
  return {{integers(n, 1, 16), zeros(Element::Int, blocks), zeros(Element::Int, n)},
          {blocks},
          {line("scanBlocks", n), line("scanTotals", 256), line("scanAdd", n)},
          host};
}

Job softmax(Size size) {
  const int rows = pick(size, 4, 1024, 8192), columns = pick(size, 300, 1024, 2048);
  const auto host = [=](Job& job) {
#pragma omp parallel for
    for (int row = 0; row < rows; ++row) {
      float *in = data(job, 0) + row * columns, *out = data(job, 1) + row * columns, top = -INFINITY, sum = 0;
#pragma omp simd reduction(max : top)
      for (int i = 0; i < columns; ++i) top = top > in[i] ? top : in[i];
      for (int i = 0; i < columns; ++i) sum += out[i] = std::exp(in[i] - top);
      for (int i = 0; i < columns; ++i) out[i] /= sum;
    }
  };
  return {
      {reals(rows * columns, 1, -8, 8), floats(rows * columns)}, {columns}, {line("softmax", rows * 256)}, host, 1e-6};
}

Job layerNorm(Size size) {
  const int rows = pick(size, 8, 2048, 32768), columns = pick(size, 96, 768, 768);
  const auto host = [=](Job& job) {
#pragma omp parallel for
    for (int row = 0; row < rows; ++row) {
      float *in = data(job, 0) + row * columns, *gain = data(job, 1), *out = data(job, 2) + row * columns;
      float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum, squares)
      for (int i = 0; i < columns; ++i) {
        sum += in[i];
        squares += in[i] * in[i];
      }
      const float mean = sum / columns, scale = 1 / std::sqrt(squares / columns - mean * mean + 1e-5f);
      for (int i = 0; i < columns; ++i) out[i] = (in[i] - mean) * scale * gain[i];
    }
  };
  const int n = rows * columns;
  return {{reals(n, 1), reals(columns, 2), floats(n)}, {columns}, {line("layerNorm", rows * 32)}, host, 1e-5};
}

Job histogram(Size size) {
  const int n = pick(size, 1500, 1 << 22, 1 << 26);
  const auto host = [n](Job& job) {
    const Byte* in = data<Byte>(job, 0);
    int bins[256] = {};
#pragma omp parallel for reduction(+ : bins)
    for (int i = 0; i < n; ++i) ++bins[in[i]];
    std::memcpy(data<int>(job, 1), bins, sizeof bins);
  };
  return {{bytes(n), zeros(Element::Int, 256, true)}, {n}, {strided("histogram", size)}, host};
}

Job scatterAdd(Size size) {
  const int n = pick(size, 1000, 1 << 19, 1 << 24), slots = n / 2;
  const auto host = [=](Job& job) {
    int *index = data<int>(job, 0), *value = data<int>(job, 1), *out = data<int>(job, 2);
    std::fill_n(out, slots, 0);
#pragma omp parallel for
    for (int i = 0; i < n; ++i) {
#pragma omp atomic
      out[index[i]] += value[i];
    }
  };
  return {{integers(n, 1, slots), integers(n, 2, 100), zeros(Element::Int, slots, true)},
          {n},
          {line("scatterAdd", n)},
          host};
}

Job sparseMatvec(Size size) {
  const int rows = pick(size, 300, 1 << 16, 1 << 20);
  int total = 0;
  Buffer starts =
      filled<int>(Element::Int, rows + 1, [&](uint32_t row) { return total += row ? 4 + scramble(row) % 25 : 0; });
  const auto host = [rows](Job& job) {
    int *start = data<int>(job, 0), *column = data<int>(job, 1);
    float *value = data(job, 2), *x = data(job, 3), *y = data(job, 4);
#pragma omp parallel for
    for (int row = 0; row < rows; ++row) {
      float sum = 0;
      for (int i = start[row]; i < start[row + 1]; ++i) sum += value[i] * x[column[i]];
      y[row] = sum;
    }
  };
  return {{starts, integers(total, 1, rows), reals(total, 2), reals(rows, 3), floats(rows)},
          {rows},
          {line("sparseMatvec", rows)},
          host,
          1e-5};
}

Job binarySearch(Size size) {
  const int n = pick(size, 500, 1 << 17, 1 << 22);
  const auto host = [n](Job& job) {
    int *sorted = data<int>(job, 0), *keys = data<int>(job, 1), *out = data<int>(job, 2);
#pragma omp parallel for
    for (int i = 0; i < n; ++i) out[i] = int(std::lower_bound(sorted, sorted + n, keys[i]) - sorted);
  };
  Buffer sorted = filled<int>(Element::Int, n, [](uint32_t i) { return 8 * i + scramble(i) % 8; });
  return {{sorted, integers(n, 1, 8 * n), zeros(Element::Int, n)}, {n}, {line("binarySearch", n)}, host};
}

Job nbody(Size size) {
  const int n = pick(size, 256, 3072, 32768);
  const auto host = [n](Job& job) {
    float *body = data(job, 0), *out = data(job, 1);
#pragma omp parallel for
    for (int i = 0; i < n; ++i) {
      float x = 0, y = 0, z = 0;
#pragma omp simd reduction(+ : x, y, z)
      for (int j = 0; j < n; ++j) {
        const float dx = body[4 * j] - body[4 * i], dy = body[4 * j + 1] - body[4 * i + 1];
        const float dz = body[4 * j + 2] - body[4 * i + 2];
        const float inverse = 1 / std::sqrt(dx * dx + dy * dy + dz * dz + 0.01f);
        const float pull = body[4 * j + 3] * inverse * inverse * inverse;
        x += dx * pull;
        y += dy * pull;
        z += dz * pull;
      }
      out[4 * i] = x / n;
      out[4 * i + 1] = y / n;
      out[4 * i + 2] = z / n;
    }
  };
  return {{reals(4 * n, 1, 0, 1), floats(4 * n)}, {n}, {line("nbody", n)}, host, 1e-4};
}

float normalCdf(float d) {
  const float k = 1 / (1 + 0.2316419f * std::abs(d));
  const float series =
      k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  const float tail = 0.39894228f * std::exp(-0.5f * d * d) * series;
  return d > 0 ? 1 - tail : tail;
}

Job blackScholes(Size size) {
  const int n = pick(size, 500, 1 << 19, 1 << 24);
  const auto host = [n](Job& job) {
    float *price = data(job, 0), *strike = data(job, 1), *years = data(job, 2), *call = data(job, 3);
#pragma omp parallel for
    for (int i = 0; i < n; ++i) {
      const float spread = 0.3f * std::sqrt(years[i]);
      const float d = (std::log(price[i] / strike[i]) + 0.065f * years[i]) / spread;
      call[i] = price[i] * normalCdf(d) - strike[i] * std::exp(-0.02f * years[i]) * normalCdf(d - spread);
    }
  };
  return {{reals(n, 1, 5, 30), reals(n, 2, 1, 100), reals(n, 3, 0.25f, 10), floats(n)},
          {n},
          {line("blackScholes", n)},
          host,
          1e-4};
}

Job mandelbrot(Size size) {
  const int n = pick(size, 24, 384, 4096);
  const auto host = [n](Job& job) {
    int* out = data<int>(job, 0);
#pragma omp parallel for schedule(dynamic)
    for (int y = 0; y < n; ++y) {
      for (int x = 0; x < n; ++x) {
        const float cr = 3.0f * x / n - 2.1f, ci = 3.0f * y / n - 1.5f;
        float r = 0, i = 0;
        int steps = 0;
        for (; steps < 256 && r * r + i * i < 4; ++steps) {
          const float next = r * r - i * i + cr;
          i = 2 * r * i + ci;
          r = next;
        }
        out[y * n + x] = steps;
      }
    }
  };
  return {{zeros(Element::Int, n * n)}, {n}, {cover("mandelbrot", {n, n, 1}, {16, 16, 1})}, host, 0, 0.01};
}

}  // namespace

// No name is part of another, so a whole name selects one job.
const std::vector<JobMaker>& allJobs() {
  static const std::vector<JobMaker> jobs = {
      {"saxpy_float", saxpy},
      {"saxpy_vector", saxpyFloat4},
      {"saxpy_half", halfAxpy},
      {"grid_stride", gridStride},
      {"stencil_2d", stencil2d},
      {"stencil_3d", stencil3d},
      {"convolution", convolution},
      {"grey_scale", greyScale},
      {"sobel", sobel},
      {"transpose", transpose},
      {"matmul_naive", [](Size size) { return matmul(size, "matmulNaive", 1); }},
      {"matmul_tiled", [](Size size) { return matmul(size, "matmulTiled", 1); }},
      {"matmul_registers", [](Size size) { return matmul(size, "matmulRegisters", 4); }},
      {"matmul_wmma", matmulWmma},
      {"matvec_dense", matvec},
      {"matvec_sparse", sparseMatvec},
      {"reduce_shared", reduceShared},
      {"dot_shuffle", dotShuffle},
      {"scan", scan},
      {"softmax", softmax},
      {"layer_norm", layerNorm},
      {"histogram", histogram},
      {"scatter_add", scatterAdd},
      {"binary_search", binarySearch},
      {"nbody", nbody},
      {"black_scholes", blackScholes},
      {"mandelbrot", mandelbrot},
  };
  return jobs;
}

}  // namespace bench
