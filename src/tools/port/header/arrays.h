// Arrays, textures and surfaces in ordinary device memory, because some GPUs have no texture units.
// An array's handle points to host memory, and a texture's or a surface's to device memory.
// Needs: base
// When: #textures
// Replaces: cudaMalloc{,3D,Mipmapped}Array cudaFree{,Mipmapped}Array cudaGetMipmappedArrayLevel cudaArrayGetInfo
// Replaces: cudaGetChannelDesc cudaMemcpy{,2D}{To,From}Array{,Async} cudaMemcpy2DArrayToArray cudaMemcpy3D{,Async}
// Replaces: cuda{Create,Destroy}{Texture,Surface}Object cuda{Texture,Surface}Object_t CU{tex,surf}Object
// Replaces: cuArray{Create,3DCreate,Destroy} cuMemcpy2D{,Unaligned,Async} cuMemcpy{HtoA,AtoH}
// Replaces: cuTexObject{Create,Destroy}
using rewarp_cudaTextureObject_t = unsigned long long;
using rewarp_cudaSurfaceObject_t = unsigned long long;
using rewarp_CUtexObject = unsigned long long;
using rewarp_CUsurfObject = unsigned long long;

namespace rewarp {

struct Image {
  char* data;
  size_t pitch;
  int size[3];  // At least 1 each. Layers and cube faces count as depth.
  int texelBytes;
  hipChannelFormatDesc format;
  hipExtent extent;  // As it was asked for.
  unsigned flags;
};

struct Mipmap {
  int count;
  Image levels[17];
};

struct Texture {
  hipTextureDesc sampling;
  Mipmap mipmap;
};

inline Image imageOf(void* data, hipChannelFormatDesc format, hipExtent extent, size_t pitch = 0, unsigned flags = 0) {
  const int bytes = (format.x + format.y + format.z + format.w) / 8;
  const int height = extent.height > 0 ? int(extent.height) : 1, depth = extent.depth > 0 ? int(extent.depth) : 1;
  return {static_cast<char*>(data),
          pitch > 0 ? pitch : extent.width * bytes,
          {int(extent.width), height, depth},
          bytes,
          format,
          extent,
          flags};
}
inline const Image& imageOf(hipArray_const_t array) { return *reinterpret_cast<const Image*>(array); }

inline hipError_t allocate(Image& image) {
  if (image.pitch == 0) return hipErrorInvalidValue;
  return hipMalloc(&image.data, image.pitch * image.size[1] * image.size[2]);
}

// Where a rectangle starts in an array, or null if it does not fit.
inline char* rectangleIn(hipArray_const_t array, size_t x, size_t y, size_t bytes, size_t rows) {
  if (array == nullptr) return nullptr;
  const Image& image = imageOf(array);
  return x + bytes <= image.pitch && y + rows <= size_t(image.size[1]) ? image.data + y * image.pitch + x : nullptr;
}
inline char* runIn(hipArray_const_t array, size_t x, size_t y, size_t bytes) {
  char* start = rectangleIn(array, x, y, 0, 1);
  return start && start + bytes <= imageOf(array).data + imageOf(array).pitch * imageOf(array).size[1] ? start
                                                                                                       : nullptr;
}
inline size_t pitchOf(hipArray_const_t array) { return array != nullptr ? imageOf(array).pitch : 0; }

inline hipMemcpy3DParms withoutArrays(hipMemcpy3DParms copy) {
  const auto flatten = [](hipArray_t& array, hipPitchedPtr& memory, hipPos& position) {
    if (array == nullptr) return;
    const Image& image = imageOf(array);
    memory = {image.data, image.pitch, image.pitch, size_t(image.size[1])};
    position.x *= image.texelBytes;
    array = nullptr;
  };
  if (copy.srcArray || copy.dstArray)
    copy.extent.width *= imageOf(copy.srcArray ? copy.srcArray : copy.dstArray).texelBytes;
  flatten(copy.srcArray, copy.srcPtr, copy.srcPos);
  flatten(copy.dstArray, copy.dstPtr, copy.dstPos);
  return copy;
}

inline hip_Memcpy2D withoutArrays(hip_Memcpy2D copy) {
  const auto flatten = [](hipMemoryType& type, hipArray_t array, hipDeviceptr_t& memory, size_t& pitch) {
    if (type != hipMemoryTypeArray || array == nullptr) return;
    type = hipMemoryTypeDevice;
    memory = imageOf(array).data;
    pitch = imageOf(array).pitch;
  };
  flatten(copy.srcMemoryType, copy.srcArray, copy.srcDevice, copy.srcPitch);
  flatten(copy.dstMemoryType, copy.dstArray, copy.dstDevice, copy.dstPitch);
  return copy;
}

inline hipChannelFormatDesc formatOf(hipArray_Format format, unsigned channels) {
  const bool isFloat = format >= HIP_AD_FORMAT_HALF, isSigned = format >= HIP_AD_FORMAT_SIGNED_INT8;
  const int bits = isFloat ? int(format) : 8 << (format - (isSigned ? HIP_AD_FORMAT_SIGNED_INT8 : 1));
  return {bits, channels > 1 ? bits : 0, channels > 2 ? bits : 0, channels > 3 ? bits : 0,
          isFloat    ? hipChannelFormatKindFloat
          : isSigned ? hipChannelFormatKindSigned
                     : hipChannelFormatKindUnsigned};
}

}  // namespace rewarp

