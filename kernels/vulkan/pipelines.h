#pragma once

#include <map>
#include <mutex>

#include "kernels/vulkan/adapter.h"
#include "support/disk_cache.h"

namespace pirogue::vulkan {

struct Layout {
  VkDescriptorSetLayout of_set = VK_NULL_HANDLE;
  VkPipelineLayout of_pipeline = VK_NULL_HANDLE;
};

struct Pipeline {
  VkPipeline handle = VK_NULL_HANDLE;
  Layout layout;
};

/// One device's compute pipelines. They are never evicted, and the driver's binaries are cached on disk.
class Pipelines {
 public:
  Pipelines(const Adapter& adapter, VkDevice device);

  /// For a shader with storage buffers at the first `bindings` bindings.
  const Pipeline& find(const std::string& source, size_t bindings);

 private:
  Layout layout_for(size_t bindings);
  /// `saved` is the driver's pipeline cache: used if present, filled in if empty.
  VkPipeline create(const std::string& spirv, VkPipelineLayout layout, std::string& saved) const;

  VkDevice device_;
  std::string driver_;
  DiskCache disk_;
  std::mutex mutex_;
  std::map<size_t, Layout> layouts_;
  std::map<std::string, Pipeline> by_source_;
};

}  // namespace pirogue::vulkan
