#include "driver/runtime/advice.h"

#include <algorithm>
#include <map>

#include "api/cuda/library.h"
#include "driver/runtime/capture.h"
#include "driver/runtime/memory.h"
#include "driver/runtime/migration.h"
#include "support/lifetime.h"
#include "support/pages.h"

// Hints about managed memory. Both sides can always reach it, so they bear only on speed.
namespace rewarp::api {
namespace {

using runtime::Advice;

Advice::Location checked(const CUmemLocation& location) {
  const Device& device = deviceOf(location, Status::InvalidDevice);
  if (isDevice(location)) return {CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal()};
  if (location.type == CU_MEM_LOCATION_TYPE_HOST) return {location.type, CU_DEVICE_CPU};
  if (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT) return {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  return {location.type, location.id};
}

CUmemLocation locationOf(CUdevice device) {
  return {device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, {device}};
}

CUdevice deviceNumberOf(const Advice::Location& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_NONE) return CU_DEVICE_INVALID;
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

void requireManaged(Address address, size_t bytes) { runtime::commonAdvice(address, bytes); }

void cuMemAdvise_v2(CUdeviceptr address, size_t bytes, CUmem_advise kind, CUmemLocation location) {
  require(location.type != CU_MEM_LOCATION_TYPE_NONE, "a location, even for advice that does not use it");
  runtime::refuseUnsafeCall("giving advice about memory");
  runtime::changeAdvice(address, bytes, [&](Advice& advice) {
    switch (kind) {
      case CU_MEM_ADVISE_SET_READ_MOSTLY: advice.readMostly = true; break;
      case CU_MEM_ADVISE_UNSET_READ_MOSTLY: advice.readMostly = false; break;
      case CU_MEM_ADVISE_SET_PREFERRED_LOCATION: advice.preferred = checked(location); break;
      case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION: advice.preferred = {}; break;
      case CU_MEM_ADVISE_SET_ACCESSED_BY: advice.accessedBy.insert(checked(location)); break;
      case CU_MEM_ADVISE_UNSET_ACCESSED_BY: advice.accessedBy.erase(checked(location)); break;
      default: reject("known advice");
    }
  });
  const bool namesPlace = kind == CU_MEM_ADVISE_SET_PREFERRED_LOCATION || kind >= CU_MEM_ADVISE_SET_ACCESSED_BY;
  const bool aboutDevice = namesPlace && isDevice(location);
  Device& told = aboutDevice ? deviceOf(location) : *runtime::allocationCovering(address, bytes)->device;
  told.backend().advise(address, bytes, static_cast<device::Advice>(kind), namesPlace && !aboutDevice);
}

void cuMemAdvise(CUdeviceptr address, size_t bytes, CUmem_advise kind, CUdevice device) {
  api::cuMemAdvise_v2(address, bytes, kind, locationOf(device));
}

void cuMemPrefetchAsync_v2(CUdeviceptr address, size_t bytes, CUmemLocation location, unsigned flags, Stream& stream) {
  runtime::refuseWhileCapturing(stream, "prefetching");
  requireFlags(flags, 0);
  runtime::changeAdvice(address, bytes, [to = checked(location)](Advice& advice) { advice.lastPrefetch = to; });
  runtime::prefetch(stream, address, bytes, isDevice(location) ? &deviceOf(location) : nullptr);
}

void cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUdevice device, Stream& stream) {
  cuMemPrefetchAsync_v2(address, bytes, locationOf(device), 0, stream);
}

// Discarded memory may hold anything, so it may keep what it held.
void cuMemDiscardBatchAsync(CUdeviceptr& addresses, size_t& sizes, size_t count, unsigned long long flags,
                            Stream& stream) {
  requireFlags(flags, 0);
  require(count != 0 && stream.kind() != Stream::Kind::Legacy, "some ranges, and a stream other than the legacy one");
  runtime::refuseWhileCapturing(stream, "a batch of hints about memory");
  for (size_t i = 0; i < count; ++i) requireManaged((&addresses)[i], (&sizes)[i]);
}

void cuMemPrefetchBatchAsync(CUdeviceptr& addresses, size_t& sizes, size_t count, CUmemLocation& locations,
                             size_t& starts, size_t locationCount, unsigned long long flags, Stream& stream) {
  cuMemDiscardBatchAsync(addresses, sizes, count, flags, stream);
  const Runs runs(&starts, locationCount, count);
  for (const CUmemLocation& location : std::span(&locations, locationCount)) deviceOf(location);
  for (size_t i = 0; i < count; ++i) {
    cuMemPrefetchAsync_v2((&addresses)[i], (&sizes)[i], (&locations)[runs.holding(i)], 0, stream);
  }
}

constexpr auto cuMemDiscardAndPrefetchBatchAsync = cuMemPrefetchBatchAsync;

void cuStreamAttachMemAsync(Stream& stream, CUdeviceptr address, size_t bytes, unsigned flags) {
  runtime::refuseWhileCapturing(stream, "attaching memory");
  require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST ||
              (flags == CU_MEM_ATTACH_SINGLE && stream.kind() != Stream::Kind::Legacy),
          "a kind of attachment that suits the stream");
  const auto allocation = runtime::allocationCovering(address, bytes);
  require(allocation->kind == runtime::MemoryKind::Managed && allocation->address == address &&
              (bytes == 0 || bytes == allocation->bytes),
          "a whole managed allocation");
}

int numberFor(CUmem_range_attribute attribute, const Advice& advice) {
  const auto idOf = [](const Advice::Location& location) {
    return location.type != 0 ? location.id : CU_DEVICE_INVALID;
  };
  switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY: return advice.readMostly;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION: return deviceNumberOf(advice.preferred);
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE: return advice.preferred.type;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID: return idOf(advice.preferred);
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION: return deviceNumberOf(advice.lastPrefetch);
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE: return advice.lastPrefetch.type;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID: return idOf(advice.lastPrefetch);
    default: reject("a known attribute");
  }
}

