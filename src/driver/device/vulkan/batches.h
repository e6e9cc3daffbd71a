#pragma once

#include "driver/device/vulkan/timeline.h"

// A submission costs as much as several launches, so a stream's commands are gathered in *batches*. The first launch
// after a wait is submitted alone, so that the GPU starts at once, and each later batch may be twice as long. One that
// is left open is submitted by a timer.
namespace rewarp::device::vulkan {

/// Each command runs after the one before it. The caller holds `mutex` for all but `submitUnlessBusy`,
/// `isRunning` and `mayWaitForHost`.
class Batches {
 public:
  Batches(Gpu& gpu, HardwareQueue& queue);
  /// Waits for them.
  ~Batches();

  /// Where to write the next command, after which `finishCommand` is due.
  VkCommandBuffer startCommand();
  /// `threads` is what it launches, which stands in for its time. A brief command is not worth a submission.
  void finishCommand(uint64_t threads, bool isBrief = false);
  /// Both until the commands so far are finished. The first is for what the driver sees them use.
  void keep(std::shared_ptr<const void> object);
  void keepMemory(std::shared_ptr<const Address> memory);
  /// Later commands wait for a batch of another stream of the same device.
  void follow(Timeline::Awaited other);

  /// The open command may go round a loop until the host writes something.
  void notePolling();
  bool mayWaitForHost() const { return !timeline->hasReached(lastPolling_); }
  /// A batch with no work, after which the host and the device see each other's writes.
  void submitBarrierForHost();

  /// Gives the number of the last batch.
  uint64_t submit();
  void submitUnlessBusy() noexcept;
  /// Does now what the next command would have to do first.
  void prepare();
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
    std::vector<std::shared_ptr<const void>> objects, memory;
  };

  Batch& latest() { return open_.commands != nullptr || running_.empty() ? open_ : running_.back(); }
  VkCommandBuffer beginCommands();
  /// Lets go of what earlier batches no longer need.
  void tidy();

  Gpu& gpu_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  Batch open_;
  uint32_t commands_ = 0, mostCommands_ = 1;
  uint64_t threads_ = 0;
  std::atomic<uint64_t> lastPolling_ = 0;
  Timeline::Awaited awaited_;  ///< By the open batch.
  std::deque<Batch> running_;
  size_t finished_ = 0;  ///< So many of those are known to be done, and have given up their memory.
  std::vector<VkCommandBuffer> spare_;
  VkCommandBuffer next_ = nullptr;  ///< Has been begun while the GPU was busy.
};

}  // namespace rewarp::device::vulkan
