#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <set>

#include "driver/device/gpu/kernel.h"
#include "driver/device/vulkan/memory.h"
#include "support/threads.h"

namespace rewarp::device::vulkan {

class Batches;
class VulkanKernel;

/// Streams take turns at these.
struct HardwareQueue {
  VkQueue handle = nullptr;
  std::mutex mutex;
};

/// A place for one reading of the device's clock.
struct Timestamp {
  VkQueryPool pool = VK_NULL_HANDLE;
  uint32_t index = 0;
};

/// A device that is in use, and what its queues share. It is never closed, as kernels may run while the process exits.
class Gpu {
 public:
  explicit Gpu(const Adapter& described);
  ~Gpu();

  HardwareQueue& chooseQueue(bool urgent);
  std::shared_ptr<const Timestamp> borrowTimestamp();

  /// Whether the result is success. Losing the device is not an error here, but is remembered.
  bool survives(VkResult result, std::string_view action);
  bool isLost() const { return lost_; }

  /// While batches are watched, another thread submits what they have left open, soon after each `remind`.
  void watch(Batches& batches);
  void unwatch(Batches& batches);
  void remind();
  /// Calls `attempt` now, and with each later one, until it gives true.
  void cleanUpLater(std::function<bool()> attempt) noexcept;
  /// Gives the watched batches a few seconds to finish when the process exits.
  void finishAtExit();

  const Adapter& adapter;
  const VkDevice device;
  const VkPipelineLayout layout;
  codegen::spirv::Target target;  ///< Changes only while the device is probed.
  Memory memory;
  gpu::TrapTable traps;
  std::unique_ptr<VulkanKernel> transfer;

 private:
  void submitWhenReminded();
  /// Lets a kernel that waits for the host see what that has written, and the other way round.
  void refreshHostMemory();

  std::deque<HardwareQueue> queues_;
  std::atomic<uint32_t> streams_ = 0;
  std::atomic<bool> lost_ = false, reminded_ = false;
  Doorbell reminder_;
  std::mutex timestampMutex_, watchMutex_, cleanUpMutex_;
  std::vector<Timestamp> timestamps_;
  std::set<Batches*> watched_;
  std::vector<std::function<bool()>> cleanUps_;
  std::unique_ptr<Batches> refresher_;  ///< With the last queue to itself, where Adapter::cachesHostMemory.
  Thread submitter_;
};

}  // namespace rewarp::device::vulkan
