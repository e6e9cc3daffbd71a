#include "driver/device/vulkan/gpu.h"

#include <algorithm>

#include "driver/device/backlog.h"
#include "driver/device/vulkan/batches.h"
#include "driver/device/vulkan/kernel.h"
#include "support/lifetime.h"
#include "support/poll.h"

namespace rewarp::device::vulkan {
namespace {

VkPipelineLayout createLayout(VkDevice device, uint32_t pushBytes) {
  const VkPushConstantRange range{.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT, .size = pushBytes};
  const VkPipelineLayoutCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &range};
  VkPipelineLayout layout = VK_NULL_HANDLE;
  check(vk().CreatePipelineLayout(device, &wanted, nullptr, &layout), "create a pipeline layout");
  return layout;
}

}  // namespace

Gpu::Gpu(const Adapter& described)
    : adapter(described),
      device(adapter.createDevice()),
      layout(createLayout(device, adapter.target.pushBytes)),
      target(adapter.target),
      memory(adapter, device),
      queues_(adapter.queues.queueCount),
      submitter_(startThread("rewarp-submit", [this] { submitWhenReminded(); })) {
  for (uint32_t i = 0; i < queues_.size(); ++i) vk().GetDeviceQueue(device, adapter.queueFamily, i, &queues_[i].handle);
  if (adapter.cachesHostMemory()) refresher_ = std::make_unique<Batches>(*this, queues_.back());
}

Gpu::~Gpu() = default;

HardwareQueue& Gpu::chooseQueue(bool urgent) {
  const size_t last = queues_.size() - (refresher_ ? 2 : 1);
  return queues_[urgent || last == 0 ? last : streams_++ % last];
}

std::shared_ptr<const Timestamp> Gpu::borrowTimestamp() {
  constexpr uint32_t kInPool = 256;
  const std::lock_guard lock(timestampMutex_);
  if (timestamps_.empty()) {
    const VkQueryPoolCreateInfo wanted{
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = kInPool};
    VkQueryPool pool = VK_NULL_HANDLE;
    check(vk().CreateQueryPool(device, &wanted, nullptr, &pool), "create a timed event");
    for (uint32_t index = 0; index < kInPool; ++index) timestamps_.push_back({pool, index});
  }
  const Timestamp taken = timestamps_.back();
  timestamps_.pop_back();
  return {new Timestamp(taken), [this](const Timestamp* done) {
            const std::lock_guard lock(timestampMutex_);
            timestamps_.push_back(*done);
            delete done;
          }};
}

bool Gpu::survives(VkResult result, std::string_view action) {
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  if (!lost_) check(result, action);
  return !lost_;
}

void Gpu::watch(Batches& batches) {
  const std::lock_guard lock(watchMutex_);
  watched_.insert(&batches);
}

void Gpu::unwatch(Batches& batches) {
  const std::lock_guard lock(watchMutex_);
  watched_.erase(&batches);
}

void Gpu::remind() {
  if (!reminded_.exchange(true)) reminder_.ring();
}

void Gpu::cleanUpLater(std::function<bool()> attempt) noexcept {
  const auto succeeds = [](const std::function<bool()>& each) {
    try {
      return each();
    } catch (const Error&) {
      return false;
    }
  };
  const std::lock_guard lock(cleanUpMutex_);
  cleanUps_.push_back(std::move(attempt));
  std::erase_if(cleanUps_, succeeds);
}

void Gpu::finishAtExit() {
  struct Finisher {
    ~Finisher() {
      const uint64_t deadline = nanosecondsNow() + 5'000'000'000;
      if (processId() != process || onlyThisThreadIsLeft()) return;
      const std::lock_guard lock(gpu.watchMutex_);
      pollUntil([&] { return std::ranges::none_of(gpu.watched_, &Batches::isRunning) || nanosecondsNow() > deadline; });
    }

    Gpu& gpu;
    uint32_t process = processId();
  };
  static const Finisher finisher{*this};
}

void Gpu::refreshHostMemory() {
  const std::lock_guard lock(refresher_->mutex);
  if (refresher_->isIdle()) refresher_->submitBarrierForHost();
}

void Gpu::submitWhenReminded() {
  constexpr std::chrono::microseconds kPatience(100);
  constexpr unsigned kRoundsBeforeRefresh = 4;
  // Waking this thread costs a launch as much as a submission does, so it stays awake for a while.
  constexpr unsigned kIdleRoundsBeforeSleep = 20;
  for (unsigned roundsOfPolling = 0, idleRounds = kIdleRoundsBeforeSleep;;) {
    if (idleRounds == kIdleRoundsBeforeSleep) reminder_.waitUntil([this] { return reminded_.load(); });
    std::this_thread::sleep_for(kPatience);
    idleRounds = reminded_.exchange(false) ? 0 : idleRounds + 1;
    if (idleRounds != 0) continue;
    unlessExiting([&] {
      const std::lock_guard lock(watchMutex_);
      for (Batches* batches : watched_) batches->submitUnlessBusy();
      const bool polls = refresher_ && !lost_ && std::ranges::any_of(watched_, &Batches::mayWaitForHost);
      roundsOfPolling = polls ? roundsOfPolling + 1 : 0;
      if (!polls) return;
      if (roundsOfPolling % kRoundsBeforeRefresh == 0) refreshHostMemory();
      remind();
    });
  }
}

}  // namespace rewarp::device::vulkan
