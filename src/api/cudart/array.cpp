#include "api/cudart/array.h"

namespace rewarp::cudart {
namespace {

struct Format {
  cudaChannelFormatKind kind;
  int bits;  ///< Of each channel.
  CUarray_format format;
  unsigned channels = 0;  ///< Zero where it may be 1, 2 or 4.
};

#define KIND(name) cudaChannelFormatKind##name
constexpr Format kFormats[] = {
    {KIND(Signed), 8, CU_AD_FORMAT_SIGNED_INT8},
    {KIND(Signed), 16, CU_AD_FORMAT_SIGNED_INT16},
    {KIND(Signed), 32, CU_AD_FORMAT_SIGNED_INT32},
    {KIND(Unsigned), 8, CU_AD_FORMAT_UNSIGNED_INT8},
    {KIND(Unsigned), 16, CU_AD_FORMAT_UNSIGNED_INT16},
    {KIND(Unsigned), 32, CU_AD_FORMAT_UNSIGNED_INT32},
    {KIND(Float), 16, CU_AD_FORMAT_HALF},
    {KIND(Float), 32, CU_AD_FORMAT_FLOAT},
    {KIND(UnsignedNormalized8X1), 8, CU_AD_FORMAT_UNORM_INT8X1, 1},
    {KIND(UnsignedNormalized8X2), 8, CU_AD_FORMAT_UNORM_INT8X2, 2},
    {KIND(UnsignedNormalized8X4), 8, CU_AD_FORMAT_UNORM_INT8X4, 4},
    {KIND(UnsignedNormalized16X1), 16, CU_AD_FORMAT_UNORM_INT16X1, 1},
    {KIND(UnsignedNormalized16X2), 16, CU_AD_FORMAT_UNORM_INT16X2, 2},
    {KIND(UnsignedNormalized16X4), 16, CU_AD_FORMAT_UNORM_INT16X4, 4},
    {KIND(SignedNormalized8X1), 8, CU_AD_FORMAT_SNORM_INT8X1, 1},
    {KIND(SignedNormalized8X2), 8, CU_AD_FORMAT_SNORM_INT8X2, 2},
    {KIND(SignedNormalized8X4), 8, CU_AD_FORMAT_SNORM_INT8X4, 4},
    {KIND(SignedNormalized16X1), 16, CU_AD_FORMAT_SNORM_INT16X1, 1},
    {KIND(SignedNormalized16X2), 16, CU_AD_FORMAT_SNORM_INT16X2, 2},
    {KIND(SignedNormalized16X4), 16, CU_AD_FORMAT_SNORM_INT16X4, 4},
};
#undef KIND

/// The driver refuses them too.
constexpr const char* kOtherFormats = "a block-compressed, planar or packed format";

const Format& rowOf(CUarray_format format) {
  for (const Format& row : kFormats) {
    if (row.format == format) return row;
  }
  refuse(kOtherFormats);
}

CUDA_ARRAY3D_DESCRIPTOR shapeFor(const cudaChannelFormatDesc* description, const cudaExtent& extent, unsigned flags) {
  const Element element = elementOf(at(description));
  return {.Width = extent.width,
          .Height = extent.height,
          .Depth = extent.depth,
          .Format = element.format,
          .NumChannels = element.channels,
          .Flags = flags};
}

}  // namespace

Element elementOf(const cudaChannelFormatDesc& given) {
  if (given.f == cudaChannelFormatKindNV12 || given.f >= cudaChannelFormatKindUnsignedBlockCompressed1)
    refuse(kOtherFormats);
  const unsigned channels = given.w != 0 ? 4 : given.z != 0 ? 3 : given.y != 0 ? 2 : 1;
  for (const Format& row : kFormats) {
    if (row.kind != given.f || row.bits != given.x || (row.channels != 0 ? row.channels != channels : channels == 3))
      continue;
    const cudaChannelFormatDesc expected = describe({row.format, channels});
    if (expected.y == given.y && expected.z == given.z && expected.w == given.w) return {row.format, channels};
  }
  throw Failure{cudaErrorInvalidChannelDescriptor};
}

cudaChannelFormatDesc describe(const Element& element) {
  const Format& row = rowOf(element.format);
  const auto bitsOf = [&](unsigned channel) { return channel < element.channels ? row.bits : 0; };
  return {.x = row.bits, .y = bitsOf(1), .z = bitsOf(2), .w = bitsOf(3), .f = row.kind};
}

CUDA_ARRAY3D_DESCRIPTOR shapeOf(CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  check(DRIVER(cuArray3DGetDescriptor)(&shape, array));
  return shape;
}

size_t elementBytesOf(CUarray array) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shapeOf(array);
  return rowOf(shape.Format).bits / 8 * shape.NumChannels;
}

