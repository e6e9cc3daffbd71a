// The activations, pooling, softmax and batch normalisation of cuDNN, over MIOpen.
// Needs: dnn
// Replaces: cudnn{Activation,Pooling}{Descriptor,Mode}_t cudnn{Create,Destroy}{Activation,Pooling}Descriptor
// Replaces: CUDNN_ACTIVATION_{SIGMOID,RELU,TANH,CLIPPED_RELU,ELU,IDENTITY} cudnnSetActivationDescriptor
// Replaces: CUDNN_POOLING_{MAX,MAX_DETERMINISTIC} CUDNN_POOLING_AVERAGE_COUNT_{INCLUDE,EXCLUDE}_PADDING
// Replaces: cudnnSetPooling2dDescriptor cudnnGetPooling2dForwardOutputDim cudnnSoftmax{Algorithm,Mode}_t
// Replaces: CUDNN_SOFTMAX_{FAST,ACCURATE,LOG,MODE_INSTANCE,MODE_CHANNEL}
// Replaces: cudnn{Activation,Pooling,Softmax}{Forward,Backward}
// Replaces: cudnnBatchNormMode_t CUDNN_BATCHNORM_{PER_ACTIVATION,SPATIAL,SPATIAL_PERSISTENT} CUDNN_BN_MIN_EPSILON
// Replaces: cudnnDeriveBNTensorDescriptor cudnnBatchNormalization{ForwardInference,ForwardTraining,Backward}
enum rewarp_cudnnActivationMode_t {
  REWARP_CUDNN_ACTIVATION_SIGMOID,
  REWARP_CUDNN_ACTIVATION_RELU,
  REWARP_CUDNN_ACTIVATION_TANH,
  REWARP_CUDNN_ACTIVATION_CLIPPED_RELU,
  REWARP_CUDNN_ACTIVATION_ELU,
  REWARP_CUDNN_ACTIVATION_IDENTITY
};
enum rewarp_cudnnPoolingMode_t {
  REWARP_CUDNN_POOLING_MAX,
  REWARP_CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
  REWARP_CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
  REWARP_CUDNN_POOLING_MAX_DETERMINISTIC
};
// The next two have MIOpen's values too.
enum rewarp_cudnnSoftmaxAlgorithm_t {
  REWARP_CUDNN_SOFTMAX_FAST,
  REWARP_CUDNN_SOFTMAX_ACCURATE,
  REWARP_CUDNN_SOFTMAX_LOG
};
enum rewarp_cudnnSoftmaxMode_t { REWARP_CUDNN_SOFTMAX_MODE_INSTANCE, REWARP_CUDNN_SOFTMAX_MODE_CHANNEL };
enum rewarp_cudnnBatchNormMode_t {
  REWARP_CUDNN_BATCHNORM_PER_ACTIVATION,
  REWARP_CUDNN_BATCHNORM_SPATIAL,
  REWARP_CUDNN_BATCHNORM_SPATIAL_PERSISTENT
};
#define REWARP_CUDNN_BN_MIN_EPSILON 0.0

namespace rewarp::dnn {

using Activation = std::shared_ptr<miopenActivationDescriptor>;
using Pooling = std::shared_ptr<miopenPoolingDescriptor>;

inline miopenBatchNormMode_t modeOf(rewarp_cudnnBatchNormMode_t mode) {
  return mode == REWARP_CUDNN_BATCHNORM_PER_ACTIVATION ? miopenBNPerActivation : miopenBNSpatial;
}

// MIOpen declares some of its inputs without const.
inline void* input(const void* data) { return const_cast<void*>(data); }

}  // namespace rewarp::dnn

REWARP_DESCRIPTOR(Activation, rewarp::dnn::Activation)
REWARP_DESCRIPTOR(Pooling, rewarp::dnn::Pooling)

