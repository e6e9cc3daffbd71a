#include <algorithm>
#include <bit>

#include "api/cuda/work.h"
#include "driver/runtime/capture.h"
#include "driver/runtime/memory.h"

// Copies and fills. Each synchronous form is its asynchronous one on the implicit stream, with other rules for waiting.
namespace rewarp::api {
namespace {

using runtime::addressOf;
using runtime::Completion;
using runtime::CopyOperation;
using runtime::Pitched;
using runtime::Region;

constexpr Completion kSynchronous = Completion::Synchronous, kAsynchronous = Completion::Asynchronous;

Region host(const void* pointer) { return {Region::Kind::Host, addressOf(pointer)}; }
Region device(Address address) { return {Region::Kind::Device, address}; }
Region unified(Address address) { return {Region::Kind::Unified, address}; }

void copyNow(const CopyOperation& copy) { submitCopy(*implicitStream(), copy, kSynchronous); }

void cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) { copyNow({unified(to), unified(from), {bytes}}); }

void cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) { copyNow({device(to), host(from), {bytes}}); }

void cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) { copyNow({host(to), device(from), {bytes}}); }

void cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) { copyNow({device(to), device(from), {bytes}}); }

void cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, Stream& stream) {
  submitCopy(stream, {unified(to), unified(from), {bytes}}, kAsynchronous);
}

void cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, Stream& stream) {
  submitCopy(stream, {device(to), host(from), {bytes}}, kAsynchronous);
}

void cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, Stream& stream) {
  submitCopy(stream, {host(to), device(from), {bytes}}, kAsynchronous);
}

void cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, Stream& stream) {
  submitCopy(stream, {device(to), device(from), {bytes}}, kAsynchronous);
}

/// A synchronous peer copy is ordered with the default streams of both contexts, as well as the current one's.
void copyBetween(const CopyOperation& copy, Context& destination, Context& source) {
  const auto stream = implicitStream();
  std::vector<std::shared_ptr<Stream>> others;
  for (Context* context : {&destination, &source}) {
    if (context != &stream->context()) others.push_back(context->legacyStream());
  }
  for (const auto& other : others) stream->waitFor(other->mark());
  submitCopy(*stream, copy, kSynchronous);
  for (const auto& other : others) other->waitFor(stream->mark());
}

void cuMemcpyPeer(CUdeviceptr to, Context& destination, CUdeviceptr from, Context& source, size_t bytes) {
  copyBetween({device(to), device(from), {bytes}}, destination, source);
}

