// The handle and the tensors of cuDNN, over MIOpen. Link with -lMIOpen.
// Needs: base
// Replaces: cudnn{Handle,Status,DataType,TensorFormat,NanPropagation,TensorDescriptor,FilterDescriptor}_t
// Replaces: CUDNN_STATUS_{SUCCESS,NOT_INITIALIZED,BAD_PARAM,NOT_SUPPORTED,INTERNAL_ERROR,ALLOC_FAILED,EXECUTION_FAILED}
// Replaces: CUDNN_DATA_{FLOAT,DOUBLE,HALF,BFLOAT16} CUDNN_TENSOR_{NCHW,NHWC} CUDNN_{,NOT_}PROPAGATE_NAN
// Replaces: CUDNN_{MAJOR,MINOR,PATCHLEVEL,VERSION} cudnn{Create,Destroy,SetStream,GetStream,GetErrorString,GetVersion}
// Replaces: cudnn{Create,Destroy}{Tensor,Filter}Descriptor cudnnSet{Tensor,Filter}{4d,Nd}Descriptor
// Replaces: cudnnSetTensor4dDescriptorEx cudnnGetTensor4dDescriptor cudnn{Add,Scale}Tensor
#include <miopen/miopen.h>

#include <memory>
#include <vector>

#define REWARP_CUDNN_MAJOR 9
#define REWARP_CUDNN_MINOR 0
#define REWARP_CUDNN_PATCHLEVEL 0
#define REWARP_CUDNN_VERSION 90000

enum rewarp_cudnnStatus_t {
  REWARP_CUDNN_STATUS_SUCCESS = 0,
  REWARP_CUDNN_STATUS_NOT_INITIALIZED = 1001,
  REWARP_CUDNN_STATUS_BAD_PARAM = 2000,
  REWARP_CUDNN_STATUS_NOT_SUPPORTED = 3000,
  REWARP_CUDNN_STATUS_INTERNAL_ERROR = 4000,
  REWARP_CUDNN_STATUS_ALLOC_FAILED = 4003,
  REWARP_CUDNN_STATUS_EXECUTION_FAILED = 5000
};
enum rewarp_cudnnDataType_t {
  REWARP_CUDNN_DATA_FLOAT,
  REWARP_CUDNN_DATA_DOUBLE,
  REWARP_CUDNN_DATA_HALF,
  REWARP_CUDNN_DATA_BFLOAT16 = 9
};
enum rewarp_cudnnTensorFormat_t { REWARP_CUDNN_TENSOR_NCHW, REWARP_CUDNN_TENSOR_NHWC };
enum rewarp_cudnnNanPropagation_t { REWARP_CUDNN_NOT_PROPAGATE_NAN, REWARP_CUDNN_PROPAGATE_NAN };

namespace rewarp::dnn {

using Status = rewarp_cudnnStatus_t;
using Sizes = std::vector<int>;

// Inside this namespace, a failure is a Status that is thrown.
inline void require(bool holds, Status otherwise = REWARP_CUDNN_STATUS_BAD_PARAM) {
  if (!holds) throw otherwise;
}
inline void supports(bool holds) { require(holds, REWARP_CUDNN_STATUS_NOT_SUPPORTED); }
inline void check(hipError_t status) {
  require(status != hipErrorOutOfMemory, REWARP_CUDNN_STATUS_ALLOC_FAILED);
  require(status == hipSuccess, REWARP_CUDNN_STATUS_EXECUTION_FAILED);
}
inline void check(miopenStatus_t status) {
  require(status != miopenStatusBadParm && status != miopenStatusInvalidValue);
  supports(status != miopenStatusNotImplemented && status != miopenStatusUnsupportedOp);
  require(status == miopenStatusSuccess, REWARP_CUDNN_STATUS_EXECUTION_FAILED);
}

template <class Work>
Status attempt(Work work) {
  try {
    work();
  } catch (const Status failure) {
    return failure;
  }
  return REWARP_CUDNN_STATUS_SUCCESS;
}

// One of MIOpen's descriptors, which is destroyed with its last copy.
template <class T>
std::shared_ptr<T> make(miopenStatus_t (*create)(T**), miopenStatus_t (*destroy)(T*)) {
  T* made = nullptr;
  check(create(&made));
  return {made, destroy};
}

inline Sizes packedStrides(const Sizes& sizes, bool channelsLast) {
  Sizes strides(sizes.size());
  int stride = channelsLast ? sizes[1] : 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    strides[i] = channelsLast && i == 1 ? 1 : stride;
    if (!channelsLast || i != 1) stride *= sizes[i];
  }
  return strides;
}

struct Tensor {
  rewarp_cudnnDataType_t type = REWARP_CUDNN_DATA_FLOAT;
  Sizes sizes, strides;
  std::shared_ptr<miopenTensorDescriptor> own;

