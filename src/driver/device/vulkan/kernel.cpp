#include "driver/device/vulkan/kernel.h"

#include <algorithm>
#include <bit>

#include "compiler/codegen/cache.h"
#include "compiler/codegen/spirv/interleave.h"
#include "compiler/ir/analysis/polling.h"
#include "support/bits.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/stack.h"
#include "support/symbol.h"

namespace rewarp::device::vulkan {
namespace {

using codegen::spirv::Target;
using codegen::spirv::Variant;

/// Destroys a handle of the device's at the end of a scope.
template <class Handle, class Destroy>
struct Scoped {
  ~Scoped() { destroy(device, handle, nullptr); }

  VkDevice device;
  Destroy destroy;
  Handle handle = VK_NULL_HANDLE;
};

std::string contentOf(VkDevice device, VkPipelineCache cache) {
  size_t bytes = 0;
  vk().GetPipelineCacheData(device, cache, &bytes, nullptr);
  std::string content(bytes, '\0');
  return vk().GetPipelineCacheData(device, cache, &bytes, content.data()) == VK_SUCCESS ? content.substr(0, bytes) : "";
}

// Each pipeline has a cache of its own, which is one entry of the kernel cache.
VkPipeline compile(const Gpu& gpu, const std::string& name, std::span<const uint32_t> code) {
  const std::string action = format("compile kernel {}", shortName(name));
  const std::string bytes(reinterpret_cast<const char*>(code.data()), code.size_bytes());
  codegen::dumpIfAsked(name, "spv", [&] { return bytes; });
  const std::string key = hashOf(gpu.adapter.identity() + bytes);
  const std::optional<std::string> stored = codegen::lookUpMemo(key);
  if (!stored) debug(format("compiling kernel {} with the driver of {}", name, gpu.adapter.info.name));

  Scoped<VkPipelineCache, PFN_vkDestroyPipelineCache> cache{gpu.device, vk().DestroyPipelineCache};
  const VkPipelineCacheCreateInfo wantedCache{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                              .initialDataSize = stored ? stored->size() : 0,
                                              .pInitialData = stored ? stored->data() : nullptr};
  check(vk().CreatePipelineCache(gpu.device, &wantedCache, nullptr, &cache.handle), action);
  Scoped<VkShaderModule, PFN_vkDestroyShaderModule> module{gpu.device, vk().DestroyShaderModule};
  const VkShaderModuleCreateInfo wantedModule{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()};
  check(vk().CreateShaderModule(gpu.device, &wantedModule, nullptr, &module.handle), action);

  const uint32_t subgroupSize = gpu.target.subgroupSize;
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, subgroupSize};
  constexpr VkPipelineShaderStageCreateFlags kFull = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  const VkComputePipelineCreateInfo wanted{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = subgroupSize != 0 && gpu.adapter.choosesSubgroupSize() ? &size : nullptr,
                .flags = subgroupSize != 0 ? kFull : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.handle,
                .pName = "main"},
      .layout = gpu.layout};
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(vk().CreateComputePipelines(gpu.device, cache.handle, 1, &wanted, nullptr, &pipeline), action);
  if (!stored) codegen::storeMemo(key, contentOf(gpu.device, cache.handle));
  return pipeline;
}

/// The size of shared memory is part of a pipeline. A program that has asked for several gets an eighth to spare, so
/// that it stops compiling.
uint32_t roomyBytes(uint32_t wanted, uint32_t onChip) {
  const uint32_t rounded = alignUp(wanted, std::max(std::bit_floor(wanted) / 8, 1024U));
  return wanted <= onChip ? std::min(rounded, onChip) : rounded;
}

/// Whether a quarter of its blocks would still fill the GPU twice, and few of them would be missing at the end of a
/// row.
bool isLarge(const Launch& launch, const Info& gpu) {
  constexpr uint64_t kLeastThreadsPerProcessor = 16 << 10, kLeastWidth = 16;
  return launch.grid.x >= kLeastWidth &&
         launch.grid.count() >= gpu.processors * kLeastThreadsPerProcessor / launch.block.count();
}