inline rewarp_cudnnStatus_t rewarp_cudnnSetActivationDescriptor(rewarp::dnn::Activation* activation,
                                                                rewarp_cudnnActivationMode_t mode,
                                                                rewarp_cudnnNanPropagation_t, double coefficient) {
  using namespace rewarp::dnn;
  return attempt([&] {
    *activation = make(miopenCreateActivationDescriptor, miopenDestroyActivationDescriptor);
    const auto set = [&](miopenActivationMode_t own, double scale) {
      check(miopenSetActivationDescriptor(activation->get(), own, scale, 1, 1));
    };
    switch (mode) {
      case REWARP_CUDNN_ACTIVATION_SIGMOID: return set(miopenActivationLOGISTIC, 1);
      case REWARP_CUDNN_ACTIVATION_RELU: return set(miopenActivationRELU, 1);
      case REWARP_CUDNN_ACTIVATION_TANH: return set(miopenActivationTANH, 1);
      case REWARP_CUDNN_ACTIVATION_CLIPPED_RELU: return set(miopenActivationCLIPPEDRELU, coefficient);
      case REWARP_CUDNN_ACTIVATION_ELU: return set(miopenActivationELU, coefficient);
      default: return set(miopenActivationPASTHRU, 1);
    }
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnActivationForward(miopenHandle_t handle,
                                                          const rewarp::dnn::Activation* activation, const void* alpha,
                                                          const rewarp::dnn::Tensor* xShape, const void* x,
                                                          const void* beta, const rewarp::dnn::Tensor* yShape,
                                                          void* y) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, yShape, y, [&](void* result) {
    return miopenActivationForward(handle, activation->get(), &kOne, plain(xShape), x, &kZero, plain(yShape), result);
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnActivationBackward(
    miopenHandle_t handle, const rewarp::dnn::Activation* activation, const void* alpha,
    const rewarp::dnn::Tensor* yShape, const void* y, const rewarp::dnn::Tensor* dyShape, const void* dy,
    const rewarp::dnn::Tensor* xShape, const void* x, const void* beta, const rewarp::dnn::Tensor* dxShape, void* dx) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, dxShape, dx, [&](void* result) {
    return miopenActivationBackward(handle, activation->get(), &kOne, plain(yShape), y, plain(dyShape), dy,
                                    plain(xShape), x, &kZero, plain(dxShape), result);
  });
}

inline rewarp_cudnnStatus_t rewarp_cudnnSetPooling2dDescriptor(rewarp::dnn::Pooling* pooling,
                                                               rewarp_cudnnPoolingMode_t mode,
                                                               rewarp_cudnnNanPropagation_t, int height, int width,
                                                               int padH, int padW, int strideH, int strideW) {
  using namespace rewarp::dnn;
  const miopenPoolingMode_t own = mode == REWARP_CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                      ? miopenPoolingAverageInclusive
                                  : mode == REWARP_CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING ? miopenPoolingAverage
                                                                                               : miopenPoolingMax;
  return attempt([&] {
    *pooling = make(miopenCreatePoolingDescriptor, miopenDestroyPoolingDescriptor);
    check(miopenSet2dPoolingDescriptor(pooling->get(), own, height, width, padH, padW, strideH, strideW));
    check(miopenSetPoolingIndexType(pooling->get(), miopenIndexUint32));
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnGetPooling2dForwardOutputDim(const rewarp::dnn::Pooling* pooling,
                                                                     const rewarp::dnn::Tensor* x, int* n, int* c,
                                                                     int* h, int* w) {
  using namespace rewarp::dnn;
  return attempt([&] { check(miopenGetPoolingForwardOutputDim(pooling->get(), x->own.get(), n, c, h, w)); });
}
inline rewarp_cudnnStatus_t rewarp_cudnnPoolingForward(miopenHandle_t handle, const rewarp::dnn::Pooling* pooling,
                                                       const void* alpha, const rewarp::dnn::Tensor* xShape,
                                                       const void* x, const void* beta,
                                                       const rewarp::dnn::Tensor* yShape, void* y) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, yShape, y, [&](void* result) {
    return miopenPoolingForward(handle, pooling->get(), &kOne, plain(xShape), x, &kZero, plain(yShape), result, false,
                                nullptr, 0);
  });
}
// MIOpen needs the places of the maxima from its own forward pass, so that is done again.
inline rewarp_cudnnStatus_t rewarp_cudnnPoolingBackward(miopenHandle_t handle, const rewarp::dnn::Pooling* pooling,
                                                        const void* alpha, const rewarp::dnn::Tensor*, const void*,
                                                        const rewarp::dnn::Tensor* dyShape, const void* dy,
                                                        const rewarp::dnn::Tensor*, const void* x, const void* beta,
                                                        const rewarp::dnn::Tensor* dxShape, void* dx) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, dxShape, dx, [&](void* result) {
    size_t bytes = 0;
    check(miopenPoolingGetWorkSpaceSizeV2(pooling->get(), plain(dyShape), &bytes));
    const auto places = scratch(handle, bytes), y = scratch(handle, dyShape->bytes());
    // For an average, cuDNN asks for no x.
    if (x != nullptr)
      check(miopenPoolingForward(handle, pooling->get(), &kOne, plain(dxShape), x, &kZero, plain(dyShape), y.get(),
                                 true, places.get(), bytes));
    return miopenPoolingBackward(handle, pooling->get(), &kOne, plain(dyShape), y.get(), plain(dyShape), dy,
                                 plain(dxShape), x, &kZero, plain(dxShape), result, places.get());
  });
}

inline rewarp_cudnnStatus_t rewarp_cudnnSoftmaxForward(miopenHandle_t handle, rewarp_cudnnSoftmaxAlgorithm_t algorithm,
                                                       rewarp_cudnnSoftmaxMode_t mode, const void* alpha,
                                                       const rewarp::dnn::Tensor* xShape, const void* x,
                                                       const void* beta, const rewarp::dnn::Tensor* yShape, void* y) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, yShape, y, [&](void* result) {
    return miopenSoftmaxForward_V2(handle, &kOne, plain(xShape), x, &kZero, plain(yShape), result,
                                   miopenSoftmaxAlgorithm_t(algorithm), miopenSoftmaxMode_t(mode));
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnSoftmaxBackward(miopenHandle_t handle, rewarp_cudnnSoftmaxAlgorithm_t algorithm,
                                                        rewarp_cudnnSoftmaxMode_t mode, const void* alpha,
                                                        const rewarp::dnn::Tensor* yShape, const void* y,
                                                        const rewarp::dnn::Tensor* dyShape, const void* dy,
                                                        const void* beta, const rewarp::dnn::Tensor* dxShape,
                                                        void* dx) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, dxShape, dx, [&](void* result) {
    return miopenSoftmaxBackward_V2(handle, &kOne, plain(yShape), y, plain(dyShape), dy, &kZero, plain(dxShape), result,
                                    miopenSoftmaxAlgorithm_t(algorithm), miopenSoftmaxMode_t(mode));
  });
}

