// The CUDA side of the benchmark: an ordinary program that runs on any device. `--latency` times empty launches.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <stdexcept>

#include "job.h"
#include "kernels.cuh"

#ifdef __HIP__
#define API(name) hip##name
#else
#define API(name) cuda##name
#endif

namespace {

#define KERNEL(name) {#name, reinterpret_cast<const void*>(name)}
const std::map<std::string, const void*> kKernels = {
    KERNEL(saxpy),        KERNEL(saxpyFloat4),  KERNEL(halfAxpy),        KERNEL(gridStride), KERNEL(stencil2d),
    KERNEL(stencil3d),    KERNEL(convolution),  KERNEL(greyScale),       KERNEL(sobel),      KERNEL(transpose),
    KERNEL(matmulNaive),  KERNEL(matmulTiled),  KERNEL(matmulRegisters), KERNEL(matvec),     KERNEL(sparseMatvec),
    KERNEL(reduceShared), KERNEL(dotShuffle),   KERNEL(scanBlocks),      KERNEL(scanTotals), KERNEL(scanAdd),
    KERNEL(softmax),      KERNEL(layerNorm),    KERNEL(histogram),       KERNEL(scatterAdd), KERNEL(binarySearch),
    KERNEL(nbody),        KERNEL(blackScholes), KERNEL(mandelbrot),
#ifndef __HIP__
    KERNEL(matmulWmma),
#endif
};

void check(API(Error_t) error) {
  if (error != API(Success)) throw std::runtime_error(API(GetErrorString)(error));
}

dim3 toDim3(bench::Shape shape) { return dim3(shape[0], shape[1], shape[2]); }

class Cuda : public bench::Backend {
 public:
  bool supports(const bench::Job& job) const override { return kKernels.count(job.passes[0].kernel) != 0; }

  void load(bench::Job& job) override {
    for (void* memory : memory_) check(API(Free)(memory));
    job_ = &job;
    memory_.assign(job.buffers.size(), nullptr);
    arguments_.clear();
    for (size_t i = 0; i < memory_.size(); ++i) {
      const std::vector<char>& bytes = job.buffers[i].bytes;
      check(API(Malloc)(&memory_[i], bytes.size()));
      check(API(Memcpy)(memory_[i], bytes.data(), bytes.size(), API(MemcpyHostToDevice)));
      arguments_.push_back(&memory_[i]);
    }
    for (int& number : job.numbers) arguments_.push_back(&number);
  }

  void run() override {
    const bench::Buffer& result = job_->buffers.back();
    if (result.accumulates) check(API(MemsetAsync)(memory_.back(), 0, result.bytes.size()));
    for (const bench::Pass& pass : job_->passes) {
      check(
          API(LaunchKernel)(kKernels.at(pass.kernel), toDim3(pass.grid), toDim3(pass.block), arguments_.data(), 0, 0));
    }
    check(API(DeviceSynchronize)());
  }

  void fetchResult() override {
    std::vector<char>& bytes = job_->buffers.back().bytes;
    check(API(Memcpy)(bytes.data(), memory_.back(), bytes.size(), API(MemcpyDeviceToHost)));
  }

 private:
  bench::Job* job_ = nullptr;
  std::vector<void*> memory_, arguments_;
};

double microsecondsPerLaunch(bool synchronize) {
  constexpr int kRounds = 20, kLaunches = 500;
  double best = 1e30;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kLaunches; ++i) {
      empty<<<1, 32>>>();
      if (synchronize) check(API(DeviceSynchronize)());
    }
    best = std::min(best, std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    check(API(GetLastError)());
    check(API(DeviceSynchronize)());
  }
  return best / kLaunches;
}

}  // namespace

int main(int count, char** words) {
  if (count == 2 && words[1] == std::string("--latency")) {
    std::printf("queue %.2f us\n", microsecondsPerLaunch(false));
    std::printf("synchronize %.2f us\n", microsecondsPerLaunch(true));
    return 0;
  }
  Cuda backend;
  return bench::runBenchmarks(backend, count, words);
}
