#include "api/cudart/copy.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "api/cudart/array.h"
#include "api/cudart/registry.h"

namespace rewarp::cudart {
namespace {

/// One end of a copy: an array, or else memory. `x` counts bytes.
struct Side {
  const void* memory = nullptr;
  size_t pitch = 0, height = 0;
  cudaArray_const_t array = nullptr;
  size_t x = 0, y = 0, z = 0;
};

/// Null for the calls that have no stream.
using Queue = const cudaStream_t*;

void requireDirection(cudaMemcpyKind kind) {
  require(static_cast<unsigned>(kind) <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
}

bool startsOnHost(cudaMemcpyKind kind) { return kind == cudaMemcpyHostToHost || kind == cudaMemcpyHostToDevice; }
bool endsOnHost(cudaMemcpyKind kind) { return kind == cudaMemcpyHostToHost || kind == cudaMemcpyDeviceToHost; }

CUmemorytype memoryTypeOf(const Side& side, cudaMemcpyKind kind, bool isOnHost) {
  if (side.array != nullptr) {
    require(!isOnHost, cudaErrorInvalidMemcpyDirection);
    return CU_MEMORYTYPE_ARRAY;
  }
  if (kind != cudaMemcpyDefault) return isOnHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  if (sizeof(void*) < sizeof(uint64_t)) refuse("cudaMemcpyDefault in a 32-bit program");
  return CU_MEMORYTYPE_UNIFIED;
}

CUDA_MEMCPY3D copyBetween(const Side& target, const Side& source, const cudaExtent& bytes, cudaMemcpyKind kind) {
  requireDirection(kind);
  return {.srcXInBytes = source.x,
          .srcY = source.y,
          .srcZ = source.z,
          .srcMemoryType = memoryTypeOf(source, kind, startsOnHost(kind)),
          .srcHost = source.memory,
          .srcDevice = addressOf(source.memory),
          .srcArray = driverFormOf(source.array),
          .srcPitch = source.pitch,
          .srcHeight = source.height,
          .dstXInBytes = target.x,
          .dstY = target.y,
          .dstZ = target.z,
          .dstMemoryType = memoryTypeOf(target, kind, endsOnHost(kind)),
          .dstHost = const_cast<void*>(target.memory),
          .dstDevice = addressOf(target.memory),
          .dstArray = driverFormOf(target.array),
          .dstPitch = target.pitch,
          .dstHeight = target.height,
          .WidthInBytes = bytes.width,
          .Height = bytes.height,
          .Depth = bytes.depth};
}

void perform(const CUDA_MEMCPY3D& copy, Queue queue) {
  if (copy.WidthInBytes == 0 || copy.Height == 0 || copy.Depth == 0) return;
  check(queue != nullptr ? DRIVER(cuMemcpy3DAsync)(&copy, *queue) : DRIVER(cuMemcpy3D)(&copy));
}

void perform(const LinearCopy& copy, Queue queue) {
  const auto& [to, from, bytes, kind] = copy;
  if (bytes == 0) return;
  const CUdeviceptr target = addressOf(to), source = addressOf(from);
  if (kind == cudaMemcpyHostToDevice) {
    check(queue != nullptr ? DRIVER(cuMemcpyHtoDAsync)(target, from, bytes, *queue)
                           : DRIVER(cuMemcpyHtoD)(target, from, bytes));
  } else if (kind == cudaMemcpyDeviceToHost) {
    check(queue != nullptr ? DRIVER(cuMemcpyDtoHAsync)(to, source, bytes, *queue)
                           : DRIVER(cuMemcpyDtoH)(to, source, bytes));
  } else if (kind == cudaMemcpyDeviceToDevice) {
    check(queue != nullptr ? DRIVER(cuMemcpyDtoDAsync)(target, source, bytes, *queue)
                           : DRIVER(cuMemcpyDtoD)(target, source, bytes));
  } else if (kind == cudaMemcpyDefault) {
    check(queue != nullptr ? DRIVER(cuMemcpyAsync)(target, source, bytes, *queue)
                           : DRIVER(cuMemcpy)(target, source, bytes));
  } else {
    perform(driverFormOf(copy), queue);
  }
}

void copyRows(Side target, Side source, size_t width, size_t height, cudaMemcpyKind kind, Queue queue) {
  if (width == 0 || height == 0) return;
  for (Side* side : {&target, &source}) {
    if (side->array != nullptr) continue;
    require(height == 1 || side->pitch >= width, cudaErrorInvalidPitchValue);
    side->pitch = std::max(side->pitch, width);
    side->height = height;
  }
  perform(copyBetween(target, source, {width, height, 1}, kind), queue);
}

Side placeIn(cudaArray_const_t array, size_t x, size_t y) {
  require(array != nullptr, cudaErrorInvalidResourceHandle);
  return {.array = array, .x = x, .y = y};
}

enum class Way { ToArray, FromArray };

/// Bytes that run on from one row of an array into the next: the rest of the first row, whole rows, and the start of
/// the last.
void copyRun(Way way, Side place, const void* memory, size_t bytes, cudaMemcpyKind kind, Queue queue) {
  const CUarray array = driverFormOf(place.array);
  const size_t rowBytes = shapeOf(array).Width * elementBytesOf(array);
  require(place.x < rowBytes);
  for (size_t done = 0; done < bytes; place.x = 0) {
    const size_t width = std::min(rowBytes - place.x, bytes - done);
    const size_t height = width == rowBytes ? (bytes - done) / rowBytes : 1;
    const Side piece{.memory = static_cast<const char*>(memory) + done, .pitch = width};
    copyRows(way == Way::ToArray ? place : piece, way == Way::ToArray ? piece : place, width, height, kind, queue);
    done += width * height;
    place.y += height;
  }
}

void* rangeOf(const void* symbol, size_t bytes, size_t offset) {
  const Variable variable = variableOf(symbol);
  require(offset <= variable.bytes && bytes <= variable.bytes - offset);
  return pointerTo(variable.address + offset);
}

/// Where an array takes part, widths and positions count its elements. NVIDIA's runtime does so on both sides, although
/// its manual gives bytes for the position in memory.
size_t unitBetween(CUarray first, CUarray second) {
  if (first == nullptr && second == nullptr) return 1;
  const size_t bytes = elementBytesOf(first != nullptr ? first : second);
  require(first == nullptr || second == nullptr || elementBytesOf(second) == bytes);
  return bytes;
}

size_t bytesIn(size_t count, size_t unit) {
  require(count <= SIZE_MAX / unit);
  return count * unit;
}

Side sideOf(cudaArray_t array, const cudaPitchedPtr& memory, const cudaPos& place, size_t unit) {
  require((array != nullptr) != (memory.ptr != nullptr));
  return {.memory = memory.ptr,
          .pitch = memory.pitch,
          .height = memory.ysize,
          .array = array,
          .x = bytesIn(place.x, unit),
          .y = place.y,
          .z = place.z};
}

void copyBetweenDevices(void* target, int targetDevice, const void* source, int sourceDevice, size_t bytes,
                        Queue queue) {
  if (bytes == 0) return;
  const CUcontext to = primaryContextOf(targetDevice), from = primaryContextOf(sourceDevice);
  check(queue != nullptr ? DRIVER(cuMemcpyPeerAsync)(addressOf(target), to, addressOf(source), from, bytes, *queue)
                         : DRIVER(cuMemcpyPeer)(addressOf(target), to, addressOf(source), from, bytes));
}

void copyBetweenDevices(const cudaMemcpy3DPeerParms& given, Queue queue) {
  const CUDA_MEMCPY3D plain = driverFormOf(cudaMemcpy3DParms{.srcArray = given.srcArray,
                                                             .srcPos = given.srcPos,
                                                             .srcPtr = given.srcPtr,
                                                             .dstArray = given.dstArray,
                                                             .dstPos = given.dstPos,
                                                             .dstPtr = given.dstPtr,
                                                             .extent = given.extent,
                                                             .kind = cudaMemcpyDeviceToDevice});
  // It has the contexts in the other's reserved fields.
  auto copy = std::bit_cast<CUDA_MEMCPY3D_PEER>(plain);
  copy.srcContext = primaryContextOf(given.srcDevice);
  copy.dstContext = primaryContextOf(given.dstDevice);
  if (copy.WidthInBytes == 0 || copy.Height == 0 || copy.Depth == 0) return;
  check(queue != nullptr ? DRIVER(cuMemcpy3DPeerAsync)(&copy, *queue) : DRIVER(cuMemcpy3DPeer)(&copy));
}

}  // namespace

LinearCopy copyToSymbol(const void* symbol, const void* source, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  if (bytes == 0) return {};
  void* target = rangeOf(symbol, bytes, offset);
  require(!endsOnHost(kind), cudaErrorInvalidMemcpyDirection);
  return {target, source, bytes, kind};
}

LinearCopy copyFromSymbol(void* target, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  if (bytes == 0) return {};
  const void* source = rangeOf(symbol, bytes, offset);
  require(!startsOnHost(kind), cudaErrorInvalidMemcpyDirection);
  return {target, source, bytes, kind};
}

CUDA_MEMCPY3D driverFormOf(const LinearCopy& copy) {
  return copyBetween({.memory = copy.target}, {.memory = copy.source}, {copy.bytes, 1, 1}, copy.kind);
}

CUDA_MEMCPY3D driverFormOf(const cudaMemcpy3DParms& copy) {
  const size_t unit = unitBetween(driverFormOf(copy.srcArray), driverFormOf(copy.dstArray));
  const cudaExtent bytes{bytesIn(copy.extent.width, unit), copy.extent.height, copy.extent.depth};
  const Side target = sideOf(copy.dstArray, copy.dstPtr, copy.dstPos, unit);
  const Side source = sideOf(copy.srcArray, copy.srcPtr, copy.srcPos, unit);
  for (const Side& side : {target, source}) {
    if (side.array != nullptr || (bytes.height <= 1 && bytes.depth <= 1)) continue;
    require(side.pitch >= bytes.width && (bytes.depth <= 1 || side.height >= bytes.height), cudaErrorInvalidPitchValue);
  }
  return copyBetween(target, source, bytes, copy.kind);
}

cudaMemcpy3DParms runtimeFormOf(const CUDA_MEMCPY3D& copy) {
  const bool fromArray = copy.srcMemoryType == CU_MEMORYTYPE_ARRAY, toArray = copy.dstMemoryType == CU_MEMORYTYPE_ARRAY;
  const bool fromHost = copy.srcMemoryType == CU_MEMORYTYPE_HOST, toHost = copy.dstMemoryType == CU_MEMORYTYPE_HOST;
  const size_t unit = unitBetween(fromArray ? copy.srcArray : nullptr, toArray ? copy.dstArray : nullptr);
  cudaMemcpy3DParms result{.srcPos = {copy.srcXInBytes / unit, copy.srcY, copy.srcZ},
                           .dstPos = {copy.dstXInBytes / unit, copy.dstY, copy.dstZ},
                           .extent = {copy.WidthInBytes / unit, copy.Height, copy.Depth}};
  if (fromArray) {
    result.srcArray = reinterpret_cast<cudaArray_t>(copy.srcArray);
  } else {
    void* memory = fromHost ? const_cast<void*>(copy.srcHost) : pointerTo(copy.srcDevice);
    result.srcPtr = {.ptr = memory, .pitch = copy.srcPitch, .ysize = copy.srcHeight};
  }
  if (toArray) {
    result.dstArray = reinterpret_cast<cudaArray_t>(copy.dstArray);
  } else {
    void* memory = toHost ? copy.dstHost : pointerTo(copy.dstDevice);
    result.dstPtr = {.ptr = memory, .pitch = copy.dstPitch, .ysize = copy.dstHeight};
  }
  result.kind = fromHost ? (toHost ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice)
                         : (toHost ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice);
  if (copy.srcMemoryType == CU_MEMORYTYPE_UNIFIED || copy.dstMemoryType == CU_MEMORYTYPE_UNIFIED)
    result.kind = cudaMemcpyDefault;
  return result;
}

void cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
  perform(LinearCopy{target, source, bytes, kind}, nullptr);
}

void cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  perform(LinearCopy{target, source, bytes, kind}, &stream);
}

