#pragma once

#include <atomic>
#include <set>

#include "kernels/vulkan/memory.h"
#include "kernels/vulkan/pipelines.h"

namespace pirogue::vulkan {

/// An open device, which all the models of a process share.
class Gpu {
 public:
  /// Opens `adapters()[index]`. It is never closed: the driver may shut down before a static model is destroyed.
  static Gpu& numbered(size_t index);

  const Adapter& adapter() const { return adapter_; }
  const Capabilities& capabilities() const { return adapter_.capabilities; }
  VkDevice device() const { return device_; }
  Memory& memory() { return memory_; }
  Pipelines& pipelines() { return pipelines_; }

  /// Submits `commands` and waits for them. `fence` belongs to the caller.
  void run(VkCommandBuffer commands, VkFence fence);
  void count_recording() { ++recordings_; }
  /// Warns the user of a slow path, once per text.
  void notice(const std::string& text);
  /// Statistics of memory and command buffers.
  std::string report() const;

 private:
  explicit Gpu(Adapter adapter);

  Adapter adapter_;
  VkDevice device_;
  VkQueue queue_ = VK_NULL_HANDLE;
  Memory memory_;
  Pipelines pipelines_;
  std::mutex mutex_;
  std::set<std::string> noticed_;
  std::atomic<size_t> recordings_ = 0, runs_ = 0;
};

}  // namespace pirogue::vulkan
