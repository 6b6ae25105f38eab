#include <cstdlib>

#include "kernels/plugin.h"
#include "kernels/vulkan/kernels.h"
#include "kernels/vulkan/queue.h"

namespace pirogue::vulkan {
namespace {

class VulkanDevice : public Device {
 public:
  ~VulkanDevice() override {
    try {
      if (used_ && std::getenv("PIROGUE_VULKAN_REPORT")) used_.load()->notice(used_.load()->report());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is nowhere left to report to
    }
  }

 private:
  std::string name() const override { return "vulkan"; }
  bool runs_control_flow() const override { return false; }
  void select(size_t index) const override { index_ = index; }
  void require() const override { used_ = &gpu(); }
  std::unique_ptr<Stream> open_stream() const override { return std::make_unique<Queue>(gpu()); }

  std::vector<Processor> processors() const override {
    std::vector<Processor> all;
    for (const Adapter& adapter : adapters()) all.push_back(adapter.describe());
    return all;
  }

  std::shared_ptr<std::byte> upload(const Tensor& tensor) const override {
    auto memory = gpu().memory().allocate(tensor.byte_size(), Memory::Kind::Device);
    Queue queue(gpu());
    queue.upload(tensor.data(), memory.get(), tensor.byte_size());
    queue.finish();
    return memory;
  }

  Gpu& gpu() const { return Gpu::numbered(index_); }

  mutable size_t index_ = 0;
  mutable std::atomic<Gpu*> used_ = nullptr;
};

std::string emit_glsl(const Program& program) { return layer_sources(program) + fusion_sources(program); }

}  // namespace
}  // namespace pirogue::vulkan

void pirogue_register(pirogue::Context& /*context*/, pirogue::KernelRegistry& registry) {
  using namespace pirogue::vulkan;
  Kernels kernels;
  for (const auto family : {fusion_kernels, movement_kernels, layer_kernels}) {
    for (pirogue::KernelDef& def : family()) kernels.push_back(std::move(def));
  }
  registry.add({.name = "vulkan",
                .priority = 110,
                .kernels = kernels,
                .emitters = {{"glsl", emit_glsl}},
                .device = std::make_shared<const VulkanDevice>()});
}