void cudaMemcpyToSymbol(const void* symbol, const void* source, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  perform(copyToSymbol(symbol, source, bytes, offset, kind), nullptr);
}

void cudaMemcpyToSymbolAsync(const void* symbol, const void* source, size_t bytes, size_t offset, cudaMemcpyKind kind,
                             cudaStream_t stream) {
  perform(copyToSymbol(symbol, source, bytes, offset, kind), &stream);
}

void cudaMemcpyFromSymbol(void* target, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  perform(copyFromSymbol(target, symbol, bytes, offset, kind), nullptr);
}

void cudaMemcpyFromSymbolAsync(void* target, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind,
                               cudaStream_t stream) {
  perform(copyFromSymbol(target, symbol, bytes, offset, kind), &stream);
}

void cudaMemcpyPeer(void* target, int targetDevice, const void* source, int sourceDevice, size_t bytes) {
  copyBetweenDevices(target, targetDevice, source, sourceDevice, bytes, nullptr);
}

void cudaMemcpyPeerAsync(void* target, int targetDevice, const void* source, int sourceDevice, size_t bytes,
                         cudaStream_t stream) {
  copyBetweenDevices(target, targetDevice, source, sourceDevice, bytes, &stream);
}

void cudaMemcpy2D(void* target, size_t targetPitch, const void* source, size_t sourcePitch, size_t width, size_t height,
                  cudaMemcpyKind kind) {
  copyRows({target, targetPitch}, {source, sourcePitch}, width, height, kind, nullptr);
}

