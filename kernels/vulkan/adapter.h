#pragma once

#include "kernels/device.h"
#include "kernels/vulkan/api.h"
#include "kernels/vulkan/capabilities.h"

namespace pirogue::vulkan {

/// A physical device that can run compute shaders.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties = {};
  VkPhysicalDeviceMemoryProperties memory = {};
  size_t max_allocation_bytes = 0;
  uint32_t queue_family = 0;
  /// Excludes the features that `$PIROGUE_VULKAN_WITHOUT` names.
  Capabilities capabilities;
  std::vector<const char*> extensions;

  Processor describe() const;
  /// Creates the logical device, with its features enabled and one queue.
  VkDevice open() const;
};

/// Discrete GPUs first, software implementations last. Fails if there is none.
std::vector<Adapter> adapters();

}  // namespace pirogue::vulkan
