#pragma once

#include "compiler/codegen/spirv/generate.h"
#include "driver/device/vulkan/gpu.h"

namespace rewarp::device::vulkan {

/// One variant of a kernel, compiled by the driver.
class Pipeline {
 public:
  Pipeline(Gpu& gpu, const ir::Kernel& kernel, const codegen::spirv::Target& target,
           const codegen::spirv::Variant& variant, uint32_t firstTrap);
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  VkPipeline handle() const { return handle_; }

  const codegen::spirv::Variant variant;
  codegen::spirv::Shader shader;  ///< Without its code.
  const uint32_t valuesOffset, placementOffset, firstTrap;
  const bool canTrap, mayWaitForHost;

 private:
  const VkDevice device_;
  VkPipeline handle_ = VK_NULL_HANDLE;
};

class VulkanKernel final : public Kernel {
 public:
  VulkanKernel(Gpu& gpu, ir::Kernel kernel);

  /// Compiles if it must. Throws if the device cannot run the launch.
  std::shared_ptr<const Pipeline> pipelineFor(const Launch& launch);

 private:
  Gpu& gpu_;
  ir::Kernel kernel_;
  const bool gainsFromLargeGrids_;
  uint32_t firstTrap_ = 0;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Pipeline>> pipelines_;
};

}  // namespace rewarp::device::vulkan
