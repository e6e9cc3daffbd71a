// Times a matrix product, ResNet's convolutions and a Fourier transform through whichever libraries the loader finds.
// Built WITH_HOST_LIBRARIES, it also times OpenBLAS and oneDNN on the same work, in turn with ours.
// Usage: bench_maths [ORDER [IMAGES]]

#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>

#include "tools/check/probes/probe.h"

#ifdef WITH_HOST_LIBRARIES
#include <oneapi/dnnl/dnnl.hpp>

extern "C" void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*, const float*,
                       const int*, const float*, const int*, const float*, float*, const int*, size_t, size_t);
#endif

namespace {

using Work = std::function<void()>;
constexpr float kOne = 1, kZero = 0;

double secondsFor(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  REQUIRE(cuCtxSynchronize);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The best of several runs.
void report(const std::string& name, double operations, const Work& library, const Work& direct) {
  double ours = 1e9, theirs = 1e9;
  for (int run = 0; run < 20; ++run) {
    ours = std::min(ours, secondsFor(library));
    if (direct) theirs = std::min(theirs, secondsFor(direct));
  }
  std::printf("%-28s %10.1f GFLOP/s", name.c_str(), operations / ours / 1e9);
  direct ? std::printf("  %.2fx of the direct call\n", theirs / ours) : std::puts("");
}

float* array(size_t count) { return reinterpret_cast<float*>(rewarp::probe::upload(std::vector<float>(count, 0.25))); }

void product(int n) {
  float *a = array(n * n), *b = array(n * n), *c = array(n * n);
  cublasHandle_t handle = nullptr;
  REQUIRE(cublasCreate, &handle);
  Work direct;
#ifdef WITH_HOST_LIBRARIES
  direct = [&] { sgemm_("N", "N", &n, &n, &n, &kOne, a, &n, b, &n, &kZero, c, &n, 1, 1); };
#endif
  report(
      "sgemm " + std::to_string(n), 2. * n * n * n,
      [&] { REQUIRE(cublasSgemm, handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &kOne, a, n, b, n, &kZero, c, n); },
      direct);
}

#ifdef WITH_HOST_LIBRARIES
/// From NCHW to oneDNN's own layouts and back, with the primitive and its buffers made beforehand.
Work directConvolution(int images, int channels, int size, float* x, float* w, float* y) {
  using dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const memory::dims data{images, channels, size, size}, filter{channels, channels, 3, 3};
  const auto open = [](const memory::dims& sizes) {
    return memory::desc(sizes, memory::data_type::f32, memory::format_tag::any);
  };
  const auto given = [&](const memory::dims& sizes, float* values) {
    return memory({sizes, memory::data_type::f32, memory::format_tag::abcd}, engine, values);
  };
  const dnnl::convolution_forward::primitive_desc chosen({dnnl::prop_kind::forward,
                                                          dnnl::algorithm::convolution_direct,
                                                          open(data),
                                                          open(filter),
                                                          open(data),
                                                          {1, 1},
                                                          {1, 1},
                                                          {1, 1}},
                                                         engine);
  return [primitive = dnnl::convolution_forward(chosen), stream = dnnl::stream(engine), x = given(data, x),
          w = given(filter, w), y = given(data, y), in = memory(chosen.src_desc(), engine),
          weights = memory(chosen.weights_desc(), engine), out = memory(chosen.dst_desc(), engine)]() mutable {
    dnnl::reorder(x, in).execute(stream, x, in);
    dnnl::reorder(w, weights).execute(stream, w, weights);
    primitive.execute(stream, {{DNNL_ARG_SRC, in}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, out}});
    dnnl::reorder(out, y).execute(stream, out, y);
    stream.wait();
  };
}
#else
Work directConvolution(int, int, int, float*, float*, float*) { return {}; }
#endif

void convolution(int images, int channels, int size) {
  const size_t count = images * channels * size * size;
  float *x = array(count), *w = array(channels * channels * 9), *y = array(count), *space = array(1 << 22);
  cudnnHandle_t handle = nullptr;
  cudnnTensorDescriptor_t data = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t shape = nullptr;
  REQUIRE(cudnnCreate, &handle);
  REQUIRE(cudnnCreateTensorDescriptor, &data);
  REQUIRE(cudnnCreateFilterDescriptor, &filter);
  REQUIRE(cudnnCreateConvolutionDescriptor, &shape);
  REQUIRE(cudnnSetTensor4dDescriptor, data, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, images, channels, size, size);
  REQUIRE(cudnnSetFilter4dDescriptor, filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, channels, channels, 3, 3);
  REQUIRE(cudnnSetConvolution2dDescriptor, shape, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  REQUIRE(cudnnSetConvolutionMathType, shape, CUDNN_FMA_MATH);
  report(
      "3x3, " + std::to_string(channels) + " channels of " + std::to_string(size), 18. * count * channels,
      [&] {
        REQUIRE(cudnnConvolutionForward, handle, &kOne, data, x, filter, w, shape,
                CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, space, 1 << 24, &kZero, data, y);
      },
      directConvolution(images, channels, size, x, w, y));
}

void fourier(int n) {
  auto *in = reinterpret_cast<cufftComplex*>(array(2 * n * n)),
       *out = reinterpret_cast<cufftComplex*>(array(2 * n * n));
  cufftHandle plan = 0;
  REQUIRE(cufftPlan2d, &plan, n, n, CUFFT_C2C);
  report("2D transform " + std::to_string(n), 10. * n * n * std::log2(n),
         [&] { REQUIRE(cufftExecC2C, plan, in, out, CUFFT_FORWARD); }, {});
}

}  // namespace

int main(int count, char** arguments) {
  const int order = count > 1 ? std::atoi(arguments[1]) : 1024, images = count > 2 ? std::atoi(arguments[2]) : 8;
  std::puts(rewarp::probe::openDevice().c_str());
  product(order);
  convolution(images, 64, 56);
  convolution(images, 256, 14);
  fourier(order);
}
