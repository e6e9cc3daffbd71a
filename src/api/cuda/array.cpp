#include "driver/runtime/array.h"

#include "api/cuda/library.h"

namespace rewarp::api {
namespace {

using runtime::Array;
using runtime::ArrayShape;
using runtime::MipmappedArray;

ArrayShape shapeOf(const CUDA_ARRAY3D_DESCRIPTOR& d) {
  constexpr unsigned kSpecial = CUDA_ARRAY3D_DEPTH_TEXTURE | CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING |
                                CUDA_ARRAY3D_VIDEO_ENCODE_DECODE;
  requireFlags(d.Flags, CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_CUBEMAP |
                            CUDA_ARRAY3D_TEXTURE_GATHER | CUDA_ARRAY3D_COLOR_ATTACHMENT | kSpecial);
  if ((d.Flags & kSpecial) != 0)
    fail(Status::NotSupported, "depth, sparse, deferred and video arrays are not supported");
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

void cuArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS&, Array&, Device&) {
  reject("an array with deferred mapping");
}

void cuMipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS&, MipmappedArray&, Device&) {
  reject("an array with deferred mapping");
}

}  // namespace
}  // namespace rewarp::api

#include "array.exports"
