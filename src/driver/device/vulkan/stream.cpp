#include "driver/device/vulkan/stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/bits.h"

namespace rewarp::device::vulkan {
namespace {

using codegen::gpu::FaultWords;
using codegen::gpu::LaunchValues;
using codegen::spirv::Placement;

constexpr size_t kUploadBytes = 256 << 10, kStagingBytes = 4 << 20;
constexpr uint64_t kMostSpilledBytes = 128 << 20, kMostThreadsOfBriefTransfer = 16 << 10;
/// The record on the device is followed by Placement::sink.
constexpr size_t kRecordBytes = 128, kSinkOffset = 64;

std::shared_ptr<const FaultRecord> createRecord(Memory& memory) {
  const auto onHost = memory.borrow(kRecordBytes, Pool::Host), onDevice = memory.borrow(kRecordBytes, Pool::Upload);
  std::memset(reinterpret_cast<void*>(*onHost), 0, kRecordBytes);
  std::memset(memory.hostPointer(*onDevice), 0, kRecordBytes);
  return std::make_shared<FaultRecord>(FaultRecord{{*onHost, *onDevice}, onHost, onDevice});
}

void copyOnHost(const Copy& copy) {
  for (size_t row = 0; row < copy.rows; ++row) {
    std::memmove(reinterpret_cast<void*>(copy.destination + row * copy.destinationPitch),
                 reinterpret_cast<void*>(copy.source + row * copy.sourcePitch), copy.bytes);
  }
}

/// Some rows and columns of a copy.
Copy partOf(Copy copy, size_t row, size_t rows, size_t byte, size_t bytes) {
  copy.destination += row * copy.destinationPitch + byte;
  copy.source += row * copy.sourcePitch + byte;
  copy.rows = std::min(rows, copy.rows - row);
  copy.bytes = std::min(bytes, copy.bytes - byte);
  return copy;
}

/// Calls `work` with the offset and size of the parts of a long row: the aligned middle, which can be moved in wide
/// pieces, and the ends.
template <class Work>
void forAlignedParts(Address start, size_t bytes, const Work& work) {
  constexpr size_t kShort = 64 << 10;
  if (bytes < kShort) return work(0, bytes);
  const size_t head = -start % Transfer::kWidestPiece, tail = (start + bytes) % Transfer::kWidestPiece;
  if (head != 0) work(0, head);
  work(head, bytes - head - tail);
  if (tail != 0) work(bytes - tail, tail);
}

/// The largest box of at most `blocks` blocks that one dispatch may have.
Dim3 sliceOf(Dim3 grid, uint64_t blocks, const uint32_t (&limits)[3]) {
  const auto along = [&](uint32_t size, uint32_t limit) {
    const auto taken = static_cast<uint32_t>(std::min<uint64_t>({size, limit, blocks}));
    blocks /= taken;
    return taken;
  };
  return {along(grid.x, limits[0]), along(grid.y, limits[1]), along(grid.z, limits[2])};
}

}  // namespace

Stream::Stream(Gpu& gpu, bool urgent)
    : gpu_(gpu), fault_(createRecord(gpu.memory)), batches_(gpu, gpu.chooseQueue(urgent)) {}

void Stream::launch(const std::shared_ptr<const Pipeline>& pipeline, const Launch& launch) {
  const std::lock_guard lock(batches_.mutex);
  record(pipeline, launch);
}

void Stream::record(const std::shared_ptr<const Pipeline>& pipeline, const Launch& launch, bool isTransfer) {
  if (hasFailed()) return;
  const uint32_t spilled = pipeline->shader.spilledBytes;
  const uint64_t roomInSpill = std::max<uint64_t>(kMostSpilledBytes / std::max(spilled, 1U), 1);
  const uint64_t mostBlocks = std::min(roomInSpill, batches_.mostThreads() / launch.block.count());
  const Dim3 grid = launch.grid, slice = sliceOf(grid, mostBlocks, gpu_.adapter.limits().maxComputeWorkGroupCount);
  if (spilled * slice.count() > spillBytes_) {
    spill_ = gpu_.memory.borrow(spilled * slice.count(), Pool::Device);
    spillBytes_ = spilled * slice.count();
  }
  const LaunchValues values{
      .faultOnHost = fault_->onHost,
      .faultOnDevice = fault_->onDevice,
      .spill = spill_ ? *spill_ : 0,
      .grid = grid,
      .block = launch.block,
      .dynamicSharedBytes = launch.dynamicSharedBytes,
      .processors = gpu_.adapter.info.processors,
      .firstTrap = pipeline->firstTrap,
      .number = FaultWords::numberFor(++launches_),
      .mayFollowTrap = inDoubt_,
      .nanosecondsPerTick = std::max<uint32_t>(std::lround(gpu_.adapter.limits().timestampPeriod), 1)};
  inDoubt_ |= pipeline->canTrap;
  arguments_.resize(pipeline->placementOffset + sizeof(Placement));
  std::copy_n(launch.parameters.begin(), std::min<size_t>(launch.parameters.size(), pipeline->valuesOffset),
              arguments_.begin());
  std::memcpy(&arguments_[pipeline->valuesOffset], &values, sizeof values);
  std::ranges::copy(std::as_bytes(launch.variables), &arguments_[pipeline->valuesOffset + sizeof values]);
  for (uint64_t z = 0; z < grid.z; z += slice.z) {
    for (uint64_t y = 0; y < grid.y; y += slice.y) {
      for (uint64_t x = 0; x < grid.x; x += slice.x) {
        const Dim3 first{static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(z)};
        dispatch(pipeline,
                 {.firstBlock = first,
                  .blocks = {std::min(slice.x, grid.x - first.x), std::min(slice.y, grid.y - first.y),
                             std::min(slice.z, grid.z - first.z)}},
                 isTransfer);
      }
    }
  }
}

Address Stream::uploadRoom(size_t bytes) {
  if (!upload_ || uploaded_ + bytes > kUploadBytes) {
    upload_ = gpu_.memory.borrow(std::max(bytes, kUploadBytes), Pool::Upload);
    uploaded_ = 0;
  }
  return *upload_ + std::exchange(uploaded_, uploaded_ + alignUp(bytes, 64));
}

void Stream::dispatch(const std::shared_ptr<const Pipeline>& pipeline, Placement placement, bool isTransfer) {
  const codegen::spirv::Shader& shader = pipeline->shader;
  Memory& memory = gpu_.memory;
  if (shader.readsArguments) placement.arguments = uploadRoom(arguments_.size());
  placement.bias = memory.bias();
  placement.lowest = memory.lowest();
  placement.extent = memory.highest() - placement.lowest;
  placement.sink = fault_->onDevice + kSinkOffset;
  std::memcpy(&arguments_[pipeline->placementOffset], &placement, sizeof placement);
  if (shader.readsArguments) std::ranges::copy(arguments_, memory.hostPointer(placement.arguments));
  std::array<uint32_t, codegen::spirv::kMostPushBytes / 4> pushed{};
  for (size_t i = 0; i < shader.pushed.size(); ++i) std::memcpy(&pushed[i], &arguments_[shader.pushed[i]], 4);

  const VkCommandBuffer commands = batches_.startCommand();
  vk().CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle());
  if (!shader.pushed.empty())
    vk().CmdPushConstants(commands, gpu_.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * shader.pushed.size(),
                          pushed.data());
  vk().CmdDispatch(commands, divideRoundingUp(placement.blocks.x, shader.blocksInWorkgroup), placement.blocks.y,
                   placement.blocks.z);
  batches_.keep(pipeline);
  if (pipeline->mayWaitForHost) batches_.notePolling();
  if (shader.readsArguments) batches_.keepMemory(upload_);
  if (shader.spilledBytes != 0) batches_.keepMemory(spill_);
  const uint64_t threads = placement.blocks.count() * pipeline->variant.block.count();
  batches_.finishCommand(threads, isTransfer && threads <= kMostThreadsOfBriefTransfer);
}