bool readsIntegers(const Element& element, cudaTextureReadMode mode, cudaTextureFilterMode filter) {
  const Format& row = rowOf(element.format);
  const bool holdsIntegers = row.kind == cudaChannelFormatKindSigned || row.kind == cudaChannelFormatKindUnsigned;
  const bool isAsStored = mode == cudaReadModeElementType, isAlwaysNormalized = row.channels != 0;
  const bool canBeNormalized = isAlwaysNormalized || (holdsIntegers && row.bits <= 16);
  require(filter != cudaFilterModeLinear || !holdsIntegers || (!isAsStored && canBeNormalized),
          cudaErrorInvalidFilterSetting);
  require(isAsStored ? !isAlwaysNormalized : canBeNormalized, cudaErrorInvalidNormSetting);
  return isAsStored && holdsIntegers;
}

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {.x = x, .y = y, .z = z, .w = w, .f = kind};
}

void cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* description, cudaExtent extent,
                       unsigned flags) {
  at(array) = nullptr;
  const CUDA_ARRAY3D_DESCRIPTOR shape = shapeFor(description, extent, flags);
  check(DRIVER(cuArray3DCreate)(reinterpret_cast<CUarray*>(array), &shape));
}

void cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* description, size_t width, size_t height,
                     unsigned flags) {
  require((flags & (cudaArrayLayered | cudaArrayCubemap)) == 0);
  cudart::cudaMalloc3DArray(array, description, {width, height, 0}, flags);
}

void cudaMallocMipmappedArray(cudaMipmappedArray_t* array, const cudaChannelFormatDesc* description, cudaExtent extent,
                              unsigned levels, unsigned flags) {
  at(array) = nullptr;
  const CUDA_ARRAY3D_DESCRIPTOR shape = shapeFor(description, extent, flags);
  check(DRIVER(cuMipmappedArrayCreate)(reinterpret_cast<CUmipmappedArray*>(array), &shape, levels));
}

void cudaFreeArray(cudaArray_t array) {
  if (array != nullptr) check(DRIVER(cuArrayDestroy)(driverFormOf(array)));
}

void cudaFreeMipmappedArray(cudaMipmappedArray_t array) {
  if (array != nullptr) check(DRIVER(cuMipmappedArrayDestroy)(reinterpret_cast<CUmipmappedArray>(array)));
}

void cudaArrayGetInfo(cudaChannelFormatDesc* description, cudaExtent* extent, unsigned* flags, cudaArray_t array) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shapeOf(driverFormOf(array));
  if (description != nullptr) *description = describe({shape.Format, shape.NumChannels});
  if (extent != nullptr) *extent = {shape.Width, shape.Height, shape.Depth};
  if (flags != nullptr) *flags = shape.Flags;
}

void cudaGetChannelDesc(cudaChannelFormatDesc* description, cudaArray_const_t array) {
  cudart::cudaArrayGetInfo(&at(description), nullptr, nullptr, const_cast<cudaArray_t>(array));
}

void cudaDeviceGetTexture1DLinearMaxWidth(size_t* width, const cudaChannelFormatDesc* description, int device) {
  const Element element = elementOf(at(description));
  check(DRIVER(cuDeviceGetTexture1DLinearMaxWidth)(width, element.format, element.channels, device));
}

}  // namespace rewarp::cudart
