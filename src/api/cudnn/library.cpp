// Handles, versions, errors, and the descriptors of tensors and filters.

#include "api/cudnn/library.h"

#include <cstdio>

namespace rewarp::api {
namespace {

struct Code {
  Status status;
  int version9, version8;
  const char* name8;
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

/// Front ends also ask for the names of statuses that they make up themselves.
#define NAMED(name) {CUDNN_STATUS_##name, "CUDNN_STATUS_" #name}
constexpr std::pair<int, const char*> kNames9[] = {NAMED(SUCCESS),
                                                   NAMED(NOT_INITIALIZED),
                                                   NAMED(SUBLIBRARY_VERSION_MISMATCH),
                                                   NAMED(SERIALIZATION_VERSION_MISMATCH),
                                                   NAMED(DEPRECATED),
                                                   NAMED(LICENSE_ERROR),
                                                   NAMED(RUNTIME_IN_PROGRESS),
                                                   NAMED(RUNTIME_FP_OVERFLOW),
                                                   NAMED(SUBLIBRARY_LOADING_FAILED),
                                                   NAMED(BAD_PARAM),
                                                   NAMED(BAD_PARAM_NULL_POINTER),
                                                   NAMED(BAD_PARAM_MISALIGNED_POINTER),
                                                   NAMED(BAD_PARAM_NOT_FINALIZED),
                                                   NAMED(BAD_PARAM_OUT_OF_BOUND),
                                                   NAMED(BAD_PARAM_SIZE_INSUFFICIENT),
                                                   NAMED(BAD_PARAM_STREAM_MISMATCH),
                                                   NAMED(BAD_PARAM_SHAPE_MISMATCH),
                                                   NAMED(BAD_PARAM_DUPLICATED_ENTRIES),
                                                   NAMED(BAD_PARAM_ATTRIBUTE_TYPE),
                                                   NAMED(BAD_PARAM_CUDA_GRAPH_MISMATCH),
                                                   NAMED(BAD_PARAM_DESCRIPTOR_TYPE),
                                                   NAMED(NOT_SUPPORTED),
                                                   NAMED(NOT_SUPPORTED_GRAPH_PATTERN),
                                                   NAMED(NOT_SUPPORTED_SHAPE),
                                                   NAMED(NOT_SUPPORTED_DATA_TYPE),
                                                   NAMED(NOT_SUPPORTED_LAYOUT),
                                                   NAMED(NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER),
                                                   NAMED(NOT_SUPPORTED_INCOMPATIBLE_CUDART),
                                                   NAMED(NOT_SUPPORTED_ARCH_MISMATCH),
                                                   NAMED(NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING),
                                                   NAMED(NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE),
                                                   NAMED(NOT_SUPPORTED_SHARED_MEMORY_INSUFFICIENT),
                                                   NAMED(NOT_SUPPORTED_PADDING),
                                                   NAMED(NOT_SUPPORTED_BAD_LAUNCH_PARAM),
                                                   NAMED(NOT_SUPPORTED_CUDA_GRAPH_NATIVE_API),
                                                   NAMED(NOT_SUPPORTED_INVALID_DYNAMIC_SHAPE),
                                                   NAMED(INTERNAL_ERROR),
                                                   NAMED(INTERNAL_ERROR_COMPILATION_FAILED),
                                                   NAMED(INTERNAL_ERROR_UNEXPECTED_VALUE),
                                                   NAMED(INTERNAL_ERROR_HOST_ALLOCATION_FAILED),
                                                   NAMED(INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED),
                                                   NAMED(INTERNAL_ERROR_BAD_LAUNCH_PARAM),
                                                   NAMED(INTERNAL_ERROR_TEXTURE_CREATION_FAILED),
                                                   NAMED(EXECUTION_FAILED),
                                                   NAMED(EXECUTION_FAILED_CUDA_DRIVER),
                                                   NAMED(EXECUTION_FAILED_CUBLAS),
                                                   NAMED(EXECUTION_FAILED_CUDART),
                                                   NAMED(EXECUTION_FAILED_CURAND),
                                                   {2001, "CUDNN_STATUS_INVALID_VALUE"}};
#undef NAMED

int numberFor(const Code& code) { return majorVersion() == 8 ? code.version8 : code.version9; }
Version version() {
  return majorVersion() == 8 ? Version{8, 9, 7} : Version{CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL};
}

thread_local char lastError[256];

void describe(TensorDescriptor& descriptor, cudnnDataType_t type, const Tensor& tensor) {
  require(tensor.sizes.size() >= 2, "at least two dimensions");
  require(std::ranges::min(tensor.sizes) > 0, "positive sizes");
  for (size_t d = 0; d < tensor.sizes.size(); ++d) {
    // The stride of a single element means nothing.
    if (tensor.sizes[d] == 1) continue;
    require(tensor.strides[d] != 0, "strides that are not zero");
    if (tensor.strides[d] < 0) fail(Status::NotSupported, "negative strides are not supported");
  }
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
  if (majorVersion() == 8) {
    const Code* code = std::ranges::find(kCodes, number, &Code::version8);
    return code != std::end(kCodes) ? code->name8 : "CUDNN_UNKNOWN_STATUS";
  }
  const auto* named = std::ranges::find(kNames9, number, &std::pair<int, const char*>::first);
  return named != std::end(kNames9) ? named->second : "CUDNN_UNKNOWN_STATUS";
}

void cudnnGetLastErrorString(char& message, size_t size) {
  std::snprintf(&message, size, "%s", lastError);
  lastError[0] = '\0';
}

size_t cudnnGetVersion() {
  return version().major * (majorVersion() == 8 ? 1000 : 10000) + version().minor * 100 + version().patch;
}
size_t cudnnGetCudartVersion() { return runtimeVersion(majorVersion() == 8 ? 11 : 13); }
size_t cudnnGetMaxDeviceVersion() { return CUDNN_MAX_DEVICE_VERSION; }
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
  require(rank >= 3 && type != CUDNN_DATA_INT32, "at least three dimensions, and a type other than int32");
  cudnnSetTensorNdDescriptorEx(descriptor, format, type, rank, sizes);
}

void cudnnSetFilter4dDescriptor(TensorDescriptor& descriptor, cudnnDataType_t type, cudnnTensorFormat_t format, int k,
                                int c, int h, int w) {
  const int sizes[] = {k, c, h, w};
  cudnnSetFilterNdDescriptor(descriptor, type, format, 4, sizes);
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
