// Texture and surface objects.
#include <algorithm>

#include "api/cudart/array.h"

namespace rewarp::cudart {
namespace {

CUDA_RESOURCE_DESC driverResourceOf(const cudaResourceDesc& given) {
  CUDA_RESOURCE_DESC resource{.resType = static_cast<CUresourcetype>(given.resType)};
  switch (given.resType) {
    case cudaResourceTypeArray: resource.res.array = {driverFormOf(given.res.array.array)}; return resource;
    case cudaResourceTypeMipmappedArray:
      resource.res.mipmap = {reinterpret_cast<CUmipmappedArray>(given.res.mipmap.mipmap)};
      return resource;
    case cudaResourceTypeLinear: {
      const auto& [start, description, bytes] = given.res.linear;
      const auto [format, channels] = elementOf(description);
      resource.res.linear = {addressOf(start), format, channels, bytes};
      return resource;
    }
    case cudaResourceTypePitch2D: {
      const auto& [start, description, width, height, pitch] = given.res.pitch2D;
      const auto [format, channels] = elementOf(description);
      resource.res.pitch2D = {addressOf(start), format, channels, width, height, pitch};
      return resource;
    }
  }
  throw Failure{cudaErrorInvalidValue};
}

cudaResourceDesc runtimeResourceOf(const CUDA_RESOURCE_DESC& given) {
  cudaResourceDesc resource{.resType = static_cast<cudaResourceType>(given.resType)};
  if (given.resType == CU_RESOURCE_TYPE_ARRAY) {
    resource.res.array = {reinterpret_cast<cudaArray_t>(given.res.array.hArray)};
  } else if (given.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    resource.res.mipmap = {reinterpret_cast<cudaMipmappedArray_t>(given.res.mipmap.hMipmappedArray)};
  } else if (given.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& [start, format, channels, bytes] = given.res.linear;
    resource.res.linear = {pointerTo(start), describe({format, channels}), bytes};
  } else {
    const auto& [start, format, channels, width, height, pitch] = given.res.pitch2D;
    resource.res.pitch2D = {pointerTo(start), describe({format, channels}), width, height, pitch};
  }
  return resource;
}

Element elementIn(const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) return {resource.res.linear.format, resource.res.linear.numChannels};
  if (resource.resType == CU_RESOURCE_TYPE_PITCH2D)
    return {resource.res.pitch2D.format, resource.res.pitch2D.numChannels};
  CUarray array = resource.res.array.hArray;
  if (resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
    check(DRIVER(cuMipmappedArrayGetLevel)(&array, resource.res.mipmap.hMipmappedArray, 0));
  const CUDA_ARRAY3D_DESCRIPTOR shape = shapeOf(array);
  return {shape.Format, shape.NumChannels};
}

constexpr std::pair<int cudaTextureDesc::*, unsigned> kSwitches[] = {
    {&cudaTextureDesc::sRGB, CU_TRSF_SRGB},
    {&cudaTextureDesc::normalizedCoords, CU_TRSF_NORMALIZED_COORDINATES},
    {&cudaTextureDesc::disableTrilinearOptimization, CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION},
    {&cudaTextureDesc::seamlessCubemap, CU_TRSF_SEAMLESS_CUBEMAP}};

template <class From, class To>
void convert(const From& from, To& to) {
  to = static_cast<To>(from);
}

/// The fields that both libraries have.
template <class From, class To>
void copySampling(const From& from, To& to) {
  for (int axis = 0; axis < 3; ++axis) convert(from.addressMode[axis], to.addressMode[axis]);
  convert(from.filterMode, to.filterMode);
  convert(from.mipmapFilterMode, to.mipmapFilterMode);
  std::ranges::copy(from.borderColor, to.borderColor);
  to.maxAnisotropy = from.maxAnisotropy;
  to.mipmapLevelBias = from.mipmapLevelBias;
  to.minMipmapLevelClamp = from.minMipmapLevelClamp;
  to.maxMipmapLevelClamp = from.maxMipmapLevelClamp;
}

}  // namespace

void cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* givenResource,
                             const cudaTextureDesc* givenSampling, const cudaResourceViewDesc* givenView) {
  const CUDA_RESOURCE_DESC resource = driverResourceOf(at(givenResource));
  const cudaTextureDesc& given = at(givenSampling);
  CUDA_TEXTURE_DESC sampling{};
  copySampling(given, sampling);
  for (const auto& [field, flag] : kSwitches) sampling.flags |= given.*field != 0 ? flag : 0;
  // A view gives the elements another format, which the driver then judges.
  const bool isViewed = givenView != nullptr && givenView->format != cudaResViewFormatNone;
  const bool asIntegers =
      isViewed ? given.readMode == cudaReadModeElementType && givenView->format <= cudaResViewFormatSignedInt4
               : readsIntegers(elementIn(resource), given.readMode, given.filterMode);
  if (asIntegers) sampling.flags |= CU_TRSF_READ_AS_INTEGER;
  static_assert(sizeof(CUDA_RESOURCE_VIEW_DESC) == sizeof *givenView);
  check(DRIVER(cuTexObjectCreate)(texture, &resource, &sampling,
                                  reinterpret_cast<const CUDA_RESOURCE_VIEW_DESC*>(givenView)));
}

void cudaGetTextureObjectResourceDesc(cudaResourceDesc* result, cudaTextureObject_t texture) {
  CUDA_RESOURCE_DESC resource{};
  check(DRIVER(cuTexObjectGetResourceDesc)(&resource, texture));
  at(result) = runtimeResourceOf(resource);
}

void cudaGetTextureObjectTextureDesc(cudaTextureDesc* result, cudaTextureObject_t texture) {
  CUDA_RESOURCE_DESC resource{};
  CUDA_TEXTURE_DESC sampling{};
  check(DRIVER(cuTexObjectGetResourceDesc)(&resource, texture));
  check(DRIVER(cuTexObjectGetTextureDesc)(&sampling, texture));
  copySampling(sampling, at(result));
  for (const auto& [field, flag] : kSwitches) result->*field = (sampling.flags & flag) != 0;
  const cudaChannelFormatDesc element = describe(elementIn(resource));
  const bool isAsStored = (sampling.flags & CU_TRSF_READ_AS_INTEGER) != 0 || element.f == cudaChannelFormatKindFloat;
  result->readMode = isAsStored ? cudaReadModeElementType : cudaReadModeNormalizedFloat;
}

void cudaGetTextureObjectResourceViewDesc(cudaResourceViewDesc* view, cudaTextureObject_t texture) {
  check(DRIVER(cuTexObjectGetResourceViewDesc)(reinterpret_cast<CUDA_RESOURCE_VIEW_DESC*>(view), texture));
}

void cudaCreateSurfaceObject(cudaSurfaceObject_t* surface, const cudaResourceDesc* given) {
  const CUDA_RESOURCE_DESC resource = driverResourceOf(at(given));
  check(DRIVER(cuSurfObjectCreate)(surface, &resource));
}

void cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* result, cudaSurfaceObject_t surface) {
  CUDA_RESOURCE_DESC resource{};
  check(DRIVER(cuSurfObjectGetResourceDesc)(&resource, surface));
  at(result) = runtimeResourceOf(resource);
}

}  // namespace rewarp::cudart
