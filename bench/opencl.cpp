// The OpenCL side of the benchmark, on the first platform's CPU device. OCL_ICD_VENDORS chooses among installed PoCLs.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <fstream>
#include <iterator>
#include <stdexcept>

#include "job.h"

namespace {

void check(cl_int error) {
  if (error != CL_SUCCESS) throw std::runtime_error("OpenCL error " + std::to_string(error));
}

/// Calls one of the functions that return an object and store their error through a last argument.
template <class Function, class... Arguments>
auto create(Function function, Arguments... arguments) {
  cl_int error = CL_SUCCESS;
  const auto object = function(arguments..., &error);
  check(error);
  return object;
}

class OpenCl : public bench::Backend {
 public:
  void load(bench::Job& job) override {
    if (program_ == nullptr) build();
    for (cl_mem memory : memory_) clReleaseMemObject(memory);
    for (cl_kernel kernel : kernels_) clReleaseKernel(kernel);
    memory_.clear();
    kernels_.clear();
    job_ = &job;
    for (bench::Buffer& buffer : job.buffers) {
      memory_.push_back(
          create(clCreateBuffer, context_, CL_MEM_COPY_HOST_PTR, buffer.bytes.size(), buffer.bytes.data()));
    }
    for (const bench::Pass& pass : passes()) {
      cl_kernel kernel = kernels_.emplace_back(create(clCreateKernel, program_, pass.kernel.c_str()));
      cl_uint index = 0;
      for (cl_mem& memory : memory_) check(clSetKernelArg(kernel, index++, sizeof memory, &memory));
      for (int& number : job.numbers) check(clSetKernelArg(kernel, index++, sizeof number, &number));
    }
  }

  void run() override {
    const bench::Buffer& result = job_->buffers.back();
    if (const int zero = 0; result.accumulates) {
      check(
          clEnqueueFillBuffer(queue_, memory_.back(), &zero, sizeof zero, 0, result.bytes.size(), 0, nullptr, nullptr));
    }
    for (size_t i = 0; i < kernels_.size(); ++i) {
      size_t global[3], local[3];
      for (int axis = 0; axis < 3; ++axis) {
        local[axis] = passes()[i].block[axis];
        global[axis] = local[axis] * passes()[i].grid[axis];
      }
      check(clEnqueueNDRangeKernel(queue_, kernels_[i], 3, nullptr, global, local, 0, nullptr, nullptr));
    }
    check(clFinish(queue_));
  }

  void fetchResult() override {
    std::vector<char>& bytes = job_->buffers.back().bytes;
    check(clEnqueueReadBuffer(queue_, memory_.back(), CL_TRUE, 0, bytes.size(), bytes.data(), 0, nullptr, nullptr));
  }

 private:
  const std::vector<bench::Pass>& passes() const {
    return job_->openclPasses.empty() ? job_->passes : job_->openclPasses;
  }

  void build() {
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    check(clGetPlatformIDs(1, &platform, nullptr));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr));
    context_ = create(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
    queue_ = create(clCreateCommandQueue, context_, device, 0);
    std::ifstream file(KERNELS_PATH);
    const std::string source(std::istreambuf_iterator<char>(file), {});
    const char* text = source.c_str();
    program_ = create(clCreateProgramWithSource, context_, 1, &text, nullptr);
    if (clBuildProgram(program_, 1, &device, "-cl-mad-enable", nullptr, nullptr) == CL_SUCCESS) return;
    std::string log(1 << 16, '\0');
    clGetProgramBuildInfo(program_, device, CL_PROGRAM_BUILD_LOG, log.size(), log.data(), nullptr);
    throw std::runtime_error(log);
  }

  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  cl_program program_ = nullptr;
  bench::Job* job_ = nullptr;
  std::vector<cl_mem> memory_;
  std::vector<cl_kernel> kernels_;
};

}  // namespace

int main(int count, char** words) {
  OpenCl backend;
  return bench::runBenchmarks(backend, count, words);
}
