#include "kernels/vulkan/memory.h"

#include <algorithm>
#include <bit>

namespace pirogue::vulkan {
namespace {

constexpr int kOffsetBits = 38;
constexpr size_t kMebibyte = size_t{1} << 20;
/// A new block doubles the total, within these bounds.
constexpr size_t kMinBlockBytes = 16 * kMebibyte, kMaxBlockBytes = 256 * kMebibyte;

constexpr size_t offset_in(uintptr_t address) { return address & ((uintptr_t{1} << kOffsetBits) - 1); }

/// Vulkan guarantees a memory type with the last flags of each list, and lists faster types first.
uint32_t memory_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed, Memory::Kind kind) {
  using Flags = std::vector<VkMemoryPropertyFlags>;
  constexpr VkMemoryPropertyFlags kShared = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  for (const auto wanted : kind == Memory::Kind::Device
                               ? Flags{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT}
                               : Flags{kShared | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kShared}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) && (memory.memoryTypes[type].propertyFlags & wanted) == wanted) return type;
    }
  }
  fail("the Vulkan device has no memory for buffers");
}

}  // namespace

std::shared_ptr<std::byte> Memory::allocate(size_t bytes, Kind kind) {
  bytes = rounded_up(std::max<size_t>(bytes, 1), kAlignment);
  const std::scoped_lock lock(mutex_);
  auto address = take_free_range(bytes, kind);
  if (!address) {
    const size_t generous = std::clamp(bytes_in_blocks(kind), kMinBlockBytes, kMaxBlockBytes);
    const bool is_allocated = (generous > bytes && add_block(generous, kind)) || add_block(bytes, kind);
    if (!is_allocated) {
      fail("out of GPU memory: {} MiB more are needed", rounded_up(bytes, kMebibyte) / kMebibyte);
    }
    address = take_free_range(bytes, kind);
  }
  if (kind == Kind::Device) usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.bytes += bytes);
  return {std::bit_cast<std::byte*>(*address),
          [this, bytes](std::byte* piece) { release(std::bit_cast<uintptr_t>(piece), bytes); }};
}

Memory::Location Memory::locate(const void* address) const {
  const auto bits = std::bit_cast<uintptr_t>(address);
  const std::scoped_lock lock(mutex_);
  const Block& block = blocks_.at(bits >> kOffsetBits);
  return {block.buffer, offset_in(bits),
          block.on_host ? static_cast<std::byte*>(block.on_host) + offset_in(bits) : nullptr};
}

Memory::Usage Memory::usage() const {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

std::optional<uintptr_t> Memory::take_free_range(size_t bytes, Kind kind) {
  for (auto& [number, block] : blocks_) {
    if (block.kind != kind) continue;
    const auto gap = std::ranges::find_if(block.free_ranges, [&](const auto& each) { return each.second >= bytes; });
    if (gap == block.free_ranges.end()) continue;
    const auto [offset, size] = *gap;
    block.free_ranges.erase(gap);
    if (size > bytes) block.free_ranges[offset + bytes] = size - bytes;
    return number << kOffsetBits | offset;
  }
  return std::nullopt;
}

size_t Memory::bytes_in_blocks(Kind kind) const {
  size_t total = 0;
  for (const auto& [number, block] : blocks_) total += block.kind == kind ? block.bytes : 0;
  return total;
}

bool Memory::add_block(size_t bytes, Kind kind) {
  if (bytes > adapter_.max_allocation_bytes || bytes >> kOffsetBits) return false;
  Block block = {.kind = kind, .bytes = bytes, .free_ranges = {{0, bytes}}};
  const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                   .size = bytes,
                                   .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                            VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkResult result = vk().CreateBuffer(device_, &info, nullptr, &block.buffer);
  if (result == VK_SUCCESS) result = back_with_memory(block);
  if (result != VK_SUCCESS) destroy(block);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) return false;
  check(result, "allocate GPU memory");
  usage_.allocations += kind == Kind::Device;
  blocks_.emplace(++last_number_, std::move(block));
  return true;
}

VkResult Memory::back_with_memory(Block& block) const {
  VkMemoryRequirements needs = {};
  vk().GetBufferMemoryRequirements(device_, block.buffer, &needs);
  const uint32_t type = memory_type(adapter_.memory, needs.memoryTypeBits, block.kind);
  // A driver may overcommit.
  const VkMemoryHeap& heap = adapter_.memory.memoryHeaps[adapter_.memory.memoryTypes[type].heapIndex];
  if (bytes_in_blocks(block.kind) + needs.size > heap.size) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, type};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkResult result = vk().AllocateMemory(device_, &info, nullptr, &memory);
  if (result == VK_SUCCESS) result = vk().BindBufferMemory(device_, block.buffer, block.memory = memory, 0);
  if (result != VK_SUCCESS || block.kind == Kind::Device) return result;
  return vk().MapMemory(device_, block.memory, 0, VK_WHOLE_SIZE, 0, &block.on_host);
}

void Memory::destroy(const Block& block) const {
  vk().DestroyBuffer(device_, block.buffer, nullptr);
  vk().FreeMemory(device_, block.memory, nullptr);
}

void Memory::release(uintptr_t address, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  Block& block = blocks_.at(address >> kOffsetBits);
  if (block.kind == Kind::Device) usage_.bytes -= bytes;
  auto gap = block.free_ranges.emplace(offset_in(address), bytes).first;
  if (gap != block.free_ranges.begin() && std::prev(gap)->first + std::prev(gap)->second == gap->first) --gap;
  for (auto next = std::next(gap); next != block.free_ranges.end() && gap->first + gap->second == next->first;) {
    gap->second += next->second;
    next = block.free_ranges.erase(next);
  }
  // Every weight upload needs staging memory, so keep one small block of it.
  const bool stays = block.kind == Kind::Staging && bytes_in_blocks(block.kind) <= kMinBlockBytes;
  if (gap->second < block.bytes || stays) return;
  destroy(block);
  blocks_.erase(address >> kOffsetBits);
}

}  // namespace pirogue::vulkan