void cuMemcpyPeerAsync(CUdeviceptr to, Context&, CUdeviceptr from, Context&, size_t bytes, Stream& stream) {
  cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

void cuMemcpyHtoA_v2(Pitched& to, size_t offset, const void* from, size_t bytes) {
  copyNow({to.regionAt(offset, 0, 0), host(from), {bytes}});
}

void cuMemcpyAtoH_v2(void* to, Pitched& from, size_t offset, size_t bytes) {
  copyNow({host(to), from.regionAt(offset, 0, 0), {bytes}});
}

void cuMemcpyDtoA_v2(Pitched& to, size_t offset, CUdeviceptr from, size_t bytes) {
  copyNow({to.regionAt(offset, 0, 0), device(from), {bytes}});
}

void cuMemcpyAtoD_v2(CUdeviceptr to, Pitched& from, size_t offset, size_t bytes) {
  copyNow({device(to), from.regionAt(offset, 0, 0), {bytes}});
}

void cuMemcpyAtoA_v2(Pitched& to, size_t toOffset, Pitched& from, size_t fromOffset, size_t bytes) {
  copyNow({to.regionAt(toOffset, 0, 0), from.regionAt(fromOffset, 0, 0), {bytes}});
}

void cuMemcpyHtoAAsync_v2(Pitched& to, size_t offset, const void* from, size_t bytes, Stream& stream) {
  submitCopy(stream, {to.regionAt(offset, 0, 0), host(from), {bytes}}, kAsynchronous);
}

void cuMemcpyAtoHAsync_v2(void* to, Pitched& from, size_t offset, size_t bytes, Stream& stream) {
  submitCopy(stream, {host(to), from.regionAt(offset, 0, 0), {bytes}}, kAsynchronous);
}

/// Completes `layout` from whichever of the three the type selects.
Region locate(Region layout, CUmemorytype type, const void* pointer, Address address, CUarray array) {
  require(type >= CU_MEMORYTYPE_HOST && type <= CU_MEMORYTYPE_UNIFIED, "a known type of memory");
  if (type == CU_MEMORYTYPE_ARRAY) return resolve<Pitched>(array)->regionAt(layout.x, layout.y, layout.z);
  layout.kind = static_cast<Region::Kind>(type);
  layout.base = type == CU_MEMORYTYPE_HOST ? addressOf(pointer) : address;
  return layout;
}

/// CUDA's three descriptions share their field names.
template <class Description>
CopyOperation copyFrom(const Description& d) {
  CopyOperation copy{{.pitch = d.dstPitch, .x = d.dstXInBytes, .y = d.dstY},
                     {.pitch = d.srcPitch, .x = d.srcXInBytes, .y = d.srcY},
                     {d.WidthInBytes, d.Height}};
  if constexpr (requires { d.Depth; }) {
    require(d.srcLOD == 0 && d.dstLOD == 0, "level of detail 0");
    std::tie(copy.destination.z, copy.destination.height) = std::tie(d.dstZ, d.dstHeight);
    std::tie(copy.source.z, copy.source.height) = std::tie(d.srcZ, d.srcHeight);
    copy.extent.depth = d.Depth;
  }
  copy.destination = locate(copy.destination, d.dstMemoryType, d.dstHost, d.dstDevice, d.dstArray);
  copy.source = locate(copy.source, d.srcMemoryType, d.srcHost, d.srcDevice, d.srcArray);
  return copy;
}

template <class Description>
void copyDescribed(const Description& description) {
  copyNow(copyFrom(description));
}

template <class Description>
void copyDescribedAsync(const Description& description, Stream& stream) {
  submitCopy(stream, copyFrom(description), kAsynchronous);
}

constexpr auto cuMemcpy2D_v2 = copyDescribed<CUDA_MEMCPY2D>;
constexpr auto cuMemcpy2DUnaligned_v2 = copyDescribed<CUDA_MEMCPY2D>;
constexpr auto cuMemcpy3D_v2 = copyDescribed<CUDA_MEMCPY3D>;
constexpr auto cuMemcpy2DAsync_v2 = copyDescribedAsync<CUDA_MEMCPY2D>;
constexpr auto cuMemcpy3DAsync_v2 = copyDescribedAsync<CUDA_MEMCPY3D>;
constexpr auto cuMemcpy3DPeerAsync = copyDescribedAsync<CUDA_MEMCPY3D_PEER>;

void cuMemcpy3DPeer(const CUDA_MEMCPY3D_PEER& description) {
  copyBetween(copyFrom(description), *resolve<Context>(description.dstContext),
              *resolve<Context>(description.srcContext));
}

Completion completionOf(CUmemcpySrcAccessOrder order) {
  require(order >= CU_MEMCPY_SRC_ACCESS_ORDER_STREAM && order <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY,
          "a known access order");
  return order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL ? Completion::SourceRead : Completion::Batched;
}

/// Where a copy is at fault, its index is left in `failed`.
runtime::BatchOperation batchOf(const CUDA_MEMCPY_BATCH_NODE_PARAMS& d, size_t* failed) {
  storeIfWanted(failed, SIZE_MAX);
  require(d.dsts != nullptr && d.srcs != nullptr && d.sizes != nullptr, "arrays, not null");
  const Runs runs(d.attrsIdxs, d.numAttrs, d.count);
  runtime::BatchOperation batch;
  for (const CUmemcpyAttributes& attributes : arrayOf(d.attrs, d.numAttrs)) {
    completionOf(attributes.srcAccessOrder);
    requireFlags(attributes.flags, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
    for (const CUmemLocation& hint : {attributes.srcLocHint, attributes.dstLocHint}) {
      if (hint.type != CU_MEM_LOCATION_TYPE_NONE) deviceOf(hint);
    }
    batch.attributes.push_back({d.attrsIdxs[batch.attributes.size()], std::bit_cast<std::array<int, 6>>(attributes)});
  }
  for (size_t i = 0; i < d.count; ++i) {
    storeIfWanted(failed, i);
    validate(batch.copies.emplace_back(CopyOperation{unified(d.dsts[i]), unified(d.srcs[i]), {d.sizes[i]}}));
  }
  storeIfWanted(failed, SIZE_MAX);
  return batch;
}

struct BatchedCopy {
  CopyOperation copy;
  Completion completion;
};

void refuseEarlyReads(Completion completion) {
  if (completion == Completion::SourceRead) {
    fail(Status::CaptureUnsupported, "a graph cannot hold a copy that reads its source during the call");
  }
}

void submitBatch(Stream& stream, const std::vector<BatchedCopy>& batch) {
  require(!batch.empty() && stream.kind() != Stream::Kind::Legacy,
          "some copies, and a stream other than the legacy one");
  if (stream.capturing()) std::ranges::for_each(batch, refuseEarlyReads, &BatchedCopy::completion);
  for (const auto& [copy, completion] : batch) submitCopy(stream, copy, completion);
}

void cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, CUmemcpyAttributes* attributes,
                        size_t* starts, size_t attributeCount, size_t* failed, Stream& stream) {
  const CUDA_MEMCPY_BATCH_NODE_PARAMS description{.count = count,
                                                  .dsts = to,
                                                  .srcs = from,
                                                  .sizes = sizes,
                                                  .attrs = attributes,
                                                  .attrsIdxs = starts,
                                                  .numAttrs = attributeCount};
  if (stream.capturing()) return runtime::capture(stream, batchNodeOf(description));
  const runtime::BatchOperation checked = batchOf(description, failed);
  const Runs runs(starts, attributeCount, count);
  std::vector<BatchedCopy> batch;
  for (size_t i = 0; i < count; ++i) {
    batch.push_back({checked.copies[i], completionOf(attributes[runs.holding(i)].srcAccessOrder)});
  }
  submitBatch(stream, batch);
}

void cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                           CUmemcpyAttributes* attributes, size_t* starts, size_t attributeCount, Stream& stream) {
  cuMemcpyBatchAsync(to, from, sizes, count, attributes, starts, attributeCount, nullptr, stream);
}

void cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUmemcpyAttributes* attributes,
                                 Stream& stream) {
  size_t first = 0;
  cuMemcpyBatchAsync_v2(&to, &from, &bytes, 1, attributes, &first, 1, stream);
}

/// A batch measures in elements: those of its arrays, or else bytes.
CopyOperation copyInBatch(const CUDA_MEMCPY3D_BATCH_OP& description) {
  const CUextent3D& extent = description.extent;
  size_t element = 0;
  for (const CUmemcpy3DOperand& end : {description.dst, description.src}) {
    if (end.type == CU_MEMCPY_OPERAND_TYPE_POINTER) continue;
    require(end.type == CU_MEMCPY_OPERAND_TYPE_ARRAY, "a pointer or an array");
    const size_t own = resolve<Pitched>(end.op.array.array)->elementBytes;
    require(element == 0 || element == own, "arrays with elements of one size");
    element = own;
  }
  element = std::max<size_t>(element, 1);
  const auto regionOf = [&](const CUmemcpy3DOperand& end) -> Region {
    if (end.type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
      const auto& [array, offset] = end.op.array;
      return resolve<Pitched>(array)->regionAt(offset.x * element, offset.y, offset.z);
    }
    const auto& [address, row, height, hint] = end.op.ptr;
    return {Region::Kind::Unified, address, row * element, height};
  };
  return {regionOf(description.dst), regionOf(description.src), {extent.width * element, extent.height, extent.depth}};
}

