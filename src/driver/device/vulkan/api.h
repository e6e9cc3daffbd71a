#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

#include "support/error.h"

namespace rewarp::device::vulkan {

#define REWARP_VULKAN_FUNCTIONS(F)                   \
  F(EnumeratePhysicalDevices)                        \
  F(EnumerateDeviceExtensionProperties)              \
  F(GetPhysicalDeviceProperties2)                    \
  F(GetPhysicalDeviceFeatures2)                      \
  F(GetPhysicalDeviceMemoryProperties2)              \
  F(GetPhysicalDeviceQueueFamilyProperties)          \
  F(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  F(CreateDevice)                                    \
  F(GetDeviceQueue)                                  \
  F(QueueSubmit)                                     \
  F(AllocateMemory)                                  \
  F(FreeMemory)                                      \
  F(MapMemory)                                       \
  F(MapMemory2KHR)                                   \
  F(UnmapMemory2KHR)                                 \
  F(GetMemoryHostPointerPropertiesEXT)               \
  F(CreateBuffer)                                    \
  F(DestroyBuffer)                                   \
  F(GetBufferMemoryRequirements)                     \
  F(BindBufferMemory)                                \
  F(GetBufferDeviceAddress)                          \
  F(CreateShaderModule)                              \
  F(DestroyShaderModule)                             \
  F(CreatePipelineLayout)                            \
  F(CreatePipelineCache)                             \
  F(GetPipelineCacheData)                            \
  F(DestroyPipelineCache)                            \
  F(CreateComputePipelines)                          \
  F(DestroyPipeline)                                 \
  F(CreateSemaphore)                                 \
  F(DestroySemaphore)                                \
  F(GetSemaphoreCounterValue)                        \
  F(WaitSemaphores)                                  \
  F(CreateQueryPool)                                 \
  F(GetQueryPoolResults)                             \
  F(CreateCommandPool)                               \
  F(DestroyCommandPool)                              \
  F(AllocateCommandBuffers)                          \
  F(BeginCommandBuffer)                              \
  F(EndCommandBuffer)                                \
  F(CmdBindPipeline)                                 \
  F(CmdPushConstants)                                \
  F(CmdDispatch)                                     \
  F(CmdPipelineBarrier)                              \
  F(CmdWriteBufferMarkerAMD)                         \
  F(CmdFillBuffer)                                   \
  F(CmdResetQueryPool)                               \
  F(CmdWriteTimestamp)

/// The system's Vulkan loader, with our one instance. Neither is ever closed.
struct Api {
  VkInstance instance = nullptr;

#define REWARP_DECLARE(name) PFN_vk##name name = nullptr;
  REWARP_VULKAN_FUNCTIONS(REWARP_DECLARE)
#undef REWARP_DECLARE
};

/// Throws NoDevice if there is no loader or no driver.
const Api& vk();

Error lostDevice();

/// Throws, saying that we could not do `action`.
void check(VkResult result, std::string_view action);

/// For the functions that are called once for a count and once for the items.
template <class Item, class Function, class... Arguments>
std::vector<Item> enumerate(const Item& blank, Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count, blank);
  function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

}  // namespace rewarp::device::vulkan
