// Texture and surface references. A program changes a texture's settings by writing to its own variable, so they are
// passed on before a launch.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "api/cudart/array.h"
#include "api/cudart/registry.h"
#include "api/cudart/x86/legacy.h"

namespace rewarp::cudart {
namespace {

struct Texture {
  cudaTextureReadMode readMode;
  std::optional<Element> element;  ///< While it is bound.
  textureReference applied;
};

/// The driver is in another process, so it may be called under this lock.
auto& texturesMutex = *new std::mutex;
auto& textures = *new std::map<const textureReference*, Texture>;

template <class Reference>
Reference referenceOf(const void* standIn, CUresult(CUDAAPI* find)(Reference*, CUmodule, const char*)) {
  const Located located = locateReference(standIn);
  CUmodule module = nullptr;
  Reference reference = nullptr;
  check(DRIVER(cuLibraryGetModule)(&module, located.library));
  check(find(&reference, module, located.name));
  return reference;
}

CUtexref driverTextureOf(const textureReference* standIn) { return referenceOf(standIn, DRIVER(cuModuleGetTexRef)); }

void applySettings(const textureReference& settings, Texture& texture) {
  const CUtexref reference = driverTextureOf(&settings);
  const bool asIntegers = readsIntegers(*texture.element, texture.readMode, settings.filterMode);
  check(DRIVER(cuTexRefSetFlags)(reference, (asIntegers ? CU_TRSF_READ_AS_INTEGER : 0) |
                                                (settings.normalized != 0 ? CU_TRSF_NORMALIZED_COORDINATES : 0)));
  check(DRIVER(cuTexRefSetFilterMode)(reference, static_cast<CUfilter_mode>(settings.filterMode)));
  for (int axis = 0; axis < 3; ++axis) {
    check(DRIVER(cuTexRefSetAddressMode)(reference, axis, static_cast<CUaddress_mode>(settings.addressMode[axis])));
  }
  texture.applied = settings;
}

CUtexref bind(const textureReference* standIn, const Element& element) {
  require(isRegistered(standIn), cudaErrorInvalidTexture);
  const CUtexref reference = driverTextureOf(standIn);
  check(DRIVER(cuTexRefSetFormat)(reference, element.format, static_cast<int>(element.channels)));
  const std::lock_guard lock(texturesMutex);
  Texture bound{textures.at(standIn).readMode, element};
  applySettings(*standIn, bound);
  textures[standIn] = bound;
  return reference;
}

}  // namespace

void prepareLaunch() {
  const std::lock_guard lock(texturesMutex);
  for (auto& [settings, texture] : textures) {
    if (texture.element && isRegistered(settings) && std::memcmp(settings, &texture.applied, sizeof *settings) != 0)
      applySettings(*settings, texture);
  }
}

void __cudaRegisterTexture(void** binary, const textureReference* texture, const void** /*unused*/, const char* name,
                           int /*dimensions*/, int normalizes, int /*isExtern*/) {
  registerSymbol(binary, Kind::Reference, texture, name);
  const std::lock_guard lock(texturesMutex);
  textures[texture] = {normalizes != 0 ? cudaReadModeNormalizedFloat : cudaReadModeElementType};
}

void __cudaRegisterSurface(void** binary, const void* surface, const void** /*unused*/, const char* name,
                           int /*dimensions*/, int /*isExtern*/) {
  registerSymbol(binary, Kind::Reference, surface, name);
}

void cudaBindTexture(size_t* offset, const textureReference* texture, const void* start,
                     const cudaChannelFormatDesc* element, size_t bytes) {
  // The default size is the largest number, and means the rest of the allocation.
  CUdeviceptr base = 0;
  size_t allocated = 0, skipped = 0;
  check(DRIVER(cuMemGetAddressRange)(&base, &allocated, addressOf(start)));
  bytes = std::min<size_t>(bytes, base + allocated - addressOf(start));
  check(DRIVER(cuTexRefSetAddress)(&skipped, bind(texture, elementOf(at(element))), addressOf(start), bytes));
  require(offset != nullptr || skipped == 0);
  if (offset != nullptr) *offset = skipped;
}

void cudaBindTexture2D(size_t* offset, const textureReference* texture, const void* start,
                       const cudaChannelFormatDesc* given, size_t width, size_t height, size_t pitch) {
  const Element element = elementOf(at(given));
  const CUDA_ARRAY_DESCRIPTOR shape{
      .Width = width, .Height = height, .Format = element.format, .NumChannels = element.channels};
  check(DRIVER(cuTexRefSetAddress2D)(bind(texture, element), &shape, addressOf(start), pitch));
  if (offset != nullptr) *offset = 0;
}

void cudaBindTextureToArray(const textureReference* texture, cudaArray_const_t array,
                            const cudaChannelFormatDesc* /*element*/) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shapeOf(driverFormOf(array));
  check(DRIVER(cuTexRefSetArray)(bind(texture, {shape.Format, shape.NumChannels}), driverFormOf(array),
                                 CU_TRSA_OVERRIDE_FORMAT));
}

void cudaUnbindTexture(const textureReference* texture) {
  require(isRegistered(texture), cudaErrorInvalidTexture);
  const std::lock_guard lock(texturesMutex);
  textures.at(texture).element.reset();
}

void cudaBindSurfaceToArray(const void* surface, cudaArray_const_t array, const cudaChannelFormatDesc* /*element*/) {
  check(DRIVER(cuSurfRefSetArray)(referenceOf(surface, DRIVER(cuModuleGetSurfRef)), driverFormOf(array), 0));
}

}  // namespace rewarp::cudart
