#pragma once

#include "compiler/codegen/spirv/target.h"
#include "driver/device/device.h"
#include "driver/device/vulkan/api.h"

namespace rewarp::device::vulkan {

/// What a driver says of one physical device. Its structures point at each other, so it stays where it is.
class Adapter {
 public:
  /// Throws NoDevice, naming what the device lacks.
  explicit Adapter(VkPhysicalDevice device);
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;

  bool isSoftware() const { return properties.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  const VkPhysicalDeviceLimits& limits() const { return properties.properties.limits; }
  bool canPlaceMappings() const { return placing_.memoryMapPlaced != 0 && placing_.memoryUnmapReserve != 0; }
  /// Zero if the host's memory cannot be imported.
  uint64_t importAlignment() const { return importing_.minImportedHostPointerAlignment; }
  uint64_t largestBuffer() const { return properties13_.maxBufferSize; }
  /// Whether a pipeline must ask for the target's size of subgroup.
  bool choosesSubgroupSize() const { return properties13_.minSubgroupSize != properties13_.maxSubgroupSize; }
  /// Whether it can write a word after earlier commands, more cheaply than a fill does.
  bool writesMarkers() const { return writesMarkers_; }
  uint64_t freeBytes() const;
  /// Changes with whatever decides the driver's machine code.
  std::string identity() const;
  /// Those of the products that it lists, whose layouts probe.h must still find.
  std::vector<ir::MatrixKind> listedProducts() const;

  /// Enables every feature that `target` counts on.
  VkDevice createDevice() const;

  const VkPhysicalDevice handle;
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t heap = 0;  ///< Of the device's own memory.
  uint32_t queueFamily = 0;
  VkQueueFamilyProperties queues{};
  Info info;
  /// Until it is probed, its floats are taken to fuse, and to flush unless a mode keeps subnormals.
  codegen::spirv::Target target;
  /// Its exit handlers crash in a forked child, and leave the parent hanging.
  bool breaksWhenForksExit() const { return hasNvidiasDriver(); }
  /// A kernel sees what the host writes only after some barrier, which may be one of another queue.
  bool cachesHostMemory() const { return hasNvidiasDriver() && queues.queueCount > 2; }

 private:
  bool hasNvidiasDriver() const { return properties12_.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY; }
  /// Enables the extension if the driver has it.
  bool use(const char* extension);
  void askForFeatures();
  void askForProperties();
  void refuseIfLacking() const;
  void chooseQueues();
  void describeDevice();
  void describeSubgroups();
  void describeTarget();
  void describeFloats();

  std::vector<VkExtensionProperties> offered_;
  std::vector<const char*> extensions_;
  bool hasBudget_ = false, writesMarkers_ = false;

  VkPhysicalDeviceFeatures2 features_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features features11_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features features12_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features features13_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR aliasing_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR};
  VkPhysicalDeviceShaderMaximalReconvergenceFeaturesKHR reconverging_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_MAXIMAL_RECONVERGENCE_FEATURES_KHR};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT floatAtomics_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
  VkPhysicalDeviceShaderClockFeaturesKHR clocks_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CLOCK_FEATURES_KHR};
  VkPhysicalDeviceShaderFmaFeaturesKHR fusing_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FMA_FEATURES_KHR};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceMapMemoryPlacedFeaturesEXT placing_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAP_MEMORY_PLACED_FEATURES_EXT};

  VkPhysicalDeviceVulkan11Properties properties11_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties properties12_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties properties13_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceExternalMemoryHostPropertiesEXT importing_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
  VkPhysicalDevicePCIBusInfoPropertiesEXT bus_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  VkPhysicalDeviceShaderCoreProperties2AMD amdCores_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidiaCores_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
};

}  // namespace rewarp::device::vulkan
