// Allocating and filling. Unlike the driver, the runtime allows a size of zero.
#include "api/cudart/call.h"

namespace rewarp::cudart {
namespace {

CUdeviceptr* addressIn(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

/// `stream` is null for the calls that have none.
void fillRows(void* start, size_t pitch, int value, size_t width, size_t height, const cudaStream_t* stream) {
  if (width == 0 || height == 0) return;
  const auto byte = static_cast<unsigned char>(value);
  const CUdeviceptr address = addressOf(start);
  if (height == 1) {
    check(stream != nullptr ? DRIVER(cuMemsetD8Async)(address, byte, width, *stream)
                            : DRIVER(cuMemsetD8)(address, byte, width));
  } else {
    check(stream != nullptr ? DRIVER(cuMemsetD2D8Async)(address, pitch, byte, width, height, *stream)
                            : DRIVER(cuMemsetD2D8)(address, pitch, byte, width, height));
  }
}

void fillSlices(const cudaPitchedPtr& place, int value, const cudaExtent& extent, const cudaStream_t* stream) {
  if (extent.width == 0 || extent.height == 0 || extent.depth == 0) return;
  require(extent.width <= place.pitch || (extent.height == 1 && extent.depth == 1));
  require(extent.height <= place.ysize || extent.depth == 1);
  if (extent.height == place.ysize) {
    size_t rows = 0;
    require(!__builtin_mul_overflow(extent.height, extent.depth, &rows));
    return fillRows(place.ptr, place.pitch, value, extent.width, rows, stream);
  }
  for (size_t z = 0; z < extent.depth; ++z) {
    void* slice = pointerTo(addressOf(place.ptr) + z * place.pitch * place.ysize);
    fillRows(slice, place.pitch, value, extent.width, extent.height, stream);
  }
}

}  // namespace

void cudaMalloc(void** pointer, size_t bytes) {
  at(pointer) = nullptr;
  if (bytes != 0) check(DRIVER(cuMemAlloc)(addressIn(pointer), bytes));
}

void cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  at(pointer) = nullptr;
  if (bytes != 0) check(DRIVER(cuMemAllocManaged)(addressIn(pointer), bytes, flags));
}

void cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  constexpr unsigned kElementBytes = 4;
  at(pointer) = nullptr;
  at(pitch) = 0;
  if (width != 0 && height != 0)
    check(DRIVER(cuMemAllocPitch)(addressIn(pointer), pitch, width, height, kElementBytes));
}

void cudaMalloc3D(cudaPitchedPtr* place, cudaExtent extent) {
  size_t rows = 0;
  require(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
  at(place) = {.xsize = extent.width, .ysize = extent.height};
  cudart::cudaMallocPitch(&place->ptr, &place->pitch, extent.width, rows);
}

void cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  at(pointer) = nullptr;
  if (bytes != 0) check(DRIVER(cuMemHostAlloc)(pointer, bytes, flags));
}

void cudaMallocHost(void** pointer, size_t bytes) { cudart::cudaHostAlloc(pointer, bytes, 0); }

void cudaFree(void* pointer) {
  if (pointer != nullptr) check(DRIVER(cuMemFree)(addressOf(pointer)));
}

void cudaFreeHost(void* pointer) {
  if (pointer != nullptr) check(DRIVER(cuMemFreeHost)(pointer));
}

void cudaMemset(void* start, int value, size_t bytes) { fillRows(start, bytes, value, bytes, 1, nullptr); }

void cudaMemsetAsync(void* start, int value, size_t bytes, cudaStream_t stream) {
  fillRows(start, bytes, value, bytes, 1, &stream);
}

void cudaMemset2D(void* start, size_t pitch, int value, size_t width, size_t height) {
  fillRows(start, pitch, value, width, height, nullptr);
}

void cudaMemset2DAsync(void* start, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  fillRows(start, pitch, value, width, height, &stream);
}

void cudaMemset3D(cudaPitchedPtr place, int value, cudaExtent extent) { fillSlices(place, value, extent, nullptr); }

void cudaMemset3DAsync(cudaPitchedPtr place, int value, cudaExtent extent, cudaStream_t stream) {
  fillSlices(place, value, extent, &stream);
}

}  // namespace rewarp::cudart
