#pragma once

#include <map>
#include <mutex>

#include "kernels/vulkan/adapter.h"

namespace pirogue::vulkan {

/// Sub-allocates a few large buffers. Vulkan has no device pointers, so an address is synthetic: a block number, never
/// reused, in the high bits, and an offset in the low bits.
class Memory {
 public:
  /// Staging memory is host-visible.
  enum class Kind : uint8_t { Device, Staging };

  struct Location {
    VkBuffer buffer;
    size_t offset;
    /// Null except for staging memory.
    std::byte* on_host;
  };

  /// Counts device-local memory only.
  struct Usage {
    size_t bytes = 0, peak_bytes = 0, allocations = 0;
  };

  Memory(const Adapter& adapter, VkDevice device) : adapter_(adapter), device_(device) {}

  /// The caller must keep the result until the work that uses it has finished.
  std::shared_ptr<std::byte> allocate(size_t bytes, Kind kind);
  Location locate(const void* address) const;
  Usage usage() const;

 private:
  struct Block {
    Kind kind;
    size_t bytes;
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    void* on_host = nullptr;
    /// The free list: sizes by offset.
    std::map<size_t, size_t> free_ranges;
  };

  std::optional<uintptr_t> take_free_range(size_t bytes, Kind kind);
  size_t bytes_in_blocks(Kind kind) const;
  /// False if out of memory.
  bool add_block(size_t bytes, Kind kind);
  VkResult back_with_memory(Block& block) const;
  void destroy(const Block& block) const;
  void release(uintptr_t address, size_t bytes);

  const Adapter& adapter_;
  VkDevice device_;
  mutable std::mutex mutex_;
  std::map<uintptr_t, Block> blocks_;
  uintptr_t last_number_ = 0;
  Usage usage_;
};

}  // namespace pirogue::vulkan