void cuMemcpy3DBatchAsync(size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, size_t* failed, unsigned long long flags,
                          Stream& stream) {
  storeIfWanted(failed, SIZE_MAX);
  requireFlags(flags, 0);
  std::vector<BatchedCopy> batch;
  for (const CUDA_MEMCPY3D_BATCH_OP& description : arrayOf(copies, count)) {
    storeIfWanted(failed, batch.size());
    requireFlags(description.flags, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
    validate(batch.emplace_back(BatchedCopy{copyInBatch(description), completionOf(description.srcAccessOrder)}).copy);
  }
  storeIfWanted(failed, SIZE_MAX);
  submitBatch(stream, batch);
}

void cuMemcpy3DBatchAsync_v2(size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, unsigned long long flags, Stream& stream) {
  cuMemcpy3DBatchAsync(count, copies, nullptr, flags, stream);
}

void cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP* copy, unsigned long long flags, Stream& stream) {
  cuMemcpy3DBatchAsync_v2(1, copy, flags, stream);
}

template <class Element, Completion completion = kAsynchronous>
void fill2DAsync(CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height, Stream& stream) {
  submitFill(stream, {{to, value, sizeof value, width, height, pitch}}, completion);
}

template <class Element>
void fill2D(CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height) {
  fill2DAsync<Element, kSynchronous>(to, pitch, value, width, height, *implicitStream());
}

template <class Element>
void fillAsync(CUdeviceptr to, Element value, size_t count, Stream& stream) {
  fill2DAsync(to, count * sizeof value, value, count, 1, stream);
}

template <class Element>
void fill(CUdeviceptr to, Element value, size_t count) {
  fill2D(to, count * sizeof value, value, count, 1);
}

constexpr auto cuMemsetD8_v2 = fill<uint8_t>;
constexpr auto cuMemsetD16_v2 = fill<uint16_t>;
constexpr auto cuMemsetD32_v2 = fill<uint32_t>;
constexpr auto cuMemsetD8Async = fillAsync<uint8_t>;
constexpr auto cuMemsetD16Async = fillAsync<uint16_t>;
constexpr auto cuMemsetD32Async = fillAsync<uint32_t>;
constexpr auto cuMemsetD2D8_v2 = fill2D<uint8_t>;
constexpr auto cuMemsetD2D16_v2 = fill2D<uint16_t>;
constexpr auto cuMemsetD2D32_v2 = fill2D<uint32_t>;
constexpr auto cuMemsetD2D8Async = fill2DAsync<uint8_t>;
constexpr auto cuMemsetD2D16Async = fill2DAsync<uint16_t>;
constexpr auto cuMemsetD2D32Async = fill2DAsync<uint32_t>;

}  // namespace

CopyOperation copyOf(const CUDA_MEMCPY3D& description) { return copyFrom(description); }

runtime::BatchOperation batchNodeOf(const CUDA_MEMCPY_BATCH_NODE_PARAMS& description) {
  runtime::BatchOperation batch = batchOf(description, nullptr);
  for (const CUmemcpyAttributes& attributes : std::span(description.attrs, description.numAttrs)) {
    refuseEarlyReads(completionOf(attributes.srcAccessOrder));
  }
  return batch;
}

CUDA_MEMCPY3D describe(const CopyOperation& copy) {
  const auto& [to, from, extent] = copy;
  const auto pointer = [](const Region& end) {
    return runtime::pointerTo(end.kind == Region::Kind::Host ? end.base : 0);
  };
  const auto address = [](const Region& end) {
    return end.kind != Region::Kind::Host && end.array == 0 ? end.base : 0;
  };
  return {.srcXInBytes = from.x,
          .srcY = from.y,
          .srcZ = from.z,
          .srcMemoryType = static_cast<CUmemorytype>(from.kind),
          .srcHost = pointer(from),
          .srcDevice = address(from),
          .srcArray = Opaque{from.array},
          .srcPitch = from.pitch,
          .srcHeight = from.height,
          .dstXInBytes = to.x,
          .dstY = to.y,
          .dstZ = to.z,
          .dstMemoryType = static_cast<CUmemorytype>(to.kind),
          .dstHost = pointer(to),
          .dstDevice = address(to),
          .dstArray = Opaque{to.array},
          .dstPitch = to.pitch,
          .dstHeight = to.height,
          .WidthInBytes = extent.width,
          .Height = extent.height,
          .Depth = extent.depth};
}

}  // namespace rewarp::api

#include "copy.exports"