inline hipError_t rewarp_cudaMalloc3DArray(hipArray_t* array, const hipChannelFormatDesc* format, hipExtent extent,
                                           unsigned flags = 0) {
  rewarp::Image image = rewarp::imageOf(nullptr, *format, extent, 0, flags);
  const hipError_t status = rewarp::allocate(image);
  if (status == hipSuccess) *array = reinterpret_cast<hipArray_t>(new rewarp::Image(image));
  return status;
}
inline hipError_t rewarp_cudaMallocArray(hipArray_t* array, const hipChannelFormatDesc* format, size_t width,
                                         size_t height = 0, unsigned flags = 0) {
  return rewarp_cudaMalloc3DArray(array, format, {width, height, 0}, flags);
}
inline hipError_t rewarp_cudaFreeArray(hipArray_t array) {
  if (array == nullptr) return hipSuccess;
  const hipError_t status = hipFree(rewarp::imageOf(array).data);
  delete &rewarp::imageOf(array);
  return status;
}

inline hipError_t rewarp_cudaFreeMipmappedArray(hipMipmappedArray_t array) {
  const auto* mipmap = reinterpret_cast<rewarp::Mipmap*>(array);
  hipError_t status = hipSuccess;
  for (int i = 0; mipmap && i < mipmap->count && status == hipSuccess; ++i) status = hipFree(mipmap->levels[i].data);
  delete mipmap;
  return status;
}
inline hipError_t rewarp_cudaMallocMipmappedArray(hipMipmappedArray_t* array, const hipChannelFormatDesc* format,
                                                  hipExtent extent, unsigned levels, unsigned flags = 0) {
  auto* mipmap = new rewarp::Mipmap();
  const bool layered = (flags & (hipArrayLayered | hipArrayCubemap)) != 0;
  for (bool smaller = true; smaller && (mipmap->count == 0 || unsigned(mipmap->count) < levels);) {
    rewarp::Image image = rewarp::imageOf(nullptr, *format, extent, 0, flags);
    const hipError_t status = mipmap->count < 17 ? rewarp::allocate(image) : hipErrorInvalidValue;
    if (status != hipSuccess) return (void)rewarp_cudaFreeMipmappedArray(hipMipmappedArray_t(mipmap)), status;
    mipmap->levels[mipmap->count++] = image;
    smaller = false;
    size_t* const sides[] = {&extent.width, &extent.height, &extent.depth};
    for (int i = 0; i < (layered ? 2 : 3); ++i) {
      if (*sides[i] > 1) *sides[i] /= 2, smaller = true;
    }
  }
  *array = reinterpret_cast<hipMipmappedArray_t>(mipmap);
  return hipSuccess;
}
inline hipError_t rewarp_cudaGetMipmappedArrayLevel(hipArray_t* array, hipMipmappedArray_const_t from, unsigned level) {
  const auto* mipmap = reinterpret_cast<const rewarp::Mipmap*>(from);
  if (mipmap == nullptr || level >= unsigned(mipmap->count)) return hipErrorInvalidValue;
  *array = (hipArray_t)&mipmap->levels[level];
  return hipSuccess;
}