void cudaMemcpy2DAsync(void* target, size_t targetPitch, const void* source, size_t sourcePitch, size_t width,
                       size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  copyRows({target, targetPitch}, {source, sourcePitch}, width, height, kind, &stream);
}

void cudaMemcpy2DToArray(cudaArray_t array, size_t x, size_t y, const void* source, size_t pitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
  copyRows(placeIn(array, x, y), {source, pitch}, width, height, kind, nullptr);
}

void cudaMemcpy2DToArrayAsync(cudaArray_t array, size_t x, size_t y, const void* source, size_t pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  copyRows(placeIn(array, x, y), {source, pitch}, width, height, kind, &stream);
}

void cudaMemcpy2DFromArray(void* target, size_t pitch, cudaArray_const_t array, size_t x, size_t y, size_t width,
                           size_t height, cudaMemcpyKind kind) {
  copyRows({target, pitch}, placeIn(array, x, y), width, height, kind, nullptr);
}

void cudaMemcpy2DFromArrayAsync(void* target, size_t pitch, cudaArray_const_t array, size_t x, size_t y, size_t width,
                                size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  copyRows({target, pitch}, placeIn(array, x, y), width, height, kind, &stream);
}

void cudaMemcpy2DArrayToArray(cudaArray_t target, size_t targetX, size_t targetY, cudaArray_const_t source,
                              size_t sourceX, size_t sourceY, size_t width, size_t height, cudaMemcpyKind kind) {
  copyRows(placeIn(target, targetX, targetY), placeIn(source, sourceX, sourceY), width, height, kind, nullptr);
}

