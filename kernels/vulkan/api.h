#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>

// clang-format off
#define PIROGUE_VULKAN_FUNCTIONS(EACH) \
  EACH(AllocateCommandBuffers) EACH(AllocateDescriptorSets) EACH(AllocateMemory) EACH(BeginCommandBuffer) \
  EACH(BindBufferMemory) EACH(CmdBindDescriptorSets) EACH(CmdBindPipeline) EACH(CmdCopyBuffer) EACH(CmdDispatch) \
  EACH(CmdPipelineBarrier) EACH(CmdPushConstants) EACH(CreateBuffer) EACH(CreateCommandPool) \
  EACH(CreateComputePipelines) EACH(CreateDescriptorPool) EACH(CreateDescriptorSetLayout) EACH(CreateDevice) \
  EACH(CreateFence) EACH(CreatePipelineCache) EACH(CreatePipelineLayout) EACH(CreateShaderModule) EACH(DestroyBuffer) \
  EACH(DestroyCommandPool) EACH(DestroyDescriptorPool) EACH(DestroyFence) EACH(DestroyPipelineCache) \
  EACH(DestroyShaderModule) EACH(EndCommandBuffer) EACH(EnumerateDeviceExtensionProperties) \
  EACH(EnumeratePhysicalDevices) EACH(FreeCommandBuffers) EACH(FreeMemory) EACH(GetBufferMemoryRequirements) \
  EACH(GetDeviceQueue) EACH(GetPhysicalDeviceFeatures2) EACH(GetPhysicalDeviceMemoryProperties) \
  EACH(GetPhysicalDeviceProperties) EACH(GetPhysicalDeviceProperties2) EACH(GetPhysicalDeviceQueueFamilyProperties) \
  EACH(GetPipelineCacheData) EACH(MapMemory) EACH(QueueSubmit) EACH(ResetFences) EACH(UpdateDescriptorSets) \
  EACH(WaitForFences)
// clang-format on

namespace pirogue::vulkan {

/// The process's instance, and Vulkan's functions without their prefix.
struct Api {
  VkInstance instance = VK_NULL_HANDLE;
#define PIROGUE_DECLARE(name) PFN_vk##name name = nullptr;
  PIROGUE_VULKAN_FUNCTIONS(PIROGUE_DECLARE)
#undef PIROGUE_DECLARE
};

/// The first call opens the loader, so selecting and printing kernels does not need it. Fails if there is no loader or
/// no driver.
const Api& vk();

/// Fails with "cannot `what`" unless `result` is success.
void check(VkResult result, std::string_view what);

}  // namespace pirogue::vulkan
