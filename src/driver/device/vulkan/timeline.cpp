#include "driver/device/vulkan/timeline.h"

#include <algorithm>

#include "support/log.h"

namespace rewarp::device::vulkan {
namespace {

constexpr uint64_t kMostBatchesWithoutSignal = 32;
constexpr uint64_t kMillisecond = 1'000'000;
/// After a fault, a driver may never end a wait. A submission must tell of a lost device too, so one follows each
/// silence that is this long.
constexpr uint64_t kNanosecondsBeforeDoubt = 1000 * kMillisecond;

}  // namespace

void order(VkCommandBuffer commands, VkPipelineStageFlags earlier, VkPipelineStageFlags later, VkAccessFlags accesses) {
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT, accesses};
  vk().CmdPipelineBarrier(commands, earlier, later, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

Timeline::Timeline(Gpu& device, HardwareQueue& queue)
    : gpu(device),
      queue_(queue),
      word_(gpu.memory.borrow(sizeof(uint32_t), Pool::Host)),
      placeOfWord_(gpu.memory.bufferAt(*word_)) {
  *reinterpret_cast<uint32_t*>(*word_) = 0;
  const VkSemaphoreTypeCreateInfo type{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                       VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo wanted{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  check(vk().CreateSemaphore(gpu.device, &wanted, nullptr, &handle_), "create a stream");
}

Timeline::~Timeline() { vk().DestroySemaphore(gpu.device, handle_, nullptr); }

// The first barrier also orders the batch before the next one.
void Timeline::announce(VkCommandBuffer commands, uint64_t batch) const {
  constexpr VkAccessFlags kOfHost = VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
  order(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
        VK_PIPELINE_STAGE_HOST_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
        kOfHost | VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
  const auto [buffer, offset] = placeOfWord_;
  if (gpu.adapter.writesMarkers()) {
    vk().CmdWriteBufferMarkerAMD(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, buffer, offset,
                                 static_cast<uint32_t>(batch));
  } else {
    vk().CmdFillBuffer(commands, buffer, offset, sizeof(uint32_t), static_cast<uint32_t>(batch));
    order(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, kOfHost);
  }
}

VkResult Timeline::send(VkCommandBuffer commands, const Awaited& awaited, bool signals) {
  if (signals) signalled_ = submitted_;
  const uint32_t waits = awaited.timeline ? 1 : 0;
  const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo values{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                             .waitSemaphoreValueCount = waits,
                                             .pWaitSemaphoreValues = &awaited.batch,
                                             .signalSemaphoreValueCount = signals ? 1U : 0U,
                                             .pSignalSemaphoreValues = &signalled_};
  const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &values,
                          .waitSemaphoreCount = waits,
                          .pWaitSemaphores = awaited.timeline ? &awaited.timeline->handle_ : nullptr,
                          .pWaitDstStageMask = &stages,
                          .commandBufferCount = commands != nullptr ? 1U : 0U,
                          .pCommandBuffers = &commands,
                          .signalSemaphoreCount = signals ? 1U : 0U,
                          .pSignalSemaphores = &handle_};
  const VkResult result = vk().QueueSubmit(queue_.handle, 1, &work, VK_NULL_HANDLE);
  lastSending_ = nanosecondsNow();
  return result;
}

uint64_t Timeline::submit(VkCommandBuffer commands, const Awaited& awaited) {
  const uint64_t batch = submitted_ + 1;
  announce(commands, batch);
  VkResult result = vk().EndCommandBuffer(commands);
  const std::lock_guard lock(queue_.mutex);
  submitted_ = batch;
  if (result == VK_SUCCESS)
    result = send(commands, awaited, batch >= firstAwaitable_ || batch - signalled_ >= kMostBatchesWithoutSignal);
  // The work is gone, and nobody may take it for done.
  if (result != VK_SUCCESS) gpu.survives(VK_ERROR_DEVICE_LOST, "submit work");
  if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST)
    warn(format("cannot submit work: Vulkan's error {}", static_cast<int>(result)));
  return batch;
}

// A signal that came later would also wait for the work since then, which may be waiting for the other stream.
bool Timeline::canBeAwaited(uint64_t batch) {
  const std::lock_guard lock(queue_.mutex);
  firstAwaitable_ = std::min(firstAwaitable_, submitted_ + 1);
  return batch >= firstAwaitable_;
}

void Timeline::signal(uint64_t batch) {
  const std::lock_guard lock(queue_.mutex);
  if (signalled_ < batch || nanosecondsNow() - lastSending_ >= kNanosecondsBeforeDoubt)
    gpu.survives(send(nullptr, {}, signalled_ < submitted_), "wait for a stream");
}

bool Timeline::isAnnounced(uint64_t batch) const {
  return batch <= retired_ ||
         static_cast<int32_t>(std::atomic_ref(*reinterpret_cast<uint32_t*>(*word_)).load() - batch) >= 0;
}

bool Timeline::hasReached(uint64_t batch) {
  if (isAnnounced(batch) || gpu.isLost()) return true;
  if (nanosecondsNow() - lastSending_ >= kNanosecondsBeforeDoubt) signal(0);
  return hasRetired(batch);
}

bool Timeline::hasRetired(uint64_t batch) {
  if (batch <= retired_) return true;
  uint64_t count = 0;
  const VkResult result = vk().GetSemaphoreCounterValue(gpu.device, handle_, &count);
  // Some drivers tell of a reset only by ending every wait.
  const bool wasSkipped = count == UINT64_MAX || !isAnnounced(count);
  if (!gpu.survives(wasSkipped ? VK_ERROR_DEVICE_LOST : result, "ask about a stream")) return true;
  retired_ = count;
  return batch <= count;
}

void Timeline::sleepUntilSignalled(uint64_t batch, uint64_t nanoseconds) {
  signal(batch);
  const VkSemaphoreWaitInfo wanted{
      .sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1, .pSemaphores = &handle_, .pValues = &batch};
  const VkResult result = vk().WaitSemaphores(gpu.device, &wanted, nanoseconds);
  if (result != VK_TIMEOUT) gpu.survives(result, "wait for a stream");
}

// A sleeping thread wakes later than most kernels take. A software driver needs the core, though. The signal comes only
// after all that has been submitted, so a sleep must not count on it.
void Timeline::wait(uint64_t batch) {
  const uint64_t patience = gpu.adapter.isSoftware() || gpu.isLost() ? 0 : 20 * kMillisecond;
  for (const uint64_t start = nanosecondsNow(); nanosecondsNow() - start < patience;) {
    if (isAnnounced(batch)) return;
  }
  while (!hasReached(batch)) sleepUntilSignalled(batch, kMillisecond);
}

void Timeline::waitForRetirement(uint64_t batch) {
  while (!hasRetired(batch)) sleepUntilSignalled(batch, kNanosecondsBeforeDoubt);
}

}  // namespace rewarp::device::vulkan
