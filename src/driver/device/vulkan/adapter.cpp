#include "driver/device/vulkan/adapter.h"

#include <algorithm>
#include <cstring>

#include "compiler/codegen/gpu/target.h"
#include "driver/device/vulkan/vulkan.h"
#include "support/environment.h"
#include "support/log.h"
#include "support/threads.h"

namespace rewarp::device::vulkan {
namespace {

constexpr uint32_t kAmd = 0x1002, kNvidia = 0x10de;
constexpr uint32_t kMostQueues = 5;
/// Only AMD's and NVIDIA's drivers tell.
constexpr uint32_t kGuessedProcessors = 16;

template <class Head, class Link>
void chain(Head& head, Link& link) {
  link.pNext = std::exchange(head.pNext, &link);
}

/// Whether a variable with two values has the one that is not the default.
bool isSetTo(const char* variable, std::string_view usual, std::string_view other) {
  const std::string choice = environment(variable).value_or(std::string(usual));
  if (choice != usual && choice != other)
    warnOnce(format("ignoring {}={}: use {} or {}", variable, choice, usual, other));
  return choice == other;
}

}  // namespace

Adapter::Adapter(VkPhysicalDevice device)
    : handle(device),
      offered_(enumerate(VkExtensionProperties{}, vk().EnumerateDeviceExtensionProperties, device, nullptr)) {
  vk().GetPhysicalDeviceProperties2(handle, &properties);
  if (properties.properties.apiVersion < VK_API_VERSION_1_3)
    fail(Status::NoDevice, "the driver of {} is older than Vulkan 1.3", properties.properties.deviceName);
  askForFeatures();
  askForProperties();
  refuseIfLacking();
  chooseQueues();
  describeSubgroups();
  describeTarget();
  describeFloats();
  describeDevice();
}

// REWARP_VULKAN_WITHOUT lets one driver stand for poorer ones.
static bool isWithheld(std::string_view name) {
  return format(",{},", environment("REWARP_VULKAN_WITHOUT").value_or("")).find(format(",{},", name)) !=
         std::string::npos;
}

bool Adapter::use(const char* extension) {
  const auto isIt = [&](const VkExtensionProperties& each) { return std::strcmp(each.extensionName, extension) == 0; };
  if (std::ranges::none_of(offered_, isIt) || isWithheld(extension)) return false;
  extensions_.push_back(extension);
  return true;
}

void Adapter::askForFeatures() {
  chain(features_, features11_);
  chain(features_, features12_);
  chain(features_, features13_);
  if (use(VK_KHR_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_EXTENSION_NAME)) chain(features_, aliasing_);
  if (use(VK_KHR_SHADER_MAXIMAL_RECONVERGENCE_EXTENSION_NAME)) chain(features_, reconverging_);
  if (use(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME)) chain(features_, floatAtomics_);
  if (use(VK_KHR_SHADER_CLOCK_EXTENSION_NAME)) chain(features_, clocks_);
  if (use(VK_KHR_SHADER_FMA_EXTENSION_NAME)) chain(features_, fusing_);
  if (use(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) chain(features_, matrices_);
  if (use(VK_KHR_MAP_MEMORY_2_EXTENSION_NAME) && use(VK_EXT_MAP_MEMORY_PLACED_EXTENSION_NAME))
    chain(features_, placing_);
  writesMarkers_ = use(VK_AMD_BUFFER_MARKER_EXTENSION_NAME);
  vk().GetPhysicalDeviceFeatures2(handle, &features_);
  if (isWithheld("shaderFloat64")) features_.features.shaderFloat64 = VK_FALSE;
  if (isWithheld("shaderFloat16")) features12_.shaderFloat16 = VK_FALSE;
  if (isWithheld("shaderSharedInt64Atomics")) features12_.shaderSharedInt64Atomics = VK_FALSE;
  // All the others cost nothing to enable.
  features_.features.robustBufferAccess = features13_.robustImageAccess = VK_FALSE;
  features11_.protectedMemory = matrices_.cooperativeMatrixRobustBufferAccess = VK_FALSE;
  features12_.bufferDeviceAddressCaptureReplay = features12_.bufferDeviceAddressMultiDevice = VK_FALSE;
}

void Adapter::askForProperties() {
  chain(properties, properties11_);
  chain(properties, properties12_);
  chain(properties, properties13_);
  if (use(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME)) chain(properties, importing_);
  if (use(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) chain(properties, bus_);
  if (use(VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME) && use(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME))
    chain(properties, amdCores_);
  if (use(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(properties, nvidiaCores_);
  hasBudget_ = use(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  vk().GetPhysicalDeviceProperties2(handle, &properties);
  VkPhysicalDeviceMemoryProperties2 found{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  vk().GetPhysicalDeviceMemoryProperties2(handle, &found);
  memory = found.memoryProperties;
  const auto rankOf = [](const VkMemoryHeap& each) {
    return std::pair(each.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT, each.size);
  };
  heap = std::ranges::max_element(memory.memoryHeaps, memory.memoryHeaps + memory.memoryHeapCount, {}, rankOf) -
         memory.memoryHeaps;
}

void Adapter::refuseIfLacking() const {
  const std::pair<const char*, bool> needs[] = {
      {"shaderInt64", features_.features.shaderInt64},
      {"shaderInt16", features_.features.shaderInt16},
      {"shaderInt8", features12_.shaderInt8},
      {"storageBuffer16BitAccess", features11_.storageBuffer16BitAccess},
      {"storageBuffer8BitAccess", features12_.storageBuffer8BitAccess},
      {"shaderSignedZeroInfNanPreserveFloat32", properties12_.shaderSignedZeroInfNanPreserveFloat32},
      {"VK_EXT_external_memory_host or VK_EXT_map_memory_placed", importAlignment() != 0 || canPlaceMappings()}};
  for (const auto& [name, isThere] : needs) {
    if (!isThere) fail(Status::NoDevice, "the Vulkan driver of {} lacks {}", properties.properties.deviceName, name);
  }
}

// A family without graphics has more queues on most GPUs, and leaves the desktop's alone.
void Adapter::chooseQueues() {
  const auto families = enumerate(VkQueueFamilyProperties{}, vk().GetPhysicalDeviceQueueFamilyProperties, handle);
  const auto best = std::ranges::max_element(families, {}, [](const VkQueueFamilyProperties& family) {
    return std::pair((family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0, (family.queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0);
  });
  if (best == families.end()) fail(Status::NoDevice, "{} has no queues", properties.properties.deviceName);
  queueFamily = best - families.begin();
  queues = families[queueFamily];
  queues.queueCount = std::min(queues.queueCount, kMostQueues);
}

void Adapter::describeSubgroups() {
  const uint32_t vendor = properties.properties.vendorID;
  constexpr VkSubgroupFeatureFlags kOperations = VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const bool canChoose = (properties13_.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  const uint32_t size = std::clamp(ir::kWarpSize, properties13_.minSubgroupSize, properties13_.maxSubgroupSize);
  target.hasMaximalReconvergence = reconverging_.shaderMaximalReconvergence != 0;
  // A Radeon's lanes have no other way to run than together.
  const bool reconverges = target.hasMaximalReconvergence || vendor == kAmd;
  const bool serves = (size == 32 || size == 64) && (canChoose || !choosesSubgroupSize()) && reconverges &&
                      (properties11_.subgroupSupportedOperations & kOperations) == kOperations;
  target.subgroupSize = serves && !isWithheld("subgroups") ? size : 0;
  target.independentSubgroups = (vendor == kAmd || vendor == kNvidia) && !isWithheld("independentSubgroups");
}

void Adapter::describeTarget() {
  target.sharedBytes = limits().maxComputeSharedMemorySize;
  target.pushBytes = std::min(limits().maxPushConstantsSize, codegen::spirv::kMostPushBytes);
  target.aliasesShared =
      aliasing_.workgroupMemoryExplicitLayout8BitAccess != 0 && aliasing_.workgroupMemoryExplicitLayout16BitAccess != 0;
  target.biased = !isSoftware();
  target.checksAddresses = isSetTo("REWARP_VULKAN_ADDRESSES", "unchecked", "checked") || isSoftware();
  target.hasWideAtomics = features12_.shaderBufferInt64Atomics != 0;
  target.hasWideSharedAtomics = features12_.shaderSharedInt64Atomics != 0 && target.aliasesShared;
  target.addsSingles = floatAtomics_.shaderBufferFloat32AtomicAdd != 0;
  target.addsSharedSingles = floatAtomics_.shaderSharedFloat32AtomicAdd != 0 && target.aliasesShared;
  target.addsDoubles = floatAtomics_.shaderBufferFloat64AtomicAdd != 0 && features_.features.shaderFloat64 != 0;
  target.atomicsFlush = target.ordersZeros = hasNvidiasDriver();
  target.hasDeviceClock = clocks_.shaderDeviceClock != 0;
  target.hasSubgroupClock = clocks_.shaderSubgroupClock != 0;
}

void Adapter::describeFloats() {
  const VkPhysicalDeviceVulkan12Properties& is = properties12_;
  target.quickFloats = isSetTo("REWARP_VULKAN_FLOATS", "exact", "quick");
  target.halves = {.exists = features12_.shaderFloat16 != 0 && is.shaderSignedZeroInfNanPreserveFloat16 != 0 &&
                             is.shaderRoundingModeRTEFloat16 != 0,
                   .hasFmaInstruction = fusing_.shaderFmaFloat16 != 0,
                   .hasKeepingMode = is.shaderDenormPreserveFloat16 != 0,
                   .hasNearestMode = true};
  target.singles = {.exists = true,
                    .hasFmaInstruction = fusing_.shaderFmaFloat32 != 0,
                    .hasKeepingMode = is.shaderDenormPreserveFloat32 != 0,
                    .hasFlushingMode = is.shaderDenormFlushToZeroFloat32 != 0 &&
                                       is.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE,
                    .hasNearestMode = is.shaderRoundingModeRTEFloat32 != 0};
  target.flushesWithoutModes = hasNvidiasDriver() && !target.singles.hasFlushingMode;
  target.doubles = {.exists = features_.features.shaderFloat64 != 0 && is.shaderSignedZeroInfNanPreserveFloat64 != 0,
                    .hasFmaInstruction = fusing_.shaderFmaFloat64 != 0,
                    .hasKeepingMode = is.shaderDenormPreserveFloat64 != 0,
                    .hasNearestMode = is.shaderRoundingModeRTEFloat64 != 0};
  for (codegen::spirv::FloatSupport* support : {&target.halves, &target.singles, &target.doubles}) {
    support->keepsSubnormals = support->fmaKeepsSubnormals = support->hasKeepingMode;
    support->fuses = support->exists && !isWithheld("fma");
  }
  if (!target.halves.hasKeepingMode && !isSoftware()) target.halves = {};
}

void Adapter::describeDevice() {
  const uint32_t counted = amdCores_.activeComputeUnitCount + nvidiaCores_.shaderSMCount;
  info.name = properties.properties.deviceName;
  info.architecture = listedProducts().empty() ? kVulkanArchitecture : kVulkanMatrixArchitecture;
  info.memoryBytes = memory.memoryHeaps[heap].size;
  info.processors = counted != 0 ? counted : isSoftware() ? usableCores() : kGuessedProcessors;
  info.pciDomain = bus_.pciDomain;
  info.pciBus = bus_.pciBus;
  info.pciDevice = bus_.pciDevice;
  info.integrated = properties.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  info.hostAtomics = isSoftware();
  info.cooperativeLaunches = false;
  info.stackBytes = codegen::gpu::kDefaultStackBytes;
  // Programs give up on a GPU that has less than any of NVIDIA's.
  const uint32_t sharedBytes = std::clamp<uint32_t>(target.sharedBytes, 48 << 10, info.capacity.sharedBytesPerBlock);
  info.capacity.sharedBytesPerBlock = sharedBytes;
}

uint64_t Adapter::freeBytes() const {
  if (!hasBudget_) return info.memoryBytes;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 found{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
  vk().GetPhysicalDeviceMemoryProperties2(handle, &found);
  const uint64_t allowed = std::min<uint64_t>(budget.heapBudget[heap], info.memoryBytes);
  return allowed - std::min<uint64_t>(allowed, budget.heapUsage[heap]);
}

std::string Adapter::identity() const {
  const VkPhysicalDeviceProperties& device = properties.properties;
  return format("Vulkan pipeline 1: {} {} {} ", device.vendorID, device.deviceID, device.driverVersion) +
         std::string(std::begin(device.pipelineCacheUUID), std::end(device.pipelineCacheUUID));
}

std::vector<ir::MatrixKind> Adapter::listedProducts() const {
  std::vector<ir::MatrixKind> kinds;
  if (matrices_.cooperativeMatrix == 0 || target.subgroupSize != ir::kWarpSize) return kinds;
  for (const auto& product :
       enumerate(VkCooperativeMatrixPropertiesKHR{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR},
                 vk().GetPhysicalDeviceCooperativeMatrixPropertiesKHR, handle)) {
    const auto is = [&](uint32_t depth, VkComponentTypeKHR factors, VkComponentTypeKHR sums) {
      return product.MSize == 16 && product.NSize == 8 && product.KSize == depth && product.AType == factors &&
             product.BType == factors && product.CType == sums && product.ResultType == sums &&
             product.saturatingAccumulation == 0 && product.scope == VK_SCOPE_SUBGROUP_KHR;
    };
    if (is(16, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR)) kinds.push_back(ir::MatrixKind::F16);
    if (is(32, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR)) kinds.push_back(ir::MatrixKind::S8S8);
  }
  return kinds;
}

VkDevice Adapter::createDevice() const {
  const std::vector<float> priorities(queues.queueCount, 0.5F);
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = queueFamily,
                                      .queueCount = queues.queueCount,
                                      .pQueuePriorities = priorities.data()};
  const VkDeviceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &features_,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = static_cast<uint32_t>(extensions_.size()),
                                  .ppEnabledExtensionNames = extensions_.data()};
  VkDevice device = nullptr;
  check(vk().CreateDevice(handle, &wanted, nullptr, &device), format("open {}", info.name));
  return device;
}

}  // namespace rewarp::device::vulkan
