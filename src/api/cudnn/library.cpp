// Handles, versions, errors, and the descriptors of tensors and filters.

#include "api/cudnn/library.h"

#include <cstdio>

namespace rewarp::api {
namespace {

struct Code {
  Status status;
  int version9, version8;
  const char* name;
};

constexpr Code kCodes[] = {
    {Status::Ok, CUDNN_STATUS_SUCCESS, 0, "CUDNN_STATUS_SUCCESS"},
    {Status::NotInitialized, CUDNN_STATUS_NOT_INITIALIZED, 1, "CUDNN_STATUS_NOT_INITIALIZED"},
    {Status::OutOfMemory, CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, 2, "CUDNN_STATUS_ALLOC_FAILED"},
    {Status::InvalidValue, CUDNN_STATUS_BAD_PARAM, 3, "CUDNN_STATUS_BAD_PARAM"},
    {Status::InvalidHandle, CUDNN_STATUS_BAD_PARAM, 3, "CUDNN_STATUS_BAD_PARAM"},
    {Status::LaunchFailed, CUDNN_STATUS_EXECUTION_FAILED, 8, "CUDNN_STATUS_EXECUTION_FAILED"},
    {Status::NotSupported, CUDNN_STATUS_NOT_SUPPORTED, 9, "CUDNN_STATUS_NOT_SUPPORTED"},
    {Status::Internal, CUDNN_STATUS_INTERNAL_ERROR, 4, "CUDNN_STATUS_INTERNAL_ERROR"},
};

int numberFor(const Code& code) { return majorVersion() == 8 ? code.version8 : code.version9; }
Version version() {
  return majorVersion() == 8 ? Version{8, 9, 7} : Version{CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL};
}

thread_local char lastError[256];

void describe(TensorDescriptor& descriptor, cudnnDataType_t type, const Tensor& tensor) {
  for (size_t d = 0; d < tensor.sizes.size(); ++d)
    require(tensor.sizes[d] > 0 && tensor.strides[d] > 0, "positive sizes and strides");
  static_cast<Tensor&>(descriptor) = tensor;
  descriptor.dataType = type;
}

}  // namespace

int codeOf(Status status) {
  return numberFor(
      *std::find_if(kCodes, std::end(kCodes) - 1, [&](const Code& code) { return code.status == status; }));
}

void admit() {
  [[maybe_unused]] static const bool listening =
      (listenToFailures([](const Entry& entry, Status, const char* message) {
         std::snprintf(lastError, sizeof lastError, "%s: %s", entry.name, message);
       }),
       true);
}

Type typeOf(cudnnDataType_t type) {
  switch (type) {
    case CUDNN_DATA_FLOAT: return Type::F32;
    case CUDNN_DATA_DOUBLE: return Type::F64;
    case CUDNN_DATA_HALF: return Type::F16;
    case CUDNN_DATA_BFLOAT16: return Type::BF16;
    case CUDNN_DATA_INT8: return Type::I8;
    case CUDNN_DATA_UINT8: return Type::U8;
    case CUDNN_DATA_INT32: return Type::I32;
    default: fail(Status::NotSupported, "cudnnDataType_t {} is not supported", static_cast<int>(type));
  }
}

const char* cudnnGetErrorString(int number) {
  const Code* code =
      std::find_if(kCodes, std::end(kCodes), [&](const Code& each) { return numberFor(each) == number; });
  return code != std::end(kCodes) ? code->name : "CUDNN_UNKNOWN_STATUS";
}

void cudnnGetLastErrorString(char& message, size_t size) {
  std::snprintf(&message, size, "%s", lastError);
  lastError[0] = '\0';
}

size_t cudnnGetVersion() {
  return version().major * (majorVersion() == 8 ? 1000 : 10000) + version().minor * 100 + version().patch;
}
size_t cudnnGetCudartVersion() { return runtimeVersion(majorVersion() == 8 ? 11 : 13); }
size_t cudnnGetMaxDeviceVersion() { return 1200; }
void cudnnGetProperty(libraryPropertyType type, int& value) { value = version().property(type); }

/// These ask whether the parts of the library match, and ours is in one part.
void cudnnGraphVersionCheck() {}
constexpr auto cudnnOpsVersionCheck = cudnnGraphVersionCheck;
constexpr auto cudnnCnnVersionCheck = cudnnGraphVersionCheck;
constexpr auto cudnnAdvVersionCheck = cudnnGraphVersionCheck;
constexpr auto cudnnOpsInferVersionCheck = cudnnGraphVersionCheck;
constexpr auto cudnnOpsTrainVersionCheck = cudnnGraphVersionCheck;
constexpr auto cudnnCnnInferVersionCheck = cudnnGraphVersionCheck;
constexpr auto cudnnCnnTrainVersionCheck = cudnnGraphVersionCheck;
constexpr auto cudnnAdvInferVersionCheck = cudnnGraphVersionCheck;
constexpr auto cudnnAdvTrainVersionCheck = cudnnGraphVersionCheck;

constexpr auto cudnnCreate = create<Session, cudnnHandle_t>;
constexpr auto cudnnDestroy = destroy<Session>;
void cudnnSetStream(Session& session, cudaStream_t stream) { session.stream = stream; }
void cudnnGetStream(Session& session, cudaStream_t& stream) { stream = session.stream; }

constexpr auto cudnnCreateTensorDescriptor = create<TensorDescriptor, cudnnTensorDescriptor_t>;
constexpr auto cudnnCreateFilterDescriptor = create<TensorDescriptor, cudnnFilterDescriptor_t>;
constexpr auto cudnnDestroyTensorDescriptor = destroyIfAny<TensorDescriptor>;
constexpr auto cudnnDestroyFilterDescriptor = destroyIfAny<TensorDescriptor>;

void cudnnSetTensorNdDescriptor(TensorDescriptor& descriptor, cudnnDataType_t type, int rank, const int* sizes,
                                const int* strides) {
  require(rank > 0, "some dimensions");
  describe(descriptor, type, {typeOf(type), numbersOf(sizes, rank), numbersOf(strides, rank)});
}

void cudnnSetTensorNdDescriptorEx(TensorDescriptor& descriptor, cudnnTensorFormat_t format, cudnnDataType_t type,
                                  int rank, const int* sizes) {
  require(rank > 1, "at least two dimensions");
  if (format != CUDNN_TENSOR_NCHW && format != CUDNN_TENSOR_NHWC)
    fail(Status::NotSupported, "only NCHW and NHWC are supported");
  describe(descriptor, type,
           Tensor::packed(typeOf(type), numbersOf(sizes, rank), format == CUDNN_TENSOR_NHWC ? 1 : rank - 1));
  descriptor.format = format;
}

void cudnnSetTensor4dDescriptor(TensorDescriptor& descriptor, cudnnTensorFormat_t format, cudnnDataType_t type, int n,
                                int c, int h, int w) {
  const int sizes[] = {n, c, h, w};
  cudnnSetTensorNdDescriptorEx(descriptor, format, type, 4, sizes);
}

void cudnnSetTensor4dDescriptorEx(TensorDescriptor& descriptor, cudnnDataType_t type, int n, int c, int h, int w,
                                  int nStride, int cStride, int hStride, int wStride) {
  describe(descriptor, type, {typeOf(type), {n, c, h, w}, {nStride, cStride, hStride, wStride}});
}

void cudnnSetFilterNdDescriptor(TensorDescriptor& descriptor, cudnnDataType_t type, cudnnTensorFormat_t format,
                                int rank, const int* sizes) {
  cudnnSetTensorNdDescriptorEx(descriptor, format, type, rank, sizes);
}

void cudnnSetFilter4dDescriptor(TensorDescriptor& descriptor, cudnnDataType_t type, cudnnTensorFormat_t format, int k,
                                int c, int h, int w) {
  cudnnSetTensor4dDescriptor(descriptor, format, type, k, c, h, w);
}

void cudnnGetTensorNdDescriptor(TensorDescriptor& descriptor, int room, cudnnDataType_t* type, int* rank, int* sizes,
                                int* strides) {
  storeIfWanted(type, descriptor.dataType);
  storeIfWanted(rank, descriptor.sizes.size());
  storeNumbers(sizes, room, descriptor.sizes);
  storeNumbers(strides, room, descriptor.strides);
}

void cudnnGetTensor4dDescriptor(TensorDescriptor& descriptor, cudnnDataType_t* type, int* n, int* c, int* h, int* w,
                                int* nStride, int* cStride, int* hStride, int* wStride) {
  storeIfWanted(type, descriptor.dataType);
  storeEach({n, c, h, w}, descriptor.sizes);
  storeEach({nStride, cStride, hStride, wStride}, descriptor.strides);
}

void cudnnGetFilterNdDescriptor(TensorDescriptor& descriptor, int room, cudnnDataType_t* type,
                                cudnnTensorFormat_t* format, int* rank, int* sizes) {
  storeIfWanted(format, descriptor.format);
  cudnnGetTensorNdDescriptor(descriptor, room, type, rank, sizes, nullptr);
}

void cudnnGetFilter4dDescriptor(TensorDescriptor& descriptor, cudnnDataType_t* type, cudnnTensorFormat_t* format,
                                int* k, int* c, int* h, int* w) {
  cudnnGetFilterNdDescriptor(descriptor, 0, type, format, nullptr, nullptr);
  storeEach({k, c, h, w}, descriptor.sizes);
}

void cudnnGetTensorSizeInBytes(TensorDescriptor& descriptor, size_t& bytes) { bytes = descriptor.bytes(); }
constexpr auto cudnnGetFilterSizeInBytes = cudnnGetTensorSizeInBytes;

}  // namespace rewarp::api

#include "library.exports"
