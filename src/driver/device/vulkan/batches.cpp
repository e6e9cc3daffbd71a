#include "driver/device/vulkan/batches.h"

#include <algorithm>

#include "support/log.h"

namespace rewarp::device::vulkan {
namespace {

constexpr uint32_t kLongestBatch = 64;
/// A stream that has this many unfinished batches waits for the first, as CUDA's does when its queue is full.
constexpr size_t kMostRunning = 1024;

void addOnce(std::vector<std::shared_ptr<const void>>& kept, std::shared_ptr<const void> resource) {
  if (kept.empty() || kept.back() != resource) kept.push_back(std::move(resource));
}

}  // namespace

Batches::Batches(Gpu& gpu, HardwareQueue& queue) : timeline(std::make_shared<Timeline>(gpu, queue)), gpu_(gpu) {
  const VkCommandPoolCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                       .queueFamilyIndex = gpu.adapter.queueFamily};
  check(vk().CreateCommandPool(gpu.device, &wanted, nullptr, &pool_), "create a stream");
  gpu.watch(*this);
}

// The driver may let go of the batches only after another stream's kernel, which may be waiting for this thread.
Batches::~Batches() {
  gpu_.unwatch(*this);
  try {
    timeline->wait(submit());
    timeline->signal(timeline->submitted());
  } catch (const Error& error) {
    debug(error.what());
  }
  for (Batch& batch : running_) batch.memory.clear();
  gpu_.cleanUpLater([timeline = timeline, pool = pool_, kept = std::move(running_)] {
    if (!timeline->hasRetired(timeline->submitted())) return false;
    vk().DestroyCommandPool(timeline->gpu.device, pool, nullptr);
    return true;
  });
}

VkCommandBuffer Batches::beginCommands() {
  if (running_.size() >= kMostRunning) timeline->waitForRetirement(running_.front().number);
  if (spare_.empty() || running_.size() >= kMostRunning) tidy();
  if (spare_.empty()) {
    const VkCommandBufferAllocateInfo wanted{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
    VkCommandBuffer fresh = nullptr;
    check(vk().AllocateCommandBuffers(gpu_.device, &wanted, &fresh), "queue work");
    spare_.push_back(fresh);
  }
  const VkCommandBuffer commands = spare_.back();
  const VkCommandBufferBeginInfo once{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  check(vk().BeginCommandBuffer(commands, &once), "queue work");
  spare_.pop_back();
  return commands;
}

void Batches::prepare() {
  if (next_ == nullptr && !gpu_.isLost()) next_ = beginCommands();
}

VkCommandBuffer Batches::startCommand() {
  if (open_.commands == nullptr)
    return open_.commands = next_ != nullptr ? std::exchange(next_, nullptr) : beginCommands();
  order(open_.commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
  return open_.commands;
}

void Batches::finishCommand(uint64_t threads, bool isBrief) {
  threads_ += threads;
  if (++commands_ < (isBrief ? kLongestBatch : mostCommands_) && threads_ < mostThreads()) return gpu_.remind();
  mostCommands_ = std::min(2 * mostCommands_, kLongestBatch);
  submit();
}

void Batches::keep(std::shared_ptr<const void> object) { addOnce(latest().objects, std::move(object)); }

void Batches::keepMemory(std::shared_ptr<const Address> memory) { addOnce(latest().memory, std::move(memory)); }

void Batches::follow(Timeline::Awaited other) {
  submit();
  startCommand();
  keep(other.timeline);
  awaited_ = std::move(other);
  finishCommand(0);
}

void Batches::notePolling() {
  lastPolling_ = timeline->submitted() + 1;
  gpu_.remind();
}

void Batches::submitBarrierForHost() {
  order(startCommand(), VK_PIPELINE_STAGE_HOST_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT);
  submit();
}

uint64_t Batches::submit() {
  if (open_.commands == nullptr) return timeline->submitted();
  open_.number = timeline->submit(open_.commands, std::exchange(awaited_, {}));
  running_.push_back(std::exchange(open_, {}));
  commands_ = threads_ = 0;
  // Asking the driver costs least now, while the GPU is busy.
  tidy();
  return timeline->submitted();
}

void Batches::submitUnlessBusy() noexcept {
  const std::unique_lock lock(mutex, std::try_to_lock);
  lock ? void(submit()) : gpu_.remind();
}

// The last batch may still be given something to keep.
void Batches::tidy() {
  for (; finished_ + 1 < running_.size() && timeline->hasReached(running_[finished_].number); ++finished_)
    running_[finished_].memory.clear();
  for (; finished_ != 0 && timeline->hasRetired(running_.front().number); --finished_) {
    spare_.push_back(running_.front().commands);
    running_.pop_front();
  }
}

bool Batches::isRunning() {
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) return true;
  timeline->signal(submit());
  return !timeline->hasRetired(timeline->submitted());
}

bool Batches::isIdle() {
  const bool idle = open_.commands == nullptr && timeline->hasReached(timeline->submitted());
  if (idle) mostCommands_ = 1;
  return idle;
}

}  // namespace rewarp::device::vulkan
