#pragma once

#include <atomic>

#include "driver/device/vulkan/gpu.h"

// A batch says that it is done by writing its number to the host's memory. A semaphore would tell the driver too, but
// signalling one interrupts the processor, which can take twice as long as a launch. So the semaphore is signalled only
// now and then: to let go of old batches, for a thread that sleeps, and where other streams wait on the GPU.
namespace rewarp::device::vulkan {

/// Submits a stream's batches, and counts the finished ones. Once the device is lost, all count as finished.
/// Safe on any thread.
class Timeline {
 public:
  /// A batch of another stream, for which `canBeAwaited` holds.
  struct Awaited {
    std::shared_ptr<Timeline> timeline;
    uint64_t batch = 0;
  };

  Timeline(Gpu& gpu, HardwareQueue& queue);
  ~Timeline();
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

  /// Ends the commands, and gives their number. One thread at a time.
  uint64_t submit(VkCommandBuffer commands, const Awaited& awaited);
  uint64_t submitted() const { return submitted_; }

  /// Whether its work is done.
  bool hasReached(uint64_t batch);
  /// Whether the driver is known to have let go of it too.
  bool hasRetired(uint64_t batch);
  /// These three are for a batch that has been submitted. The first makes sure that it will retire.
  void signal(uint64_t batch);
  void wait(uint64_t batch);
  void waitForRetirement(uint64_t batch);
  /// Whether the GPU can wait for it. Asking makes that so for all later batches.
  bool canBeAwaited(uint64_t batch);

  Gpu& gpu;

 private:
  void announce(VkCommandBuffer commands, uint64_t batch) const;
  bool isAnnounced(uint64_t batch) const;
  /// With the queue's mutex held.
  VkResult send(VkCommandBuffer commands, const Awaited& awaited, bool signals);
  void sleepUntilSignalled(uint64_t batch, uint64_t nanoseconds);

  HardwareQueue& queue_;
  const std::shared_ptr<const Address> word_;  ///< The low half of the last finished batch's number.
  const std::pair<VkBuffer, uint64_t> placeOfWord_;
  VkSemaphore handle_ = VK_NULL_HANDLE;
  std::atomic<uint64_t> submitted_ = 0, retired_ = 0;
  std::atomic<uint64_t> lastSending_ = 0;  ///< In nanoseconds.
  // The queue's mutex is for these two.
  uint64_t signalled_ = 0;
  uint64_t firstAwaitable_ = UINT64_MAX;
};

/// Orders all that the earlier stages have written before some accesses of the later ones.
void order(VkCommandBuffer commands, VkPipelineStageFlags earlier, VkPipelineStageFlags later, VkAccessFlags accesses);

}  // namespace rewarp::device::vulkan