inline rewarp_cudnnStatus_t rewarp_cudnnDeriveBNTensorDescriptor(rewarp::dnn::Tensor* derived,
                                                                 const rewarp::dnn::Tensor* x,
                                                                 rewarp_cudnnBatchNormMode_t mode) {
  using namespace rewarp::dnn;
  return attempt([&] {
    require(x->sizes.size() >= 4);
    Sizes sizes = mode == REWARP_CUDNN_BATCHNORM_PER_ACTIVATION ? x->sizes : Sizes(x->sizes.size(), 1);
    sizes[0] = 1, sizes[1] = x->sizes[1];
    derived->set(REWARP_CUDNN_DATA_FLOAT, sizes, packedStrides(sizes, false));
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnBatchNormalizationForwardInference(
    miopenHandle_t handle, rewarp_cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    const rewarp::dnn::Tensor* xShape, const void* x, const rewarp::dnn::Tensor* yShape, void* y,
    const rewarp::dnn::Tensor* scaleShape, const void* scale, const void* bias, const void* mean, const void* variance,
    double epsilon) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, yShape, y, [&](void* result) {
    return miopenBatchNormalizationForwardInference(handle, modeOf(mode), input(&kOne), input(&kZero), plain(xShape), x,
                                                    plain(yShape), result, plain(scaleShape), input(scale), input(bias),
                                                    input(mean), input(variance), epsilon);
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnBatchNormalizationForwardTraining(
    miopenHandle_t handle, rewarp_cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    const rewarp::dnn::Tensor* xShape, const void* x, const rewarp::dnn::Tensor* yShape, void* y,
    const rewarp::dnn::Tensor* scaleShape, const void* scale, const void* bias, double momentum, void* runningMean,
    void* runningVariance, double epsilon, void* savedMean, void* savedInverse) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, yShape, y, [&](void* result) {
    return miopenBatchNormalizationForwardTraining(
        handle, modeOf(mode), input(&kOne), input(&kZero), plain(xShape), x, plain(yShape), result, plain(scaleShape),
        input(scale), input(bias), momentum, runningMean, runningVariance, epsilon, savedMean, savedInverse);
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnBatchNormalizationBackward(
    miopenHandle_t handle, rewarp_cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    const void* scaleAlpha, const void* scaleBeta, const rewarp::dnn::Tensor* xShape, const void* x,
    const rewarp::dnn::Tensor* dyShape, const void* dy, const rewarp::dnn::Tensor* dxShape, void* dx,
    const rewarp::dnn::Tensor* scaleShape, const void* scale, void* dScale, void* dBias, double epsilon,
    const void* savedMean, const void* savedInverse) {
  using namespace rewarp::dnn;
  return blend(handle, alpha, beta, dxShape, dx, [&](void* result) {
    const auto newScale = scratch(handle, scaleShape->bytes()), newBias = scratch(handle, scaleShape->bytes());
    check(miopenBatchNormalizationBackward(handle, modeOf(mode), &kOne, &kZero, &kOne, &kZero, plain(xShape), x,
                                           plain(dyShape), dy, plain(dxShape), result, plain(scaleShape), scale,
                                           newScale.get(), newBias.get(), epsilon, savedMean, savedInverse));
    accumulate(handle, factor(scaleAlpha), *scaleShape, newScale.get(), factor(scaleBeta), *scaleShape, dScale);
    accumulate(handle, factor(scaleAlpha), *scaleShape, newBias.get(), factor(scaleBeta), *scaleShape, dBias);
    return miopenStatusSuccess;
  });
}
