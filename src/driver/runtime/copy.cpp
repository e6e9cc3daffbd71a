#include "driver/runtime/copy.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "driver/device/sanitizer/sanitizer.h"
#include "driver/runtime/capture.h"
#include "driver/runtime/limits.h"
#include "driver/runtime/mapping.h"
#include "driver/runtime/memory.h"
#include "driver/runtime/replay.h"
#include "driver/runtime/stream.h"
#include "driver/runtime/timing.h"

namespace rewarp::runtime {
namespace {

/// Below this, waking a worker costs more than copying on the calling thread.
constexpr size_t kInlineBytes = 256 << 10;
/// Pageable memory is staged so that its call need not wait, within these limits for one copy and for all.
constexpr size_t kMaxStagedBytes = 4 << 20, kMaxTotalStagedBytes = 64 << 20;
constexpr size_t kMinStagingBytes = 4096;
/// A longer copy takes far more time than it takes to start it.
constexpr size_t kMaxFixedBytes = 4 << 20;

std::atomic<size_t> totalStagedBytes = 0;

size_t bytesOf(const Extent& extent) { return extent.width * extent.height * extent.depth; }

/// A private, densely packed copy of host memory. It is pinned, because a GPU's runtime waits for the stream before it
/// reads any other kind. Releasing pinned memory waits as well, so buffers are kept for reuse.
class Staging {
 public:
  Staging(Device& device, const Extent& extent)
      : extent_(extent), key_(&device, std::bit_ceil(std::max(bytesOf(extent), kMinStagingBytes))) {
    std::unique_lock lock(mutex);
    auto spare = spares.extract(key_);
    spareBytes -= spare ? key_.second : 0;
    lock.unlock();
    storage_ = spare ? std::move(spare.mapped()) : std::make_unique<Storage>(device, key_.second, MemoryKind::Pinned);
    totalStagedBytes += key_.second;
  }

  ~Staging() {
    totalStagedBytes -= key_.second;
    const std::lock_guard lock(mutex);
    if (spareBytes + key_.second > kMaxTotalStagedBytes) return;
    spareBytes += key_.second;
    spares.emplace(key_, std::move(storage_));
  }

  Region region() const { return {Region::Kind::Host, storage_->address(), extent_.width, extent_.height}; }

 private:
  using Key = std::pair<const Device*, size_t>;

  static inline std::mutex mutex;
  static inline auto& spares = *new std::multimap<Key, std::unique_ptr<Storage>>;
  static inline size_t spareBytes = 0;

