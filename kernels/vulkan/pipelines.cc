#include "kernels/vulkan/pipelines.h"

#include <cstring>

#include "kernels/vulkan/compiler.h"
#include "support/text.h"

namespace pirogue::vulkan {

Pipelines::Pipelines(const Adapter& adapter, VkDevice device)
    : device_(device),
      driver_(fmt::format("{} {} {} {}\n", adapter.properties.vendorID, adapter.properties.deviceID,
                          adapter.properties.driverVersion, join(adapter.properties.pipelineCacheUUID))),
      disk_(DiskCache::folder_for("vulkan")) {}

const Pipeline& Pipelines::find(const std::string& source, size_t bindings) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_source_.find(source); found != by_source_.end()) return found->second;
  Pipeline pipeline = {.layout = layout_for(bindings)};
  const std::string spirv = spirv_of(source);
  std::string saved = disk_.find_or(driver_ + spirv, [&] {
    std::string fresh;
    pipeline.handle = create(spirv, pipeline.layout.of_pipeline, fresh);
    return fresh;
  });
  if (!pipeline.handle) pipeline.handle = create(spirv, pipeline.layout.of_pipeline, saved);
  return by_source_[source] = pipeline;
}

Layout Pipelines::layout_for(size_t bindings) {
  Layout& layout = layouts_[bindings];
  if (layout.of_pipeline) return layout;
  std::vector<VkDescriptorSetLayoutBinding> buffers;
  for (uint32_t i = 0; i < bindings; ++i) {
    buffers.push_back({i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  }
  const VkDescriptorSetLayoutCreateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                               .bindingCount = static_cast<uint32_t>(bindings),
                                               .pBindings = buffers.data()};
  check(vk().CreateDescriptorSetLayout(device_, &set, nullptr, &layout.of_set), "lay out a shader's buffers");
  const VkPushConstantRange pushed = {VK_SHADER_STAGE_COMPUTE_BIT, 0, kPushWords * sizeof(int32_t)};
  const VkPipelineLayoutCreateInfo whole = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .setLayoutCount = 1,
                                            .pSetLayouts = &layout.of_set,
                                            .pushConstantRangeCount = 1,
                                            .pPushConstantRanges = &pushed};
  check(vk().CreatePipelineLayout(device_, &whole, nullptr, &layout.of_pipeline), "lay out a shader's buffers");
  return layout;
}

VkPipeline Pipelines::create(const std::string& spirv, VkPipelineLayout layout, std::string& saved) const {
  std::vector<uint32_t> words(spirv.size() / sizeof(uint32_t));
  std::memcpy(words.data(), spirv.data(), spirv.size());
  const VkShaderModuleCreateInfo code = {
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = spirv.size(), .pCode = words.data()};
  const VkPipelineCacheCreateInfo earlier = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = saved.size(),
                                             .pInitialData = saved.data()};
  VkComputePipelineCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                .pName = "main"},
                                      .layout = layout};
  VkPipelineCache cache = VK_NULL_HANDLE;
  VkPipeline pipeline = VK_NULL_HANDLE;
  VkResult result = vk().CreateShaderModule(device_, &code, nullptr, &info.stage.module);
  if (result == VK_SUCCESS) result = vk().CreatePipelineCache(device_, &earlier, nullptr, &cache);
  if (result == VK_SUCCESS) result = vk().CreateComputePipelines(device_, cache, 1, &info, nullptr, &pipeline);
  size_t bytes = 0;
  if (result == VK_SUCCESS && saved.empty() &&
      vk().GetPipelineCacheData(device_, cache, &bytes, nullptr) == VK_SUCCESS) {
    saved.resize(bytes);
    if (vk().GetPipelineCacheData(device_, cache, &bytes, saved.data()) != VK_SUCCESS) saved.clear();
  }
  vk().DestroyPipelineCache(device_, cache, nullptr);
  vk().DestroyShaderModule(device_, info.stage.module, nullptr);
  check(result, "compile a shader for the device");
  return pipeline;
}

}  // namespace pirogue::vulkan
