// Prints the result of each layer of cuDNN that the support header has, forwards and backwards.
#include <cudnn.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                      \
  if (const cudnnStatus_t status = call) \
  std::printf("line %d: %s\n", __LINE__, cudnnGetErrorString(status)), std::exit(1)

struct Tensor {
  Tensor(int n, int c, int h, int w) : values(n * c * h * w) {
    static unsigned seed = 1;
    for (float& value : values) value = float((seed = seed * 1664525 + 1013904223) >> 16) / 32768 - 1;
    cudaMalloc(&data, values.size() * 4);
    cudaMemcpy(data, values.data(), values.size() * 4, cudaMemcpyHostToDevice);
    CHECK(cudnnCreateTensorDescriptor(&shape));
    CHECK(cudnnSetTensor4dDescriptor(shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, n, c, h, w));
  }

  void print(const char* name) {
    cudaMemcpy(values.data(), data, values.size() * 4, cudaMemcpyDeviceToHost);
    for (size_t i = 0; i < values.size(); ++i) std::printf("%s %zu %.6f\n", name, i, values[i]);
  }

  std::vector<float> values;
  float* data = nullptr;
  cudnnTensorDescriptor_t shape = nullptr;
};

const float kOne = 1, kZero = 0, kAlpha = 0.75f, kBeta = -0.5f;

void convolve(cudnnHandle_t handle, cudnnConvolutionMode_t mode, const float* alpha, const float* beta) {
  Tensor x(2, 2, 5, 6), w(3, 2, 3, 2), bias(1, 3, 1, 1);
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t c = nullptr;
  CHECK(cudnnCreateFilterDescriptor(&filter));
  CHECK(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 3, 2, 3, 2));
  CHECK(cudnnCreateConvolutionDescriptor(&c));
  CHECK(cudnnSetConvolution2dDescriptor(c, 1, 0, 2, 1, 1, 1, mode, CUDNN_DATA_FLOAT));
  int sizes[4] = {}, count = 0;
  CHECK(cudnnGetConvolution2dForwardOutputDim(c, x.shape, filter, sizes, sizes + 1, sizes + 2, sizes + 3));
  Tensor y(sizes[0], sizes[1], sizes[2], sizes[3]);
  cudnnConvolutionFwdAlgoPerf_t best;
  CHECK(cudnnGetConvolutionForwardAlgorithm_v7(handle, x.shape, filter, c, y.shape, 1, &count, &best));
  void* space = nullptr;
  constexpr size_t kBytes = 1 << 20;
  cudaMalloc(&space, kBytes);
  CHECK(cudnnConvolutionForward(handle, alpha, x.shape, x.data, filter, w.data, c, best.algo, space, kBytes, beta,
                                y.shape, y.data));
  CHECK(cudnnAddTensor(handle, alpha, bias.shape, bias.data, &kOne, y.shape, y.data));
  y.print("convolution");
  CHECK(cudnnConvolutionBackwardBias(handle, alpha, y.shape, y.data, beta, bias.shape, bias.data));
  bias.print("its bias");
  CHECK(cudnnConvolutionBackwardData(handle, alpha, filter, w.data, y.shape, y.data, c,
                                     CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, space, kBytes, beta, x.shape, x.data));
  x.print("its data");
  CHECK(cudnnConvolutionBackwardFilter(handle, alpha, x.shape, x.data, y.shape, y.data, c,
                                       CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, space, kBytes, beta, filter, w.data));
  w.print("its filter");
}

void activate(cudnnHandle_t handle, cudnnActivationMode_t mode) {
  Tensor x(2, 3, 4, 4), y(2, 3, 4, 4), dy(2, 3, 4, 4), dx(2, 3, 4, 4);
  cudnnActivationDescriptor_t activation = nullptr;
  CHECK(cudnnCreateActivationDescriptor(&activation));
  CHECK(cudnnSetActivationDescriptor(activation, mode, CUDNN_PROPAGATE_NAN, 0.5));
  CHECK(cudnnActivationForward(handle, activation, &kOne, x.shape, x.data, &kZero, y.shape, y.data));
  y.print("activation");
  CHECK(cudnnActivationBackward(handle, activation, &kAlpha, y.shape, y.data, dy.shape, dy.data, x.shape, x.data,
                                &kBeta, dx.shape, dx.data));
  dx.print("its gradient");
}