inline hipError_t rewarp_cudaArrayGetInfo(hipChannelFormatDesc* format, hipExtent* extent, unsigned* flags,
                                          hipArray_const_t array) {
  if (array == nullptr) return hipErrorInvalidHandle;
  if (format) *format = rewarp::imageOf(array).format;
  if (extent) *extent = rewarp::imageOf(array).extent;
  if (flags) *flags = rewarp::imageOf(array).flags;
  return hipSuccess;
}
inline hipError_t rewarp_cudaGetChannelDesc(hipChannelFormatDesc* format, hipArray_const_t array) {
  return rewarp_cudaArrayGetInfo(format, nullptr, nullptr, array);
}

inline hipError_t rewarp_cudaMemcpy2DToArrayAsync(hipArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                                                  size_t bytes, size_t rows, hipMemcpyKind kind,
                                                  hipStream_t stream = nullptr) {
  return hipMemcpy2DAsync(rewarp::rectangleIn(to, x, y, bytes, rows), rewarp::pitchOf(to), from, pitch, bytes, rows,
                          kind, stream);
}
inline hipError_t rewarp_cudaMemcpy2DToArray(hipArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                                             size_t bytes, size_t rows, hipMemcpyKind kind) {
  return hipMemcpy2D(rewarp::rectangleIn(to, x, y, bytes, rows), rewarp::pitchOf(to), from, pitch, bytes, rows, kind);
}
inline hipError_t rewarp_cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, hipArray_const_t from, size_t x, size_t y,
                                                    size_t bytes, size_t rows, hipMemcpyKind kind,
                                                    hipStream_t stream = nullptr) {
  return hipMemcpy2DAsync(to, pitch, rewarp::rectangleIn(from, x, y, bytes, rows), rewarp::pitchOf(from), bytes, rows,
                          kind, stream);
}
inline hipError_t rewarp_cudaMemcpy2DFromArray(void* to, size_t pitch, hipArray_const_t from, size_t x, size_t y,
                                               size_t bytes, size_t rows, hipMemcpyKind kind) {
  return hipMemcpy2D(to, pitch, rewarp::rectangleIn(from, x, y, bytes, rows), rewarp::pitchOf(from), bytes, rows, kind);
}
inline hipError_t rewarp_cudaMemcpy2DArrayToArray(hipArray_t to, size_t toX, size_t toY, hipArray_const_t from,
                                                  size_t x, size_t y, size_t bytes, size_t rows,
                                                  hipMemcpyKind kind = hipMemcpyDeviceToDevice) {
  return rewarp_cudaMemcpy2DFromArray(rewarp::rectangleIn(to, toX, toY, bytes, rows), rewarp::pitchOf(to), from, x, y,
                                      bytes, rows, kind);
}
inline hipError_t rewarp_cudaMemcpyToArray(hipArray_t to, size_t x, size_t y, const void* from, size_t bytes,
                                           hipMemcpyKind kind) {
  return hipMemcpy(rewarp::runIn(to, x, y, bytes), from, bytes, kind);
}
inline hipError_t rewarp_cudaMemcpyToArrayAsync(hipArray_t to, size_t x, size_t y, const void* from, size_t bytes,
                                                hipMemcpyKind kind, hipStream_t stream = nullptr) {
  return hipMemcpyAsync(rewarp::runIn(to, x, y, bytes), from, bytes, kind, stream);
}
inline hipError_t rewarp_cudaMemcpyFromArray(void* to, hipArray_const_t from, size_t x, size_t y, size_t bytes,
                                             hipMemcpyKind kind) {
  return hipMemcpy(to, rewarp::runIn(from, x, y, bytes), bytes, kind);
}
inline hipError_t rewarp_cudaMemcpyFromArrayAsync(void* to, hipArray_const_t from, size_t x, size_t y, size_t bytes,
                                                  hipMemcpyKind kind, hipStream_t stream = nullptr) {
  return hipMemcpyAsync(to, rewarp::runIn(from, x, y, bytes), bytes, kind, stream);
}
inline hipError_t rewarp_cudaMemcpy3D(const hipMemcpy3DParms* copy) {
  const hipMemcpy3DParms flat = rewarp::withoutArrays(*copy);
  return hipMemcpy3D(&flat);
}
inline hipError_t rewarp_cudaMemcpy3DAsync(const hipMemcpy3DParms* copy, hipStream_t stream = nullptr) {
  const hipMemcpy3DParms flat = rewarp::withoutArrays(*copy);
  return hipMemcpy3DAsync(&flat, stream);
}

