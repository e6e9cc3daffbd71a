#include "driver/device/vulkan/batches.h"

#include "support/log.h"

namespace rewarp::device::vulkan {
namespace {

constexpr uint32_t kLongestBatch = 64;
/// A stream that has this many unfinished batches waits for the first, as CUDA's does when its queue is full.
constexpr size_t kMostRunning = 1024;

/// Orders all that the earlier stages have written before some accesses of the later ones.
void order(VkCommandBuffer commands, VkPipelineStageFlags earlier, VkPipelineStageFlags later, VkAccessFlags accesses) {
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT, accesses};
  vk().CmdPipelineBarrier(commands, earlier, later, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

}  // namespace

Timeline::Timeline(Gpu& device, HardwareQueue& hardware)
    : gpu(device),
      queue(hardware),
      word_(gpu.memory.borrow(sizeof(uint32_t), Pool::Host)),
      placeOfWord_(gpu.memory.bufferAt(*word_)) {
  *reinterpret_cast<uint32_t*>(*word_) = 0;
  const VkSemaphoreTypeCreateInfo type{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                       VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo wanted{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  check(vk().CreateSemaphore(gpu.device, &wanted, nullptr, &handle_), "create a stream");
}

Timeline::~Timeline() { vk().DestroySemaphore(gpu.device, handle_, nullptr); }

void Timeline::announce(VkCommandBuffer commands, uint64_t batch) const {
  constexpr VkAccessFlags kOfHost = VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
  order(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_HOST_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
        kOfHost | VK_ACCESS_TRANSFER_WRITE_BIT);
  vk().CmdFillBuffer(commands, placeOfWord_.first, placeOfWord_.second, sizeof(uint32_t), static_cast<uint32_t>(batch));
  order(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, kOfHost);
}

bool Timeline::isAnnounced(uint64_t batch) const {
  return batch <= retired_ ||
         static_cast<int32_t>(std::atomic_ref(*reinterpret_cast<uint32_t*>(*word_)).load() - batch) >= 0;
}

bool Timeline::hasReached(uint64_t batch) { return isAnnounced(batch) || hasRetired(batch); }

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

// A sleeping thread wakes later than most kernels take. A software driver needs the core, though.
void Timeline::wait(uint64_t batch) {
  const uint64_t patience = gpu.adapter.isSoftware() || gpu.isLost() ? 0 : 20'000'000;
  for (const uint64_t start = nanosecondsNow(); !isAnnounced(batch);) {
    if (nanosecondsNow() - start >= patience) return waitForRetirement(batch);
  }
}

// After a fault, NVIDIA's driver may never end a wait. A submission must tell of a lost device too.
void Timeline::waitForRetirement(uint64_t batch) {
  constexpr uint64_t kNanosecondsBeforeDoubt = 1'000'000'000;
  const VkSemaphoreWaitInfo wanted{
      .sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1, .pSemaphores = &handle_, .pValues = &batch};
  while (!hasRetired(batch)) {
    VkResult result = vk().WaitSemaphores(gpu.device, &wanted, kNanosecondsBeforeDoubt);
    if (result == VK_TIMEOUT) {
      const VkSubmitInfo nothing{VK_STRUCTURE_TYPE_SUBMIT_INFO};
      const std::lock_guard lock(queue.mutex);
      result = vk().QueueSubmit(queue.handle, 1, &nothing, VK_NULL_HANDLE);
    }
    if (!gpu.survives(result, "wait for a stream")) return;
  }
}

Batches::Batches(Gpu& gpu, HardwareQueue& queue) : timeline(std::make_shared<Timeline>(gpu, queue)), gpu_(gpu) {
  const VkCommandPoolCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                       .queueFamilyIndex = gpu.adapter.queueFamily};
  check(vk().CreateCommandPool(gpu.device, &wanted, nullptr, &pool_), "create a stream");
  gpu.watch(*this);
}

Batches::~Batches() {
  gpu_.unwatch(*this);
  try {
    timeline->waitForRetirement(submit());
  } catch (const Error& error) {
    debug(error.what());
  }
  vk().DestroyCommandPool(gpu_.device, pool_, nullptr);
}

VkCommandBuffer Batches::startCommand() {
  if (open_.commands == nullptr) {
    if (running_.size() >= kMostRunning) timeline->waitForRetirement(running_.front().number);
    if (spare_.empty() || running_.size() >= kMostRunning) tidy();
    if (spare_.empty()) {
      const VkCommandBufferAllocateInfo wanted{
          .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
      VkCommandBuffer fresh = nullptr;
      check(vk().AllocateCommandBuffers(gpu_.device, &wanted, &fresh), "queue work");
      spare_.push_back(fresh);
    }
    const VkCommandBufferBeginInfo once{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    check(vk().BeginCommandBuffer(spare_.back(), &once), "queue work");
    open_.commands = spare_.back();
    spare_.pop_back();
  }
  order(open_.commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
  return open_.commands;
}

void Batches::finishCommand(uint64_t threads) {
  threads_ += threads;
  if (++commands_ < mostCommands_ && threads_ < mostThreads()) return gpu_.remind();
  mostCommands_ = std::min(2 * mostCommands_, kLongestBatch);
  submit();
}

void Batches::keep(std::shared_ptr<const void> resource) {
  auto& kept = open_.commands != nullptr || running_.empty() ? open_.kept : running_.back().kept;
  if (kept.empty() || kept.back() != resource) kept.push_back(std::move(resource));
}

void Batches::follow(const std::shared_ptr<Timeline>& other, uint64_t batch) {
  submit();
  awaited_.push_back(other->handle());
  awaitedBatches_.push_back(batch);
  startCommand();
  keep(other);
  finishCommand(0);
}

void Batches::notePolling() {
  lastPolling_ = submitted_ + 1;
  gpu_.remind();
}

void Batches::submitBarrierForHost() {
  order(startCommand(), VK_PIPELINE_STAGE_HOST_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT);
  submit();
}

uint64_t Batches::submit() {
  if (open_.commands == nullptr) return submitted_;
  const uint64_t number = submitted_ + 1;
  timeline->announce(open_.commands, number);
  const VkSemaphore own = timeline->handle();
  const std::vector<VkPipelineStageFlags> stages(awaited_.size(), VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
  const VkTimelineSemaphoreSubmitInfo values{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                             .waitSemaphoreValueCount = static_cast<uint32_t>(awaited_.size()),
                                             .pWaitSemaphoreValues = awaitedBatches_.data(),
                                             .signalSemaphoreValueCount = 1,
                                             .pSignalSemaphoreValues = &number};
  const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &values,
                          .waitSemaphoreCount = static_cast<uint32_t>(awaited_.size()),
                          .pWaitSemaphores = awaited_.data(),
                          .pWaitDstStageMask = stages.data(),
                          .commandBufferCount = 1,
                          .pCommandBuffers = &open_.commands,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &own};
  VkResult result = vk().EndCommandBuffer(open_.commands);
  if (result == VK_SUCCESS) {
    const std::lock_guard lock(timeline->queue.mutex);
    result = vk().QueueSubmit(timeline->queue.handle, 1, &work, VK_NULL_HANDLE);
  }
  // The work is gone, and nobody may take it for done.
  if (result != VK_SUCCESS) gpu_.survives(VK_ERROR_DEVICE_LOST, "submit work");
  if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST)
    warn(format("cannot submit work: Vulkan's error {}", static_cast<int>(result)));
  open_.number = submitted_ = number;
  running_.push_back(std::exchange(open_, {}));
  commands_ = threads_ = 0;
  // Asking the driver costs least now, while the GPU is busy.
  if (running_.size() > 2) tidy();
  awaited_.clear();
  awaitedBatches_.clear();
  return submitted_;
}

void Batches::submitUnlessBusy() noexcept {
  const std::unique_lock lock(mutex, std::try_to_lock);
  lock ? void(submit()) : gpu_.remind();
}

void Batches::tidy() {
  for (; !running_.empty() && timeline->hasRetired(running_.front().number); running_.pop_front())
    spare_.push_back(running_.front().commands);
}

bool Batches::isRunning() {
  const std::unique_lock lock(mutex, std::try_to_lock);
  return !lock || !timeline->hasRetired(submit());
}

bool Batches::isIdle() {
  const bool idle = open_.commands == nullptr && timeline->hasReached(submitted_);
  if (idle) mostCommands_ = 1;
  return idle;
}

}  // namespace rewarp::device::vulkan
