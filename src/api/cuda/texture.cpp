#include <algorithm>

#include "api/cuda/library.h"
#include "driver/runtime/descriptors.h"
#include "driver/runtime/limits.h"
#include "driver/runtime/module.h"

// Textures and surfaces: first the objects, then the references of CUDA 11 and older.
namespace rewarp::api {
namespace {

using runtime::Array;
using runtime::Binding;
using runtime::Format;
using runtime::Image;
using runtime::MipmappedArray;
using runtime::Module;
using runtime::Reference;

struct TextureOrigin {
  CUDA_RESOURCE_DESC resource;
  CUDA_TEXTURE_DESC sampling;
  CUDA_RESOURCE_VIEW_DESC view;
};

std::shared_ptr<runtime::Descriptors> descriptors() { return currentContext().extension<runtime::Descriptors>(); }

template <class Origin>
Origin originOf(Address handle) {
  const std::any origin = descriptors()->originOf(handle);
  require(origin.type() == typeid(Origin), "a live object of this context");
  return std::any_cast<Origin>(origin);
}

ptx::AddressMode modeOf(CUaddress_mode mode) {
  require(numberOf(mode) <= CU_TR_ADDRESS_MODE_BORDER, "a known address mode");
  return static_cast<ptx::AddressMode>(mode);
}

bool isLinear(CUfilter_mode mode) {
  require(numberOf(mode) <= CU_TR_FILTER_MODE_LINEAR, "a known filter mode");
  return mode == CU_TR_FILTER_MODE_LINEAR;
}

unsigned samplingFlags(unsigned flags) {
  requireFlags(flags, CU_TRSF_READ_AS_INTEGER | CU_TRSF_NORMALIZED_COORDINATES | CU_TRSF_SRGB |
                          CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION | CU_TRSF_SEAMLESS_CUBEMAP);
  return flags;
}

runtime::Sampling samplingOf(const CUDA_TEXTURE_DESC& d) {
  return {.modes = {modeOf(d.addressMode[0]), modeOf(d.addressMode[1]), modeOf(d.addressMode[2])},
          .filtered = isLinear(d.filterMode),
          .filteredBetweenLevels = isLinear(d.mipmapFilterMode),
          .flags = samplingFlags(d.flags),
          .anisotropy = d.maxAnisotropy,
          .bias = d.mipmapLevelBias,
          .leastLevel = d.minMipmapLevelClamp,
          .mostLevel = d.maxMipmapLevelClamp,
          .border = std::to_array(d.borderColor)};
}

/// After NONE come three counts of channels for each of these.
Format formatOfView(CUresourceViewFormat view) {
  constexpr CUarray_format kFormats[] = {
      CU_AD_FORMAT_UNSIGNED_INT8,  CU_AD_FORMAT_SIGNED_INT8,  CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_SIGNED_INT16,
      CU_AD_FORMAT_UNSIGNED_INT32, CU_AD_FORMAT_SIGNED_INT32, CU_AD_FORMAT_HALF,           CU_AD_FORMAT_FLOAT};
  require(numberOf(view) <= CU_RES_VIEW_FORMAT_UNSIGNED_BC7, "a known format");
  if (view > CU_RES_VIEW_FORMAT_FLOAT_4X32) fail(Status::NotSupported, "block-compressed views are not supported");
  return Format::of(kFormats[(view - 1) / 3], 1 << (view - 1) % 3);
}

Image viewOf(const runtime::Levels& levels, const CUDA_RESOURCE_VIEW_DESC* view) {
  Image image = Image::ofArrays(levels);
  if (view == nullptr) return image;
  const runtime::ArrayShape& shape = levels.front()->shape();
  if (view->format != CU_RES_VIEW_FORMAT_NONE) image.reinterpret(formatOfView(view->format));
  require(view->width == shape.width && view->height == shape.height && view->depth == shape.depth,
          "a view of the array's own size");
  image.selectLevels(view->firstMipmapLevel, view->lastMipmapLevel);
  image.selectLayers(view->firstLayer, view->lastLayer);
  return image;
}

Image imageOf(const CUDA_RESOURCE_DESC& resource, const CUDA_RESOURCE_VIEW_DESC* view) {
  requireFlags(resource.flags, 0);
  const auto& linear = resource.res.linear;
  const auto& rows = resource.res.pitch2D;
  switch (resource.resType) {
    case CU_RESOURCE_TYPE_ARRAY:
      return viewOf({lookUp<Array>(numberOf(resource.res.array.hArray), Status::InvalidValue)}, view);
    case CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
      return viewOf(
          lookUp<MipmappedArray>(numberOf(resource.res.mipmap.hMipmappedArray), Status::InvalidValue)->levels(), view);
    case CU_RESOURCE_TYPE_LINEAR:
      return Image::ofBuffer(linear.devPtr, linear.sizeInBytes, Format::of(linear.format, linear.numChannels));
    case CU_RESOURCE_TYPE_PITCH2D:
      return Image::ofRows(rows.devPtr, rows.width, rows.height, rows.pitchInBytes,
                           Format::of(rows.format, rows.numChannels));
    default: reject("a known type of resource");
  }
}

void cuTexObjectCreate(CUtexObject& out, const CUDA_RESOURCE_DESC& resource, const CUDA_TEXTURE_DESC& sampling,
                       const CUDA_RESOURCE_VIEW_DESC* view) {
  const auto table = descriptors();
  out = table->add(describeImage(imageOf(resource, view), samplingOf(sampling)),
                   TextureOrigin{resource, sampling, view != nullptr ? *view : CUDA_RESOURCE_VIEW_DESC{}});
}

void cuTexObjectDestroy(CUtexObject texture) { descriptors()->remove(texture); }

void cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC& out, CUtexObject texture) {
  out = originOf<TextureOrigin>(texture).resource;
}

void cuTexObjectGetTextureDesc(CUDA_TEXTURE_DESC& out, CUtexObject texture) {
  out = originOf<TextureOrigin>(texture).sampling;
  // NVIDIA's driver does not give the border back either.
  std::ranges::fill(out.borderColor, 0);
}

void cuTexObjectGetResourceViewDesc(CUDA_RESOURCE_VIEW_DESC& out, CUtexObject texture) {
  out = originOf<TextureOrigin>(texture).view;
}

void cuSurfObjectCreate(CUsurfObject& out, const CUDA_RESOURCE_DESC& resource) {
  const auto table = descriptors();
  require(resource.resType == CU_RESOURCE_TYPE_ARRAY, "an array");
  out = table->add(describeImage(imageOf(resource, nullptr), std::nullopt), resource);
}

void cuSurfObjectDestroy(CUsurfObject surface) { descriptors()->remove(surface); }

void cuSurfObjectGetResourceDesc(CUDA_RESOURCE_DESC& out, CUsurfObject surface) {
  out = originOf<CUDA_RESOURCE_DESC>(surface);
}

Opaque referenceIn(Module& module, const char* name, bool isSurface) {
  const auto reference = module.reference(module.code().variable(name));
  if (reference->isSurface() != isSurface) fail(Status::NotFound, "{} is another kind of reference", name);
  return handleOf(*reference);
}

void cuModuleGetTexRef(CUtexref& out, Module& module, const char& name) { out = referenceIn(module, &name, false); }

void cuModuleGetSurfRef(CUsurfref& out, Module& module, const char& name) { out = referenceIn(module, &name, true); }

void cuTexRefCreate(CUtexref& out) {
  const auto reference = std::make_shared<Reference>(currentContext(), false);
  currentContext().adopt(reference);
  out = handleOf(*reference);
}

void cuTexRefDestroy(Reference& reference) { reference.destroy(); }

/// Every reference of a module is available to its kernels anyway.
void cuParamSetTexRef(Function&, int unit, Reference&) { require(unit == CU_PARAM_TR_DEFAULT, "the default unit"); }

/// Replaces what the reference is bound to, and keeps how it samples.
void bind(Reference& reference, Binding target) {
  reference.rebind([&](Binding& binding) {
    target.sampling = binding.sampling;
    target.format = target.image && !target.image->isBuffer ? target.image->format : binding.format;
    binding = std::move(target);
  });
}

void cuTexRefSetArray(Reference& reference, Array& array, unsigned flags) {
  requireFlags(flags, CU_TRSA_OVERRIDE_FORMAT);
  bind(reference, {.image = Image::ofArrays({share(array)}), .array = array.handle()});
}

void cuSurfRefSetArray(Reference& reference, Array& array, unsigned flags) {
  requireFlags(flags, 0);
  cuTexRefSetArray(reference, array, 0);
}

void cuTexRefSetMipmappedArray(Reference& reference, MipmappedArray& mipmap, unsigned flags) {
  requireFlags(flags, CU_TRSA_OVERRIDE_FORMAT);
  bind(reference, {.image = Image::ofArrays(mipmap.levels()), .mipmap = mipmap.handle()});
}

/// The texture starts at an aligned address, and kernels must add `offset` themselves. A null address unbinds.
void cuTexRefSetAddress_v2(size_t* offset, Reference& reference, CUdeviceptr address, size_t bytes) {
  const size_t before = address % runtime::kAllocationAlignment;
  Binding target{.address = address - before, .bytes = bytes + before};
  // cudaBindTexture's default size stands for the rest of the allocation.
  if (const auto memory = runtime::findAllocation(address)) {
    target.bytes = std::min<size_t>(bytes, memory->address + memory->bytes - address) + before;
  }
  if (address != 0) target.image = Image::ofBuffer(target.address, target.bytes, reference.binding().format);
  bind(reference, std::move(target));
  storeIfWanted(offset, before);
}

void cuTexRefSetAddress2D_v3(Reference& reference, const CUDA_ARRAY_DESCRIPTOR& d, CUdeviceptr address, size_t pitch) {
  bind(reference, {.image = Image::ofRows(address, d.Width, d.Height, pitch, Format::of(d.Format, d.NumChannels)),
                   .address = address});
}

void cuTexRefSetFormat(Reference& reference, CUarray_format format, int channels) {
  reference.rebind([&](Binding& binding) { binding.format = Format::of(format, channels); });
}

void cuTexRefSetAddressMode(Reference& reference, int axis, CUaddress_mode mode) {
  require(axis >= 0 && axis < 3, "an axis from 0 to 2");
  reference.rebind([&](Binding& binding) { binding.sampling.modes[axis] = modeOf(mode); });
}

void cuTexRefSetFilterMode(Reference& reference, CUfilter_mode mode) {
  reference.rebind([&](Binding& binding) { binding.sampling.filtered = isLinear(mode); });
}

void cuTexRefSetMipmapFilterMode(Reference& reference, CUfilter_mode mode) {
  reference.rebind([&](Binding& binding) { binding.sampling.filteredBetweenLevels = isLinear(mode); });
}

void cuTexRefSetMipmapLevelBias(Reference& reference, float bias) {
  reference.rebind([&](Binding& binding) { binding.sampling.bias = bias; });
}

void cuTexRefSetMipmapLevelClamp(Reference& reference, float least, float most) {
  reference.rebind([&](Binding& binding) {
    binding.sampling.leastLevel = least;
    binding.sampling.mostLevel = most;
  });
}

void cuTexRefSetMaxAnisotropy(Reference& reference, unsigned anisotropy) {
  reference.rebind([&](Binding& binding) { binding.sampling.anisotropy = anisotropy; });
}

void cuTexRefSetBorderColor(Reference& reference, float& red) {
  reference.rebind([&](Binding& binding) { std::copy_n(&red, 4, binding.sampling.border.begin()); });
}

void cuTexRefSetFlags(Reference& reference, unsigned flags) {
  reference.rebind([&](Binding& binding) { binding.sampling.flags = samplingFlags(flags); });
}

Opaque boundTo(uint64_t target) {
  require(target != 0, "a reference that is bound to memory of this kind");
  return {target};
}

void cuTexRefGetAddress_v2(CUdeviceptr& out, Reference& reference) { out = boundTo(reference.binding().address); }

void cuTexRefGetArray(CUarray& out, Reference& reference) { out = boundTo(reference.binding().array); }

constexpr auto cuSurfRefGetArray = cuTexRefGetArray;

void cuTexRefGetMipmappedArray(CUmipmappedArray& out, Reference& reference) {
  out = boundTo(reference.binding().mipmap);
}

void cuTexRefGetFormat(CUarray_format* format, int* channels, Reference& reference) {
  storeIfWanted(format, static_cast<CUarray_format>(reference.binding().format.code));
  storeIfWanted(channels, reference.binding().format.channels);
}

void cuTexRefGetAddressMode(CUaddress_mode& out, Reference& reference, int axis) {
  require(axis >= 0 && axis < 3, "an axis from 0 to 2");
  out = static_cast<CUaddress_mode>(reference.binding().sampling.modes[axis]);
}

void cuTexRefGetFilterMode(CUfilter_mode& out, Reference& reference) {
  out = static_cast<CUfilter_mode>(reference.binding().sampling.filtered);
}

void cuTexRefGetMipmapFilterMode(CUfilter_mode& out, Reference& reference) {
  out = static_cast<CUfilter_mode>(reference.binding().sampling.filteredBetweenLevels);
}

void cuTexRefGetMipmapLevelBias(float& out, Reference& reference) { out = reference.binding().sampling.bias; }

void cuTexRefGetMipmapLevelClamp(float& least, float& most, Reference& reference) {
  least = reference.binding().sampling.leastLevel;
  most = reference.binding().sampling.mostLevel;
}

void cuTexRefGetMaxAnisotropy(int& out, Reference& reference) {
  out = static_cast<int>(reference.binding().sampling.anisotropy);
}

void cuTexRefGetBorderColor(float& red, Reference& reference) {
  std::ranges::copy(reference.binding().sampling.border, &red);
}

void cuTexRefGetFlags(unsigned& out, Reference& reference) { out = reference.binding().sampling.flags; }

}  // namespace
}  // namespace rewarp::api

#include "texture.exports"