void pool(cudnnHandle_t handle, cudnnPoolingMode_t mode) {
  Tensor x(2, 3, 4, 4), dx(2, 3, 4, 4);
  cudnnPoolingDescriptor_t pooling = nullptr;
  CHECK(cudnnCreatePoolingDescriptor(&pooling));
  CHECK(cudnnSetPooling2dDescriptor(pooling, mode, CUDNN_PROPAGATE_NAN, 3, 3, 1, 1, 2, 2));
  int n = 0, c = 0, h = 0, w = 0;
  CHECK(cudnnGetPooling2dForwardOutputDim(pooling, x.shape, &n, &c, &h, &w));
  Tensor y(n, c, h, w), dy(n, c, h, w);
  CHECK(cudnnPoolingForward(handle, pooling, &kOne, x.shape, x.data, &kZero, y.shape, y.data));
  y.print("pooling");
  CHECK(cudnnPoolingBackward(handle, pooling, &kOne, y.shape, y.data, dy.shape, dy.data, x.shape, x.data, &kZero,
                             dx.shape, dx.data));
  dx.print("its gradient");
}

void normalize(cudnnHandle_t handle) {
  Tensor x(2, 3, 4, 4), y(2, 3, 4, 4), dy(2, 3, 4, 4), dx(2, 3, 4, 4);
  CHECK(cudnnSoftmaxForward(handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne, x.shape, x.data, &kZero,
                            y.shape, y.data));
  y.print("softmax");
  CHECK(cudnnSoftmaxBackward(handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne, y.shape, y.data,
                             dy.shape, dy.data, &kZero, dx.shape, dx.data));
  dx.print("its gradient");

  constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL;
  std::vector<Tensor> channels;
  while (channels.size() < 6) channels.emplace_back(1, 3, 1, 1);
  Tensor &scale = channels[0], &bias = channels[1], &mean = channels[2], &variance = channels[3];
  float *savedMean = channels[4].data, *savedInverse = channels[5].data;
  CHECK(cudnnDeriveBNTensorDescriptor(scale.shape, x.shape, kMode));
  CHECK(cudnnBatchNormalizationForwardTraining(handle, kMode, &kOne, &kZero, x.shape, x.data, y.shape, y.data,
                                               scale.shape, scale.data, bias.data, 0.9, mean.data, variance.data, 1e-3,
                                               savedMean, savedInverse));
  y.print("training");
  variance.print("its variance");
  CHECK(cudnnBatchNormalizationForwardInference(handle, kMode, &kOne, &kZero, x.shape, x.data, y.shape, y.data,
                                                scale.shape, scale.data, bias.data, mean.data, variance.data, 1e-3));
  y.print("inference");
  CHECK(cudnnBatchNormalizationBackward(handle, kMode, &kOne, &kZero, &kAlpha, &kBeta, x.shape, x.data, dy.shape,
                                        dy.data, dx.shape, dx.data, scale.shape, scale.data, mean.data, bias.data, 1e-3,
                                        savedMean, savedInverse));
  dx.print("its gradient");
  mean.print("its scale's");
  bias.print("its bias's");
}

int main() {
  cudnnHandle_t handle = nullptr;
  CHECK(cudnnCreate(&handle));
  convolve(handle, CUDNN_CROSS_CORRELATION, &kOne, &kZero);
  convolve(handle, CUDNN_CONVOLUTION, &kAlpha, &kBeta);
  for (const cudnnActivationMode_t mode : {CUDNN_ACTIVATION_SIGMOID, CUDNN_ACTIVATION_RELU, CUDNN_ACTIVATION_TANH,
                                           CUDNN_ACTIVATION_CLIPPED_RELU, CUDNN_ACTIVATION_ELU})
    activate(handle, mode);
  pool(handle, CUDNN_POOLING_MAX);
  pool(handle, CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING);
  normalize(handle);
  CHECK(cudnnDestroy(handle));
}
