// Convolves a small image.
#include <cudnn.h>

#include "tools/check/probes/probe.h"

int main() {
  using namespace rewarp::probe;
  const std::string device = openDevice();
  const float one = 1, zero = 0;
  const CUdeviceptr x = upload<float>({1, 2, 3, 4, 5, 6, 7, 8, 9}), w = upload<float>({1, 0, 2, -1}),
                    y = upload<float>({0, 0, 0, 0});

  cudnnHandle_t handle = nullptr;
  cudnnTensorDescriptor_t input = nullptr, output = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t shape = nullptr;
  REQUIRE(cudnnCreate, &handle);
  REQUIRE(cudnnCreateTensorDescriptor, &input);
  REQUIRE(cudnnCreateTensorDescriptor, &output);
  REQUIRE(cudnnCreateFilterDescriptor, &filter);
  REQUIRE(cudnnCreateConvolutionDescriptor, &shape);
  REQUIRE(cudnnSetTensor4dDescriptor, input, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 3, 3);
  REQUIRE(cudnnSetTensor4dDescriptor, output, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 2, 2);
  REQUIRE(cudnnSetFilter4dDescriptor, filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 2, 2);
  REQUIRE(cudnnSetConvolution2dDescriptor, shape, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  REQUIRE(cudnnConvolutionForward, handle, &one, input, reinterpret_cast<void*>(x), filter, reinterpret_cast<void*>(w),
          shape, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, nullptr, 0, &zero, output, reinterpret_cast<void*>(y));
  expectAt(y, {4, 6, 10, 12});
  std::puts(device.c_str());
}