// Resource views are not supported.
inline hipError_t rewarp_cudaCreateTextureObject(rewarp_cudaTextureObject_t* handle, const hipResourceDesc* resource,
                                                 const hipTextureDesc* sampling, decltype(nullptr)) {
  if (sampling->sRGB) return hipErrorNotSupported;
  rewarp::Texture texture = {*sampling, {1, {}}};
  rewarp::Image& image = texture.mipmap.levels[0];
  const auto& source = resource->res;
  if (source.array.array == nullptr) return hipErrorInvalidValue;
  if (resource->resType == hipResourceTypeArray) {
    image = rewarp::imageOf(source.array.array);
  } else if (resource->resType == hipResourceTypeMipmappedArray) {
    texture.mipmap = *reinterpret_cast<rewarp::Mipmap*>(source.mipmap.mipmap);
  } else if (resource->resType == hipResourceTypePitch2D) {
    const auto& rows = source.pitch2D;
    image = rewarp::imageOf(rows.devPtr, rows.desc, {rows.width, rows.height, 0}, rows.pitchInBytes);
  } else {
    image = rewarp::imageOf(source.linear.devPtr, source.linear.desc, {1, 0, 0});
    if (image.texelBytes > 0) image.size[0] = int(source.linear.sizeInBytes / image.texelBytes);
  }
  if (image.texelBytes == 0) return hipErrorInvalidValue;
  void* copy = nullptr;
  const hipError_t status = hipMalloc(&copy, sizeof texture);
  if (status != hipSuccess) return status;
  *handle = reinterpret_cast<uintptr_t>(copy);
  return hipMemcpy(copy, &texture, sizeof texture, hipMemcpyHostToDevice);
}
inline hipError_t rewarp_cudaCreateSurfaceObject(rewarp_cudaSurfaceObject_t* handle, const hipResourceDesc* resource) {
  const hipTextureDesc sampling = {};
  return rewarp_cudaCreateTextureObject(handle, resource, &sampling, nullptr);
}
inline hipError_t rewarp_cudaDestroyTextureObject(rewarp_cudaTextureObject_t handle) { return hipFree((void*)handle); }
#define rewarp_cudaDestroySurfaceObject rewarp_cudaDestroyTextureObject