void cuMemRangeGetAttribute(void* out, size_t capacity, CUmem_range_attribute attribute, CUdeviceptr address,
                            size_t bytes) {
  require(out != nullptr && capacity != 0 && capacity % sizeof(int) == 0, "room for whole integers");
  const Advice advice = runtime::commonAdvice(address, bytes);
  const std::span numbers(static_cast<int*>(out), capacity / sizeof(int));
  if (attribute != CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY) {
    require(numbers.size() == 1, "room for one integer");
    numbers[0] = numberFor(attribute, advice);
    return;
  }
  auto next = advice.accessedBy.begin();
  for (int& number : numbers) number = next != advice.accessedBy.end() ? deviceNumberOf(*next++) : CU_DEVICE_INVALID;
}

void cuMemRangeGetAttributes(void*& outs, size_t& capacities, CUmem_range_attribute& attributes, size_t count,
                             CUdeviceptr address, size_t bytes) {
  for (size_t i = 0; i < count; ++i) {
    api::cuMemRangeGetAttribute((&outs)[i], (&capacities)[i], (&attributes)[i], address, bytes);
  }
}

/// We keep no account of where pages are, so each counts as being where it was last sent, or else where it began.
CUmemLocation residenceOf(Address address) {
  if (!runtime::findAllocation(address)) return {CU_MEM_LOCATION_TYPE_HOST};
  const Advice::Location last = runtime::commonAdvice(address, 1).lastPrefetch;
  if (last.type == CU_MEM_LOCATION_TYPE_NONE) return {CU_MEM_LOCATION_TYPE_HOST};
  return {static_cast<CUmemLocationType>(last.type), {last.type == CU_MEM_LOCATION_TYPE_HOST ? 0 : last.id}};
}

void cuMemGetLocationInfo(CUdeviceptr address, size_t bytes, size_t summary, size_t sampling, CUmemLocation& first) {
  constexpr size_t kDefaultSampling = 2 << 20;
  require(summary != 0 && summary <= bytes && sampling <= summary, "sampling within a summary, within the size");
  if (runtime::findAllocation(address, bytes)) {
    requireManaged(address, bytes);
  } else {
    require(isMapped(runtime::pointerTo(address), bytes), "managed or pageable memory");
  }
  const size_t step = std::max(sampling != 0 ? sampling : kDefaultSampling, kPageBytes);
  CUmemLocation* out = &first;
  for (size_t start = 0; start < bytes; start += summary) {
    std::map<std::pair<CUmemLocationType, int>, size_t> votes;
    for (size_t offset = start; offset < std::min(start + summary, bytes); offset += step) {
      const CUmemLocation location = residenceOf(address + offset);
      ++votes[{location.type, location.id}];
    }
    const auto [type, id] = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
    *out++ = {type, {id}};
  }
}

}  // namespace
}  // namespace rewarp::api

#include "advice.exports"
