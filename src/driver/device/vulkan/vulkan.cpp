#include "driver/device/vulkan/vulkan.h"

#include <algorithm>

#include "driver/device/backlog.h"
#include "driver/device/transfer.h"
#include "driver/device/vulkan/kernel.h"
#include "driver/device/vulkan/probe.h"
#include "driver/device/vulkan/queue.h"
#include "support/draws.h"
#include "support/environment.h"
#include "support/folder.h"
#include "support/forks.h"
#include "support/log.h"
#include "support/platform.h"

namespace rewarp::device {
namespace vulkan {
namespace {

/// It opens its GPU at the first use, so that listing devices costs little.
class VulkanDevice final : public Device {
 public:
  explicit VulkanDevice(const Adapter& adapter) : adapter_(adapter) {}

  const Adapter& adapter() const { return adapter_; }
  const Info& info() const override { return adapter_.info; }
  uint64_t freeBytes() override { return adapter_.freeBytes(); }

  Address allocate(size_t bytes, MemoryKind kind) override {
    return gpu().memory.allocate(bytes, kind == MemoryKind::Device ? Pool::Device : Pool::Host);
  }
  void release(Address address, size_t bytes, MemoryKind) override { gpu().memory.release(address, bytes); }
  Address pin(void* memory, size_t bytes) override { return gpu().memory.pin(memory, bytes); }
  void unpin(void* memory) override { gpu().memory.unpin(memory); }

  std::unique_ptr<Queue> createQueue() override { return vulkan::createQueue(gpu(), false); }
  std::unique_ptr<Queue> createUrgentQueue() override { return vulkan::createQueue(gpu(), true); }
  std::unique_ptr<Kernel> load(ir::Kernel kernel) override {
    return std::make_unique<VulkanKernel>(gpu(), std::move(kernel));
  }

 private:
  Gpu& gpu() {
    if (ready_) return *gpu_;
    const std::lock_guard lock(mutex_);
    if (gpu_ == nullptr) gpu_ = new Gpu(adapter_);
    if (!ready_) {
      probe(*gpu_);
      gpu_->transfer = std::make_unique<VulkanKernel>(*gpu_, Transfer::kernel());
      // A software driver compiles as it runs, with parts of LLVM that the probe has just set to be destroyed at exit.
      if (adapter_.isSoftware()) gpu_->finishAtExit();
      if (adapter_.breaksWhenForksExit()) endForksBeforeEarlierHandlers();
      ready_ = true;
    }
    return *gpu_;
  }

  const Adapter& adapter_;
  std::mutex mutex_;
  Gpu* gpu_ = nullptr;
  std::atomic<bool> ready_ = false;
};

/// Vulkan's loader starts every installed driver, and Mesa's for the CPU brings a whole LLVM into the process.
bool mayHaveGpu() {
  const bool rendersOnGpu = std::ranges::any_of(listFolder("/dev/dri"),
                                                [](const FileFacts& node) { return node.name.starts_with("renderD"); });
  return kOnWindows || rendersOnGpu || factsOf("/proc/driver/nvidia") || environment("REWARP_VULKAN_LOADER");
}

int rankOf(const Adapter* adapter) { return adapter->isSoftware() ? 2 : adapter->info.integrated ? 1 : 0; }

}  // namespace
}  // namespace vulkan

std::vector<std::unique_ptr<Device>> openVulkan(Vulkans which) {
  using namespace vulkan;
  std::vector<const Adapter*> adapters;
  std::string reason = "Vulkan has no GPU";
  if (which == Vulkans::Gpus && !mayHaveGpu()) throw Error(Status::NoDevice, reason);
  std::vector<VkPhysicalDevice> handles;
  startVendor([&] { handles = enumerate(VkPhysicalDevice{}, vk().EnumeratePhysicalDevices, vk().instance); });
  for (const VkPhysicalDevice handle : handles) {
    try {
      adapters.push_back(new Adapter(handle));
    } catch (const Error& error) {
      debug(reason = error.what());
    }
  }
  std::ranges::stable_sort(adapters, {}, rankOf);
  const bool hasGpu = !adapters.empty() && !adapters[0]->isSoftware();
  std::vector<std::unique_ptr<Device>> devices;
  for (const Adapter* adapter : adapters) {
    if (!adapter->isSoftware() || which == Vulkans::All || (which == Vulkans::Best && !hasGpu))
      devices.push_back(std::make_unique<VulkanDevice>(*adapter));
  }
  if (devices.empty()) throw Error(Status::NoDevice, reason);
  stopBacklogsAtExit();
  return devices;
}

void compileForVulkan(ir::Kernel kernel) {
  using namespace vulkan;
  static Gpu& gpu = *new Gpu(static_cast<VulkanDevice&>(*openVulkan(Vulkans::Best)[0]).adapter());
  const Launch launch{.block = {std::min(kernel.maxThreads, 128U)}, .dynamicSharedBytes = 1024};
  VulkanKernel(gpu, std::move(kernel)).pipelineFor(launch);
}

}  // namespace rewarp::device
