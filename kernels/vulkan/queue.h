#pragma once

#include <array>

#include "kernels/kernel.h"
#include "kernels/vulkan/recording.h"

namespace pirogue::vulkan {

/// Buffers a frame's commands until the host needs a result, then submits them as one command buffer. That buffer is
/// recorded once, and reused while the commands, addresses and sizes repeat.
class Queue final : public Stream {
 public:
  explicit Queue(Gpu& gpu);
  ~Queue() override;

  static Queue& of(const Signature& signature) { return static_cast<Queue&>(*signature.stream); }
  Gpu& gpu() const { return gpu_; }

  /// Parameters that exceed the push constants go in an extra binding.
  void dispatch(const Pipeline& pipeline, std::vector<Access> bindings, std::vector<int32_t> parameters,
                int64_t groups);
  /// The buffer in which a shader reports an `expr::Fault` of one of `checks`.
  Access fault_of(const std::vector<const Operation*>& checks);

  void begin(const Limits& /*limits*/) override {}
  std::optional<std::chrono::nanoseconds> finish(bool is_timed = false) override;
  std::shared_ptr<std::byte> allocate(size_t bytes) override;
  void upload(const void* from, void* to, size_t bytes) override;
  void download(const void* from, void* to, size_t bytes) override;
  void copy(const Copy& copy) override;

  /// The copy pipelines for elements of 1, 2 and 4 bytes, created on first use.
  std::array<const Pipeline*, 3> copiers = {};

 private:
  struct FaultSlot {
    std::vector<const Operation*> checks;
    std::shared_ptr<std::byte> memory;
    const std::byte* on_host;
  };

  void add(Command command);
  /// Host-visible memory, valid until the pending commands have run.
  std::byte* stage(size_t bytes);
  VkCommandBuffer recorded(std::vector<Command> commands);
  /// Returns the device's time.
  std::chrono::nanoseconds run_pending();
  void raise_fault() const;

  Gpu& gpu_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  std::vector<Command> pending_;
  std::map<std::vector<Command>, std::unique_ptr<Recording>> recordings_;
  size_t recorded_commands_ = 0;
  std::shared_ptr<std::byte> staging_;
  size_t staging_bytes_ = 0, staged_bytes_ = 0;
  /// Released memory that pending commands may still use.
  std::vector<std::shared_ptr<std::byte>> retired_;
  std::vector<FaultSlot> faults_;
};

}  // namespace pirogue::vulkan
