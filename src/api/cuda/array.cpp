#include "driver/runtime/array.h"

#include "api/cuda/library.h"
#include "driver/runtime/capture.h"

namespace rewarp::api {
namespace {

using runtime::Array;
using runtime::ArrayShape;
using runtime::MipmappedArray;

ArrayShape shapeOf(const CUDA_ARRAY3D_DESCRIPTOR& d) {
  constexpr unsigned kSpecial = CUDA_ARRAY3D_DEPTH_TEXTURE | CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_VIDEO_ENCODE_DECODE;
  requireFlags(d.Flags, CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_CUBEMAP |
                            CUDA_ARRAY3D_TEXTURE_GATHER | CUDA_ARRAY3D_DEFERRED_MAPPING | kSpecial);
  if ((d.Flags & kSpecial) != 0)
    fail(Status::NotSupported, "depth, sparse and video arrays need NVIDIA's texture units");
  runtime::refuseUnsafeCall("allocating an array");
  return {d.Width, d.Height, d.Depth, runtime::Format::of(d.Format, d.NumChannels), d.Flags};
}

void cuArray3DCreate_v2(CUarray& out, const CUDA_ARRAY3D_DESCRIPTOR& description) {
  Context& context = currentContext();
  out = handleOf(*Array::create(context, shapeOf(description)));
}

void cuArrayCreate_v2(CUarray& out, const CUDA_ARRAY_DESCRIPTOR& d) {
  cuArray3DCreate_v2(out, {d.Width, d.Height, 0, d.Format, d.NumChannels, 0});
}

void cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR& out, Array& array) {
  const auto& [width, height, depth, format, flags] = array.shape();
  out = {width, height, depth, static_cast<CUarray_format>(format.code), format.channels, flags};
}

void cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR& out, Array& array) {
  const ArrayShape& shape = array.shape();
  out = {shape.width, shape.height, static_cast<CUarray_format>(shape.format.code), shape.format.channels};
}

// A level lasts as long as its mipmapped array, and destroying it is no error.
void cuArrayDestroy(Array& array) {
  if (!array.isLevel()) array.destroy();
}

void cuMipmappedArrayCreate(CUmipmappedArray& out, const CUDA_ARRAY3D_DESCRIPTOR& description, unsigned levels) {
  Context& context = currentContext();
  const auto mipmap = std::make_shared<MipmappedArray>(context, shapeOf(description), levels);
  context.adopt(mipmap);
  out = handleOf(*mipmap);
}

void cuMipmappedArrayGetLevel(CUarray& out, MipmappedArray& mipmap, unsigned level) {
  require(level < mipmap.levels().size(), "a level that the array has");
  out = handleOf(*mipmap.levels()[level]);
}

void cuMipmappedArrayDestroy(MipmappedArray& mipmap) { mipmap.destroy(); }

// These three apply only to kinds of array that cannot be made here.
void cuArrayGetPlane(CUarray&, Array&, unsigned) { reject("an array with a planar format"); }

void cuArrayGetSparseProperties(CUDA_ARRAY_SPARSE_PROPERTIES&, Array&) { reject("a sparse array"); }

void cuMipmappedArrayGetSparseProperties(CUDA_ARRAY_SPARSE_PROPERTIES&, MipmappedArray&) { reject("a sparse array"); }

/// The levels lie one after another in the memory that they are given.
CUDA_ARRAY_MEMORY_REQUIREMENTS requirementsOf(const runtime::Levels& levels) {
  CUDA_ARRAY_MEMORY_REQUIREMENTS requirements{.alignment = device::VirtualMemory::kGranularity};
  for (const auto& level : levels) requirements.size += level->deferredBytes();
  require(requirements.size != 0, "an array with deferred mapping");
  return requirements;
}

runtime::Levels onlyLevel(Array& array) {
  require(!array.isLevel(), "an array that is not part of a mipmapped one");
  return {share(array)};
}

void cuArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS& out, Array& array, Device&) {
  out = requirementsOf(onlyLevel(array));
}

void cuMipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS& out, MipmappedArray& mipmap, Device&) {
  out = requirementsOf(mipmap.levels());
}

void changeMapping(const CUarrayMapInfo& change, const Device& device) {
  const bool mipmapped = change.resourceType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
  require(mipmapped || change.resourceType == CU_RESOURCE_TYPE_ARRAY, "an array or a mipmapped array");
  require(change.deviceBitMask == 1U << device.ordinal() && change.flags == 0, "the stream's device, and no flags");
  const runtime::Levels levels = mipmapped ? resolve<MipmappedArray>(change.resource.mipmap)->levels()
                                           : onlyLevel(*resolve<Array>(change.resource.array));
  requirementsOf(levels);
  if (change.memOperationType == CU_MEM_OPERATION_TYPE_UNMAP) {
    for (const auto& level : levels) level->unmap();
    return;
  }
  require(change.memOperationType == CU_MEM_OPERATION_TYPE_MAP && change.memHandleType == CU_MEM_HANDLE_TYPE_GENERIC,
          "a known operation and type of handle");
  const auto pool = lookUp<runtime::Physical>(change.memHandle.memHandle, Status::InvalidValue);
  require(pool->properties().forArrays && pool->properties().device == &device, "a tile pool of the stream's device");
  size_t offset = change.offset;
  for (const auto& level : levels) {
    level->map(*pool, offset);
    offset += level->deferredBytes();
  }
}

// Waiting for the stream puts the change in its order.
void cuMemMapArrayAsync(CUarrayMapInfo* changes, unsigned count, Stream& stream) {
  stream.synchronize();
  for (const CUarrayMapInfo& change : arrayOf(changes, count)) changeMapping(change, stream.device());
}

}  // namespace
}  // namespace rewarp::api

#include "array.exports"