bool pollsSystemMemory(const ir::Function& body) {
  const auto reachesHost = [](const ir::Inst& inst) {
    return inst.order != ir::Order::Weak && (inst.space == ir::Space::Global || inst.space == ir::Space::Generic);
  };
  return anyInst(body, reachesHost) && hasPollingLoop(body);
}

}  // namespace

Pipeline::Pipeline(Gpu& gpu, const ir::Kernel& kernel, const Target& target, const Variant& wanted, uint32_t trap)
    : variant(wanted),
      shader(generate(kernel, target, variant)),
      valuesOffset(codegen::gpu::launchValuesOffset(kernel)),
      placementOffset(codegen::spirv::placementOffset(kernel)),
      firstTrap(trap),
      canTrap(target.checksAddresses ||
              anyInst(kernel.body, [](const ir::Inst& inst) { return inst.op == ir::Op::Trap; })),
      mayWaitForHost(gpu.adapter.cachesHostMemory() && pollsSystemMemory(kernel.body)),
      device_(gpu.device) {
  if (shader.spilledBytes != 0)
    debug(format("kernel {} keeps its shared or local memory in global memory", kernel.name));
  handle_ = onOwnStack([&] { return compile(gpu, kernel.name, shader.code); });
  shader.code = std::vector<uint32_t>();
}

Pipeline::~Pipeline() { vk().DestroyPipeline(device_, handle_, nullptr); }

VulkanKernel::VulkanKernel(Gpu& gpu, ir::Kernel kernel)
    : gpu_(gpu), kernel_(std::move(kernel)), gainsFromLargeGrids_(codegen::spirv::gainsFromInterleaving(kernel_.body)) {
  if (gpu.target.checksAddresses) codegen::spirv::addAddressTraps(kernel_);
  firstTrap_ = gpu.traps.add(kernel_);
}

std::shared_ptr<const Pipeline> VulkanKernel::pipelineFor(const Launch& launch) {
  if (launch.cooperative && launch.grid.count() > 1) {
    fail(Status::NotSupported,
         "kernel {} needs a cooperative launch or clusters, and Vulkan does not promise that blocks can wait for each "
         "other: use --device amd or --device cpu",
         shortName(kernel_.name));
  }
  const uint32_t wanted = launch.dynamicSharedBytes,
                 roomy = roomyBytes(wanted,
                                    gpu_.target.sharedBytes - std::min(gpu_.target.sharedBytes, kernel_.sharedBytes));
  const bool hasLargeGrid = gainsFromLargeGrids_ && isLarge(launch, gpu_.adapter.info);
  bool knowsBlock = false;
  const std::lock_guard lock(mutex_);
  for (const auto& pipeline : pipelines_) {
    const auto [block, bytes, isForLargeGrids] = pipeline->variant;
    if (isForLargeGrids != hasLargeGrid) continue;
    if (block == launch.block && bytes >= wanted && bytes <= roomy) return pipeline;
    knowsBlock |= block == launch.block;
  }
  const VkPhysicalDeviceLimits& limits = gpu_.adapter.limits();
  const uint32_t mostThreads = std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  if (launch.block.count() > mostThreads) {
    fail(Status::LaunchOutOfResources, "kernel {} is launched with {} threads a block, and the Vulkan driver allows {}",
         shortName(kernel_.name), launch.block.count(), mostThreads);
  }
  const Variant variant{
      .block = launch.block, .dynamicSharedBytes = knowsBlock ? roomy : wanted, .hasLargeGrid = hasLargeGrid};
  return pipelines_.emplace_back(std::make_shared<Pipeline>(gpu_, kernel_, gpu_.target, variant, firstTrap_));
}

}  // namespace rewarp::device::vulkan