void Stream::run(const Transfer& transfer, std::shared_ptr<const Address> kept) {
  const Launch launch = transfer.launch();
  const auto pipeline = gpu_.transfer->pipelineFor(launch);
  const std::lock_guard lock(batches_.mutex);
  record(pipeline, launch, true);
  if (kept) batches_.keepMemory(std::move(kept));
}

void Stream::fill(const Fill& fill) {
  if (fill.count == 0 || fill.rows == 0) return;
  const size_t rowBytes = fill.count * fill.elementBytes;
  Fill part = fill;
  const Address start = gpu_.memory.addressForKernels(fill.destination, spanOf(rowBytes, fill.rows, fill.pitch));
  if (start == 0) fail(Status::InvalidValue, "the memory at {:#x} belongs to another device", fill.destination);
  forAlignedParts(start, rowBytes, [&](size_t offset, size_t bytes) {
    part.destination = start + offset;
    part.count = bytes / fill.elementBytes;
    run(Transfer(part));
  });
}

void Stream::copyBetweenReachable(const Copy& copy, const std::shared_ptr<const Address>& kept) {
  forAlignedParts(copy.destination, copy.bytes,
                  [&](size_t offset, size_t bytes) { run(Transfer(partOf(copy, 0, copy.rows, offset, bytes)), kept); });
}