inline hipError_t rewarp_cuArray3DCreate(hipArray_t* array, const HIP_ARRAY3D_DESCRIPTOR* shape) {
  const hipChannelFormatDesc format = rewarp::formatOf(shape->Format, shape->NumChannels);
  return rewarp_cudaMalloc3DArray(array, &format, {shape->Width, shape->Height, shape->Depth}, shape->Flags);
}
inline hipError_t rewarp_cuArrayCreate(hipArray_t* array, const HIP_ARRAY_DESCRIPTOR* shape) {
  const hipChannelFormatDesc format = rewarp::formatOf(shape->Format, shape->NumChannels);
  return rewarp_cudaMallocArray(array, &format, shape->Width, shape->Height);
}
inline hipError_t rewarp_cuMemcpy2D(const hip_Memcpy2D* copy) {
  const hip_Memcpy2D flat = rewarp::withoutArrays(*copy);
  return hipMemcpyParam2D(&flat);
}
inline hipError_t rewarp_cuMemcpy2DAsync(const hip_Memcpy2D* copy, hipStream_t stream) {
  const hip_Memcpy2D flat = rewarp::withoutArrays(*copy);
  return hipMemcpyParam2DAsync(&flat, stream);
}
inline hipError_t rewarp_cuMemcpyHtoA(hipArray_t to, size_t offset, const void* from, size_t bytes) {
  return rewarp_cudaMemcpyToArray(to, offset, 0, from, bytes, hipMemcpyHostToDevice);
}
inline hipError_t rewarp_cuMemcpyAtoH(void* to, hipArray_t from, size_t offset, size_t bytes) {
  return rewarp_cudaMemcpyFromArray(to, from, offset, 0, bytes, hipMemcpyDeviceToHost);
}
inline hipError_t rewarp_cuTexObjectCreate(rewarp_CUtexObject* handle, const HIP_RESOURCE_DESC* from,
                                           const HIP_TEXTURE_DESC* how, decltype(nullptr)) {
  hipResourceDesc resource = {hipResourceType(from->resType), {}};
  hipChannelFormatDesc format = {};
  if (from->resType == HIP_RESOURCE_TYPE_LINEAR) {
    const auto& linear = from->res.linear;
    format = rewarp::formatOf(linear.format, linear.numChannels);
    resource.res.linear = {linear.devPtr, format, linear.sizeInBytes};
  } else if (from->resType == HIP_RESOURCE_TYPE_PITCH2D) {
    const auto& rows = from->res.pitch2D;
    format = rewarp::formatOf(rows.format, rows.numChannels);
    resource.res.pitch2D = {rows.devPtr, format, rows.width, rows.height, rows.pitchInBytes};
  } else if (from->resType == HIP_RESOURCE_TYPE_ARRAY && from->res.array.hArray != nullptr) {
    resource.res.array.array = from->res.array.hArray;
    format = rewarp::imageOf(from->res.array.hArray).format;
  }
  hipTextureDesc sampling = {};
  for (int i = 0; i < 3; ++i) sampling.addressMode[i] = hipTextureAddressMode(how->addressMode[i]);
  for (int i = 0; i < 4; ++i) sampling.borderColor[i] = how->borderColor[i];
  sampling.filterMode = hipTextureFilterMode(how->filterMode);
  const bool asStored = (how->flags & HIP_TRSF_READ_AS_INTEGER) || format.x == 32;
  sampling.readMode = asStored ? hipReadModeElementType : hipReadModeNormalizedFloat;
  sampling.normalizedCoords = (how->flags & HIP_TRSF_NORMALIZED_COORDINATES) != 0;
  sampling.sRGB = (how->flags & HIP_TRSF_SRGB) != 0;
  return rewarp_cudaCreateTextureObject(handle, &resource, &sampling, nullptr);
}
#define rewarp_cuArrayDestroy rewarp_cudaFreeArray
#define rewarp_cuMemcpy2DUnaligned rewarp_cuMemcpy2D
#define rewarp_cuTexObjectDestroy rewarp_cudaDestroyTextureObject