  void set(rewarp_cudnnDataType_t newType, const Sizes& newSizes, const Sizes& newStrides) {
    // MIOpen computes nothing in double precision.
    supports(newType != REWARP_CUDNN_DATA_DOUBLE);
    *this = {newType, newSizes, newStrides, make(miopenCreateTensorDescriptor, miopenDestroyTensorDescriptor)};
    const miopenDataType_t kind = type == REWARP_CUDNN_DATA_FLOAT  ? miopenFloat
                                  : type == REWARP_CUDNN_DATA_HALF ? miopenHalf
                                                                   : miopenBFloat16;
    check(miopenSetTensorDescriptor(own.get(), kind, int(sizes.size()), sizes.data(), strides.data()));
  }

  bool isPacked(bool channelsLast) const {
    const Sizes packed = packedStrides(sizes, channelsLast);
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] > 1 && strides[i] != packed[i]) return false;
    }
    return true;
  }

  size_t elementBytes() const { return type == REWARP_CUDNN_DATA_FLOAT ? 4 : 2; }
  size_t bytes() const {
    size_t last = 0;
    for (size_t i = 0; i < sizes.size(); ++i) last += size_t(sizes[i] - 1) * size_t(strides[i]);
    return (last + 1) * elementBytes();
  }
};

// MIOpen's descriptor of a tensor that is packed as NCHW. Many of its kernels take no notice of other strides.
inline miopenTensorDescriptor_t plain(const Tensor* tensor) {
  require(tensor != nullptr && tensor->own != nullptr);
  supports(tensor->isPacked(false));
  return tensor->own.get();
}

inline hipStream_t streamOf(miopenHandle_t handle) {
  hipStream_t stream = nullptr;
  check(miopenGetStream(handle, &stream));
  return stream;
}

// Device memory for the work that is queued while this lasts.
inline std::shared_ptr<void> scratch(miopenHandle_t handle, size_t bytes) {
  const hipStream_t stream = streamOf(handle);
  void* memory = nullptr;
  if (bytes > 0) check(hipMallocAsync(&memory, bytes, stream));
  return {memory, [stream](void* used) { (void)(used != nullptr && hipFreeAsync(used, stream)); }};
}

constexpr float kOne = 1, kZero = 0;
inline float factor(const void* pointer) { return require(pointer != nullptr), *static_cast<const float*>(pointer); }

// c = alpha a + beta c, where a may be broadcast. With a beta of zero, c may hold anything.
inline void accumulate(miopenHandle_t handle, float alpha, const Tensor& aShape, const void* a, float beta,
                       const Tensor& cShape, void* c) {
  if (beta == 0) check(miopenSetTensor(handle, cShape.own.get(), c, &kZero));
  // MIOpen adds three terms. A factor of zero would make an infinity a NaN, so c is two of them.
  const float half = beta / 2;
  check(miopenOpTensor(handle, miopenTensorOpAdd, &half, cShape.own.get(), c, &alpha, aShape.own.get(), a, &half,
                       cShape.own.get(), c));
}

// y = alpha result + beta y, for a `produce` that can only write its result.
template <class Produce>
Status blend(miopenHandle_t handle, const void* alpha, const void* beta, const Tensor* shape, void* y,
             Produce produce) {
  return attempt([&] {
    require(shape != nullptr && shape->own != nullptr);
    if (factor(alpha) == 1 && factor(beta) == 0) return check(produce(y));
    const auto result = scratch(handle, shape->bytes());
    check(produce(result.get()));
    // The layout is the same on both sides, so they are added as flat runs.
    supports(shape->isPacked(false) || shape->isPacked(true));
    Tensor flat;
    const Sizes sizes = {1, 1, 1, int(shape->bytes() / shape->elementBytes())};
    flat.set(shape->type, sizes, packedStrides(sizes, false));
    accumulate(handle, factor(alpha), flat, result.get(), factor(beta), flat, y);
  });
}

}  // namespace rewarp::dnn

using rewarp_cudnnHandle_t = miopenHandle_t;

inline rewarp_cudnnStatus_t rewarp_cudnnCreate(miopenHandle_t* handle) {
  return rewarp::dnn::attempt([&] { rewarp::dnn::check(miopenCreateWithStream(handle, nullptr)); });
}
inline rewarp_cudnnStatus_t rewarp_cudnnDestroy(miopenHandle_t handle) {
  return rewarp::dnn::attempt([&] { rewarp::dnn::check(miopenDestroy(handle)); });
}
inline rewarp_cudnnStatus_t rewarp_cudnnSetStream(miopenHandle_t handle, hipStream_t stream) {
  return rewarp::dnn::attempt([&] { rewarp::dnn::check(miopenSetStream(handle, stream)); });
}
inline rewarp_cudnnStatus_t rewarp_cudnnGetStream(miopenHandle_t handle, hipStream_t* stream) {
  return rewarp::dnn::attempt([&] { *stream = rewarp::dnn::streamOf(handle); });
}
inline size_t rewarp_cudnnGetVersion() { return REWARP_CUDNN_VERSION; }
inline const char* rewarp_cudnnGetErrorString(rewarp_cudnnStatus_t status) {
  switch (status) {
    case REWARP_CUDNN_STATUS_SUCCESS: return "CUDNN_STATUS_SUCCESS";
    case REWARP_CUDNN_STATUS_BAD_PARAM: return "CUDNN_STATUS_BAD_PARAM";
    case REWARP_CUDNN_STATUS_NOT_SUPPORTED: return "CUDNN_STATUS_NOT_SUPPORTED";
    case REWARP_CUDNN_STATUS_ALLOC_FAILED: return "CUDNN_STATUS_ALLOC_FAILED";
    default: return "CUDNN_STATUS_EXECUTION_FAILED";
  }
}

