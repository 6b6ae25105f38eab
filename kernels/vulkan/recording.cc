#include "kernels/vulkan/recording.h"

#include <algorithm>
#include <array>

namespace pirogue::vulkan {
namespace {

constexpr VkPipelineStageFlags kStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
/// The work-group count per axis that every device supports.
constexpr int64_t kMaxGroups = 65535;

}  // namespace

Recording::~Recording() {
  if (buffer_) vk().FreeCommandBuffers(gpu_.device(), pool_, 1, &buffer_);
  vk().DestroyDescriptorPool(gpu_.device(), descriptors_, nullptr);
}

void Recording::record(const std::vector<Command>& commands) {
  reserve_descriptors(commands);
  const VkCommandBufferAllocateInfo one = {
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
  check(vk().AllocateCommandBuffers(gpu_.device(), &one, &buffer_), "record the GPU's work");
  const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vk().BeginCommandBuffer(buffer_, &begin), "record the GPU's work");
  for (const auto& level : levels_of(commands)) {
    // The first barrier covers the writes of earlier command buffers.
    add_barrier(kStages, kReads | kWrites);
    for (const Command* command : level) command->pipeline ? add_dispatch(*command) : add_copy(*command);
  }
  add_barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  check(vk().EndCommandBuffer(buffer_), "record the GPU's work");
  gpu_.count_recording();
}

void Recording::reserve_descriptors(const std::vector<Command>& commands) {
  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 0};
  VkDescriptorPoolCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .poolSizeCount = 1, .pPoolSizes = &size};
  for (const Command& command : commands) {
    if (!command.pipeline) continue;
    ++info.maxSets;
    size.descriptorCount += command.accesses.size();
  }
  if (info.maxSets == 0) return;
  check(vk().CreateDescriptorPool(gpu_.device(), &info, nullptr, &descriptors_), "record the GPU's work");
}

void Recording::add_barrier(VkPipelineStageFlags later_stages, VkAccessFlags later_accesses) const {
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, later_accesses};
  vk().CmdPipelineBarrier(buffer_, kStages, later_stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void Recording::add_copy(const Command& command) const {
  const Memory::Location from = gpu_.memory().locate(command.accesses[0].address);
  const Memory::Location to = gpu_.memory().locate(command.accesses[1].address);
  const size_t bytes = command.accesses[0].bytes / command.rows;
  std::vector<VkBufferCopy> rows;
  for (size_t row = 0; row < command.rows; ++row) {
    rows.push_back({from.offset + row * bytes, to.offset + row * command.pitch, bytes});
  }
  vk().CmdCopyBuffer(buffer_, from.buffer, to.buffer, rows.size(), rows.data());
}

void Recording::add_dispatch(const Command& command) const {
  const Layout& layout = command.pipeline->layout;
  const VkDescriptorSetAllocateInfo one = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                           .descriptorPool = descriptors_,
                                           .descriptorSetCount = 1,
                                           .pSetLayouts = &layout.of_set};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(vk().AllocateDescriptorSets(gpu_.device(), &one, &set), "record the GPU's work");
  for (uint32_t binding = 0; binding < command.accesses.size(); ++binding) {
    const Memory::Location location = gpu_.memory().locate(command.accesses[binding].address);
    const VkDescriptorBufferInfo range = {location.buffer, location.offset, command.accesses[binding].bytes};
    const VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                        .dstSet = set,
                                        .dstBinding = binding,
                                        .descriptorCount = 1,
                                        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                        .pBufferInfo = &range};
    vk().UpdateDescriptorSets(gpu_.device(), 1, &write, 0, nullptr);
  }
  std::array<int32_t, kPushWords> words = {};
  std::ranges::copy(command.push_constants, words.begin());
  vk().CmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, command.pipeline->handle);
  vk().CmdBindDescriptorSets(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, layout.of_pipeline, 0, 1, &set, 0, nullptr);
  vk().CmdPushConstants(buffer_, layout.of_pipeline, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof words, words.data());
  const int64_t layers = parts_of(command.groups, kMaxGroups);
  vk().CmdDispatch(buffer_, parts_of(command.groups, layers), layers, 1);
}

}  // namespace pirogue::vulkan