  Extent extent_;
  Key key_;
  std::unique_ptr<Storage> storage_;
};

/// Null for pageable memory.
struct Ends {
  std::shared_ptr<Allocation> destination, source;
};

/// The distance from the first byte of the rows to just past the last.
size_t spanOf(size_t width, size_t height, size_t pitch, size_t depth = 1, size_t sliceHeight = 0) {
  size_t span = 0;
  if (__builtin_mul_overflow(depth - 1, sliceHeight, &span) || __builtin_add_overflow(span, height - 1, &span) ||
      __builtin_mul_overflow(span, pitch, &span) || __builtin_add_overflow(span, width, &span)) {
    fail(Status::InvalidValue, "the extent is larger than the address space");
  }
  return span;
}

bool fits(size_t start, size_t length, size_t limit) { return start <= limit && length <= limit - start; }

/// A pitch or height that was left out is the least that holds the copy at its position.
CopyOperation withDefaultLayout(CopyOperation copy) {
  for (Region* end : {&copy.destination, &copy.source}) {
    if (end->pitch == 0) end->pitch = end->x + copy.extent.width;
    if (end->height == 0) end->height = end->y + copy.extent.height;
  }
  return copy;
}

void checkLayout(const Region& region, const Extent& extent) {
  if (region.kind == Region::Kind::Array) {
    const Extent whole = lookUp<Pitched>(region.array)->extent;
    if (!fits(region.x, extent.width, whole.width) || !fits(region.y, extent.height, whole.height) ||
        !fits(region.z, extent.depth, whole.depth)) {
      fail(Status::InvalidValue, "the copy reaches outside the array");
    }
  }
  const bool rows = extent.height > 1 || extent.depth > 1;
  if ((rows && region.pitch > kMaxPitch) || !fits(region.x, extent.width, region.pitch) ||
      !fits(region.y, extent.height, region.height)) {
    fail(Status::InvalidValue, "the copy's extent does not fit the pitch {} and height {}", region.pitch,
         region.height);
  }
}

void checkAccess(const Allocation& allocation, Access needed) {
  if (allocation.origin == Origin::Mapping && accessAt(allocation.address, *allocation.device) < needed) {
    fail(Status::InvalidValue, "the device has not been given that access to the mapping at {:#x}", allocation.address);
  }
}

std::shared_ptr<Allocation> allocationForTransfer(Address address, size_t bytes) try {
  return allocationCovering(address, bytes);
} catch (const Error& error) {
  device::sanitizer::noteBadTransfer(address, error.what());
  throw;
}

std::shared_ptr<Allocation> checkEnd(const Region& region, const Extent& extent, Access needed) {
  checkLayout(region, extent);
  if (region.base == 0) fail(Status::InvalidValue, "the copy has a null pointer");
  const size_t span = spanOf(extent.width, extent.height, region.pitch, extent.depth, region.height);
  auto allocation = findAllocation(region.start());
  if (allocation) checkAccess(*allocation, needed);
  if (allocation && allocation->contains(region.start(), span)) return allocation;
  // The application may have registered only the beginning of its buffer.
  const bool hostMemory = !allocation || allocation->origin == Origin::Registered;
  if (hostMemory && (region.kind == Region::Kind::Host || region.kind == Region::Kind::Unified)) return nullptr;
  return allocationForTransfer(region.start(), span);
}

Ends checkEnds(const CopyOperation& copy) {
  return {checkEnd(copy.destination, copy.extent, Access::ReadWrite), checkEnd(copy.source, copy.extent, Access::Read)};
}

bool onDevice(const std::shared_ptr<Allocation>& end) { return end && end->kind == MemoryKind::Device; }

bool onHost(const std::shared_ptr<Allocation>& end) { return !end || end->kind == MemoryKind::Pinned; }

/// Whether the application may use both ends as soon as the call returns.
bool finishesInCall(const Ends& ends, Completion completion) {
  const auto& [to, from] = ends;
  if (completion == Completion::SourceRead) return true;
  if (completion == Completion::Batched) return !from && !onHost(to);
  if (!to || !from || (onHost(to) && onHost(from))) return true;
  const bool insisted = to->synchronousCopies || from->synchronousCopies;
  return completion == Completion::Synchronous && (insisted || !onDevice(to) || !onDevice(from));
}

/// Calls `visit` with as few two-dimensional copies as make up the whole.
template <class Visit>
void forEachPlane(const CopyOperation& copy, const Visit& visit) {
  const auto& [to, from, extent] = copy;
  const bool stacked = to.height == extent.height && from.height == extent.height;
  const size_t planes = stacked ? 1 : extent.depth, rows = stacked ? extent.height * extent.depth : extent.height;
  const bool dense = rows == 1 || (to.pitch == extent.width && from.pitch == extent.width);
  for (size_t z = 0; z < planes; ++z) {
    const Address destination = to.start() + z * to.height * to.pitch;
    const Address source = from.start() + z * from.height * from.pitch;
    const size_t bytes = extent.width * rows;
    visit(dense ? device::Copy{destination, source, bytes, 1, bytes, bytes}
                : device::Copy{destination, source, extent.width, rows, to.pitch, from.pitch});
  }
}

void copyAndWait(Device& device, const CopyOperation& copy) {
  const auto queue = device.backend().createQueue();
  forEachPlane(copy, [&](const device::Copy& plane) { queue->copy(plane); });
  queue->synchronize();
}

void enqueueCopy(Stream& stream, const CopyOperation& copy, const Ends& ends) {
  Device& own = stream.device();
  Device& to = onDevice(ends.destination) ? *ends.destination->device : own;
  Device& from = onDevice(ends.source) ? *ends.source->device : own;
  stream.enqueue([&](device::Queue& queue) {
    if (own.connect(to) && own.connect(from)) {
      return forEachPlane(copy, [&](const device::Copy& plane) { queue.copy(plane); });
    }
    // These devices cannot reach each other's memory, so the bytes go through the host.
    stream.wait();
    const Staging staging(from, copy.extent);
    copyAndWait(from, {staging.region(), copy.source, copy.extent});
    copyAndWait(to, {copy.destination, staging.region(), copy.extent});
  });
}

void runBetween(Stream& stream, const CopyOperation& copy, const Ends& ends) {
  const auto describe = [&] {
    return TimedWork{.kind = TimedWork::Kind::Copy,
                     .bytes = bytesOf(copy.extent),
                     .fromHost = onHost(ends.source),
                     .toHost = onHost(ends.destination)};
  };
  timeWork(stream, [&] { enqueueCopy(stream, copy, ends); }, describe);
}

bool tryInline(Stream& stream, const CopyOperation& copy, const Ends& ends) {
  const auto reachable = [](const std::shared_ptr<Allocation>& end) {
    // A mapping may be protected, and only a queue turns that fault into an error.
    return !end || (end->origin != Origin::Mapping && end->device->info().sharesHostMemory);
  };
  if (bytesOf(copy.extent) > kInlineBytes || !reachable(ends.destination) || !reachable(ends.source)) return false;
  if (device::sanitizer::isOn() || isTiming()) return false;  // Both see only a queue's work.
  bool idle = false;
  stream.enqueue([&](device::Queue&) {
    idle = stream.idle();
    stream.context().check();
    if (idle) forEachPlane(copy, copyOnHost);
  });
  return idle;
}

bool tryStaging(Stream& stream, const CopyOperation& copy, const Ends& ends) {
  const size_t bytes = bytesOf(copy.extent);
  if (bytes > kMaxStagedBytes || totalStagedBytes + bytes > kMaxTotalStagedBytes) return false;
  if (bytes > kInlineBytes && stream.idle()) return false;
  const auto staging = std::make_shared<Staging>(stream.device(), copy.extent);
  forEachPlane({staging->region(), copy.source, copy.extent}, copyOnHost);
  runBetween(stream, {copy.destination, staging->region(), copy.extent}, ends);
  stream.keepUntilDone(staging);
  return true;
}

}  // namespace

void validate(const CopyOperation& copy) {
  if (!copy.extent.empty()) checkEnds(withDefaultLayout(copy));
}

std::optional<device::Copy> fixedCopy(const Stream& stream, const CopyOperation& given) {
  const CopyOperation copy = withDefaultLayout(given);
  if (copy.extent.empty() || copy.extent.depth != 1 || bytesOf(copy.extent) > kMaxFixedBytes) return std::nullopt;
  for (const Region& end : {copy.destination, copy.source}) {
    const auto memory = findAllocation(end.start());
    const bool isOwn = onDevice(memory) && memory->device == &stream.device() &&
                       (memory->origin == Origin::Plain || memory->origin == Origin::Pool);
    if (!isOwn || !memory->contains(end.start(), spanOf(copy.extent.width, copy.extent.height, end.pitch)))
      return std::nullopt;
  }
  std::optional<device::Copy> only;
  forEachPlane(copy, [&](const device::Copy& plane) { only = plane; });
  return only;
}

void run(Stream& stream, const CopyOperation& given) {
  const CopyOperation copy = withDefaultLayout(given);
  if (!copy.extent.empty()) runBetween(stream, copy, checkEnds(copy));
}

void run(Stream& stream, const BatchOperation& batch) {
  for (const CopyOperation& copy : batch.copies) run(stream, copy);
}

void submitCopy(Stream& stream, const CopyOperation& given, Completion completion) {
  const CopyOperation copy = withDefaultLayout(given);
  if (copy.extent.empty()) return refuseIfInvalidated(stream);
  const Ends ends = checkEnds(copy);
  const bool synchronous = completion == Completion::Synchronous;
  if (synchronous) refuseWhileCapturing(stream, "a synchronous copy");
  if (stream.capturing()) return capture(stream, given);

  const bool wait = finishesInCall(ends, completion);
  if (!tryInline(stream, copy, ends)) {
    // Such a call promises only to have read its source. The exception is a batch, which reads it in stream order.
    const bool mayStage =
        !synchronous && completion != Completion::Batched && !ends.source && !onHost(ends.destination);
    if (mayStage && tryStaging(stream, copy, ends)) return;
    runBetween(stream, copy, ends);
    if (wait) stream.wait();
  }
  if (wait) stream.context().finishSynchronization();
}

void validate(const FillOperation& fill) {
  if (fill.count == 0 || fill.rows == 0) return;
  const size_t width = spanOf(fill.elementBytes, fill.count, fill.elementBytes);
  if (fill.destination % fill.elementBytes != 0 ||
      (fill.rows > 1 && (fill.pitch % fill.elementBytes != 0 || fill.pitch < width))) {
    fail(Status::InvalidValue, "the fill's address or pitch does not suit its elements");
  }
  checkAccess(*allocationForTransfer(fill.destination, spanOf(width, fill.rows, fill.pitch)), Access::ReadWrite);
}

void run(Stream& stream, const FillOperation& fill) {
  if (fill.count == 0 || fill.rows == 0) return;
  timeWork(
      stream, [&] { stream.enqueue([&](device::Queue& queue) { queue.fill(fill); }); },
      [&] { return TimedWork{.kind = TimedWork::Kind::Fill, .bytes = fill.count * fill.elementBytes * fill.rows}; });
}

void submitFill(Stream& stream, const FillOperation& fill, Completion completion) {
  if (fill.count == 0 || fill.rows == 0) return refuseIfInvalidated(stream);
  validate(fill);
  if (completion == Completion::Asynchronous) return stream.submit(fill);
  refuseWhileCapturing(stream, "a synchronous fill");
  run(stream, fill);
  const auto target = allocationCovering(fill.destination, 1);
  if (!onDevice(target) || target->synchronousCopies) stream.synchronize();
}

}  // namespace rewarp::runtime
