#pragma once

#include "driver/device/vulkan/gpu.h"

// A submission costs as much as several launches, so a stream's commands are gathered in *batches*. The first launch
// after a wait is submitted alone, so that the GPU starts at once, and each later batch may be twice as long. One that
// is left open is submitted by a timer.
namespace rewarp::device::vulkan {

/// Counts a stream's finished batches. Once the device is lost, all count as finished.
class Timeline {
 public:
  Timeline(Gpu& gpu, HardwareQueue& queue);
  ~Timeline();
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

  /// Whether its work is done. The batch says so itself in the host's memory, which is quicker than asking the driver.
  bool hasReached(uint64_t batch);
  /// Whether the driver has let go of it too.
  bool hasRetired(uint64_t batch);
  /// Ends a batch.
  void announce(VkCommandBuffer commands, uint64_t batch) const;
  /// For one that has been submitted.
  void wait(uint64_t batch);
  void waitForRetirement(uint64_t batch);
  VkSemaphore handle() const { return handle_; }

  Gpu& gpu;
  HardwareQueue& queue;

 private:
  bool isAnnounced(uint64_t batch) const;

  const std::shared_ptr<const Address> word_;  ///< The low half of the last finished batch's number.
  const std::pair<VkBuffer, uint64_t> placeOfWord_;
  VkSemaphore handle_ = VK_NULL_HANDLE;
  std::atomic<uint64_t> retired_ = 0;
};

/// Each command runs after the one before it. The caller holds `mutex` for all but `submitUnlessBusy`,
/// `isRunning` and `mayWaitForHost`.
class Batches {
 public:
  Batches(Gpu& gpu, HardwareQueue& queue);
  /// Waits for them.
  ~Batches();

  /// Where to write the next command, after which `finishCommand` is due.
  VkCommandBuffer startCommand();
  /// `threads` is what it launches, which stands in for its time.
  void finishCommand(uint64_t threads);
  /// Until the commands so far are finished.
  void keep(std::shared_ptr<const void> resource);
  /// Later commands wait for a submitted batch of another stream of the same device.
  void follow(const std::shared_ptr<Timeline>& other, uint64_t batch);

  /// The open command may go round a loop until the host writes something.
  void notePolling();
  bool mayWaitForHost() const { return !timeline->hasReached(lastPolling_); }
  /// A batch with no work, after which the host and the device see each other's writes.
  void submitBarrierForHost();

  /// Gives the number of the last batch.
  uint64_t submit();
  void submitUnlessBusy() noexcept;
  bool isIdle();
  bool isRunning();

  /// Systems reset a GPU whose submission takes a few seconds, so no batch launches many more threads than this.
  uint64_t mostThreads() const { return uint64_t{gpu_.adapter.info.processors} << 19; }

  const std::shared_ptr<Timeline> timeline;
  std::mutex mutex;

 private:
  struct Batch {
    VkCommandBuffer commands = nullptr;
    uint64_t number = 0;
    std::vector<std::shared_ptr<const void>> kept;
  };

  /// Lets go of what retired batches have kept.
  void tidy();

  Gpu& gpu_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  Batch open_;
  uint32_t commands_ = 0, mostCommands_ = 1;
  uint64_t threads_ = 0, submitted_ = 0;
  std::atomic<uint64_t> lastPolling_ = 0;
  std::vector<VkSemaphore> awaited_;
  std::vector<uint64_t> awaitedBatches_;
  std::deque<Batch> running_;
  std::vector<VkCommandBuffer> spare_;
};

}  // namespace rewarp::device::vulkan