void Stream::copy(const Copy& copy) {
  if (copy.bytes == 0 || copy.rows == 0) return;
  Copy reached = copy;
  const Address to =
      gpu_.memory.addressForKernels(copy.destination, spanOf(copy.bytes, copy.rows, copy.destinationPitch));
  const Address from = gpu_.memory.addressForKernels(copy.source, spanOf(copy.bytes, copy.rows, copy.sourcePitch));
  if (to != 0) reached.destination = to;
  if (from != 0) reached.source = from;
  if (to != 0 && from != 0) return copyBetweenReachable(reached);
  if (to != 0 || from != 0) return copyThroughStaging(reached, to != 0);
  finish();
  if (!hasFailed()) copyOnHost(copy);
}

// While the GPU moves one part, the host moves another.
void Stream::copyThroughStaging(const Copy& copy, bool toDevice) {
  struct Part {
    std::shared_ptr<const Address> staging;
    Mark done;
    Copy toHost;
  };
  std::deque<Part> moving;
  const auto finishFirst = [&] {
    const Part& part = moving.front();
    part.done.timeline->wait(part.done.batch);
    if (!toDevice && !hasFailed()) copyOnHost(part.toHost);
    moving.pop_front();
  };
  const size_t width = std::min(copy.bytes, kStagingBytes), height = kStagingBytes / width;
  for (size_t row = 0; row < copy.rows; row += height) {
    for (size_t byte = 0; byte < copy.bytes; byte += width) {
      if (moving.size() == 2) finishFirst();
      Copy in = partOf(copy, row, height, byte, width), out = in;
      const auto staging = gpu_.memory.borrow(in.bytes * in.rows, Pool::Host);
      in.destination = out.source = *staging;
      in.destinationPitch = out.sourcePitch = in.bytes;
      if (toDevice) copyOnHost(in);
      copyBetweenReachable(toDevice ? out : in, staging);
      if (toDevice && copy.bytes * copy.rows <= kStagingBytes) return;
      moving.push_back({staging, mark(false), out});
    }
  }
  while (!toDevice && !moving.empty()) finishFirst();
}

// The mark ends its batch. Later work in the same one could be waiting for whoever waits for the mark.
Mark Stream::mark(bool timed) {
  Mark mark{.timeline = batches_.timeline};
  if (timed && gpu_.adapter.queues.timestampValidBits != 0) mark.timestamp = gpu_.borrowTimestamp();
  const std::lock_guard lock(batches_.mutex);
  if (mark.timestamp && !gpu_.isLost()) {
    const VkCommandBuffer commands = batches_.startCommand();
    vk().CmdResetQueryPool(commands, mark.timestamp->pool, mark.timestamp->index, 1);
    vk().CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, mark.timestamp->pool, mark.timestamp->index);
    batches_.keep(mark.timestamp);
  }
  mark.batch = batches_.submit();
  if (inDoubt_ || hasFailed()) mark.doubt = fault_;
  return mark;
}

bool Stream::tryToFollow(const Mark& mark) {
  if (mark.timeline == batches_.timeline) return true;
  if (mark.reached()) return inheritTrap(mark), true;
  if (mark.doubt || &mark.timeline->gpu != &gpu_ || !mark.timeline->canBeAwaited(mark.batch)) return false;
  const std::lock_guard lock(batches_.mutex);
  batches_.follow({.timeline = mark.timeline, .batch = mark.batch});
  return true;
}

// Another device reports its own failure.
void Stream::inheritTrap(const Mark& mark) {
  if (mark.doubt && &mark.timeline->gpu == &gpu_) fault_->setOnHost(mark.doubt->trapNumber());
}

bool Stream::isIdle() {
  const std::lock_guard lock(batches_.mutex);
  batches_.submit();
  const bool idle = batches_.isIdle();
  inDoubt_ &= !idle;
  return idle;
}

void Stream::finish() {
  std::unique_lock lock(batches_.mutex);
  const uint64_t last = batches_.submit();
  batches_.prepare();
  lock.unlock();
  batches_.timeline->wait(last);
  lock.lock();
  inDoubt_ &= !batches_.isIdle();
}

std::optional<Error> Stream::failure() const {
  if (const uint32_t number = fault_->trapNumber()) return gpu_.traps.explain(number);
  return gpu_.isLost() ? std::optional(lostDevice()) : std::nullopt;
}

}  // namespace rewarp::device::vulkan