#define REWARP_DESCRIPTOR(name, Type)                                                   \
  using rewarp_cudnn##name##Descriptor_t = Type*;                                       \
  inline rewarp_cudnnStatus_t rewarp_cudnnCreate##name##Descriptor(Type** descriptor) { \
    return *descriptor = new Type(), REWARP_CUDNN_STATUS_SUCCESS;                       \
  }                                                                                     \
  inline rewarp_cudnnStatus_t rewarp_cudnnDestroy##name##Descriptor(Type* descriptor) { \
    return delete descriptor, REWARP_CUDNN_STATUS_SUCCESS;                              \
  }
REWARP_DESCRIPTOR(Tensor, rewarp::dnn::Tensor)
REWARP_DESCRIPTOR(Filter, rewarp::dnn::Tensor)

inline rewarp_cudnnStatus_t rewarp_cudnnSetTensorNdDescriptor(rewarp::dnn::Tensor* tensor, rewarp_cudnnDataType_t type,
                                                              int rank, const int* sizes, const int* strides) {
  return rewarp::dnn::attempt([&] {
    rewarp::dnn::supports(rank >= 3 && rank <= 5);
    tensor->set(type, {sizes, sizes + rank}, {strides, strides + rank});
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnSetFilterNdDescriptor(rewarp::dnn::Tensor* filter, rewarp_cudnnDataType_t type,
                                                              rewarp_cudnnTensorFormat_t format, int rank,
                                                              const int* sizes) {
  if (rank < 3) return REWARP_CUDNN_STATUS_BAD_PARAM;
  const auto strides = rewarp::dnn::packedStrides({sizes, sizes + rank}, format == REWARP_CUDNN_TENSOR_NHWC);
  return rewarp_cudnnSetTensorNdDescriptor(filter, type, rank, sizes, strides.data());
}
inline rewarp_cudnnStatus_t rewarp_cudnnSetFilter4dDescriptor(rewarp::dnn::Tensor* filter, rewarp_cudnnDataType_t type,
                                                              rewarp_cudnnTensorFormat_t format, int k, int c, int h,
                                                              int w) {
  const int sizes[] = {k, c, h, w};
  return rewarp_cudnnSetFilterNdDescriptor(filter, type, format, 4, sizes);
}
inline rewarp_cudnnStatus_t rewarp_cudnnSetTensor4dDescriptor(rewarp::dnn::Tensor* tensor,
                                                              rewarp_cudnnTensorFormat_t format,
                                                              rewarp_cudnnDataType_t type, int n, int c, int h, int w) {
  return rewarp_cudnnSetFilter4dDescriptor(tensor, type, format, n, c, h, w);
}
inline rewarp_cudnnStatus_t rewarp_cudnnSetTensor4dDescriptorEx(rewarp::dnn::Tensor* tensor,
                                                                rewarp_cudnnDataType_t type, int n, int c, int h, int w,
                                                                int nStride, int cStride, int hStride, int wStride) {
  const int sizes[] = {n, c, h, w}, strides[] = {nStride, cStride, hStride, wStride};
  return rewarp_cudnnSetTensorNdDescriptor(tensor, type, 4, sizes, strides);
}
inline rewarp_cudnnStatus_t rewarp_cudnnGetTensor4dDescriptor(const rewarp::dnn::Tensor* tensor,
                                                              rewarp_cudnnDataType_t* type, int* n, int* c, int* h,
                                                              int* w, int* nStride, int* cStride, int* hStride,
                                                              int* wStride) {
  if (tensor->sizes.size() != 4) return REWARP_CUDNN_STATUS_BAD_PARAM;
  int *const sizes[] = {n, c, h, w}, *const strides[] = {nStride, cStride, hStride, wStride};
  for (size_t i = 0; i < 4; ++i) *sizes[i] = tensor->sizes[i], *strides[i] = tensor->strides[i];
  return *type = tensor->type, REWARP_CUDNN_STATUS_SUCCESS;
}

inline rewarp_cudnnStatus_t rewarp_cudnnAddTensor(miopenHandle_t handle, const void* alpha,
                                                  const rewarp::dnn::Tensor* aShape, const void* a, const void* beta,
                                                  const rewarp::dnn::Tensor* cShape, void* c) {
  using namespace rewarp::dnn;
  return attempt([&] {
    require(plain(aShape) != nullptr && plain(cShape) != nullptr);
    accumulate(handle, factor(alpha), *aShape, a, factor(beta), *cShape, c);
  });
}
inline rewarp_cudnnStatus_t rewarp_cudnnScaleTensor(miopenHandle_t handle, const rewarp::dnn::Tensor* shape, void* y,
                                                    const void* alpha) {
  using namespace rewarp::dnn;
  return attempt([&] { check(miopenScaleTensor(handle, plain(shape), y, alpha)); });
}