void cudaMemcpyToArray(cudaArray_t array, size_t x, size_t y, const void* source, size_t bytes, cudaMemcpyKind kind) {
  copyRun(Way::ToArray, placeIn(array, x, y), source, bytes, kind, nullptr);
}

void cudaMemcpyToArrayAsync(cudaArray_t array, size_t x, size_t y, const void* source, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  copyRun(Way::ToArray, placeIn(array, x, y), source, bytes, kind, &stream);
}

void cudaMemcpyFromArray(void* target, cudaArray_const_t array, size_t x, size_t y, size_t bytes, cudaMemcpyKind kind) {
  copyRun(Way::FromArray, placeIn(array, x, y), target, bytes, kind, nullptr);
}

void cudaMemcpyFromArrayAsync(void* target, cudaArray_const_t array, size_t x, size_t y, size_t bytes,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  copyRun(Way::FromArray, placeIn(array, x, y), target, bytes, kind, &stream);
}

// The rows of the two may differ in length, so the bytes pass through memory.
void cudaMemcpyArrayToArray(cudaArray_t target, size_t targetX, size_t targetY, cudaArray_const_t source,
                            size_t sourceX, size_t sourceY, size_t bytes, cudaMemcpyKind kind) {
  if (bytes == 0) return;
  require(kind == cudaMemcpyDeviceToDevice || kind == cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  const auto between = std::make_unique_for_overwrite<char[]>(bytes);
  copyRun(Way::FromArray, placeIn(source, sourceX, sourceY), between.get(), bytes, cudaMemcpyDeviceToHost, nullptr);
  copyRun(Way::ToArray, placeIn(target, targetX, targetY), between.get(), bytes, cudaMemcpyHostToDevice, nullptr);
}

void cudaMemcpy3D(const cudaMemcpy3DParms* copy) { perform(driverFormOf(at(copy)), nullptr); }

void cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) { perform(driverFormOf(at(copy)), &stream); }

void cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* copy) { copyBetweenDevices(at(copy), nullptr); }

void cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* copy, cudaStream_t stream) {
  copyBetweenDevices(at(copy), &stream);
}

}  // namespace rewarp::cudart
