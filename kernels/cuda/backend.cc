#include <algorithm>

#include "kernels/cuda/kernels.h"
#include "kernels/plugin.h"

namespace pirogue::cuda {
namespace {

class Gpu : public Device {
  std::string name() const override { return "cuda"; }
  void require() const override { require_gpu(); }
  std::unique_ptr<Stream> open_stream() const override { return std::make_unique<Queue>(); }
  std::shared_ptr<std::byte> upload(const Tensor& tensor) const override { return cuda::upload(tensor); }

  void wait_for(void* stream) const override {
    require_first_gpu_current();
    check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "wait for the caller's stream");
  }
  std::shared_ptr<std::byte> allocate(size_t bytes, void* stream) const override {
    auto* const own = static_cast<cudaStream_t>(stream);
    void* address = nullptr;
    check_allocation(cudaMallocFromPoolAsync(&address, std::max<size_t>(bytes, 1), shared_pool(), own), bytes);
    std::shared_ptr<std::byte> memory(static_cast<std::byte*>(address),
                                      [own](void* freed) { cudaFreeAsync(freed, own); });
    // Another stream fills it.
    wait_for(stream);
    return memory;
  }
  Tensor download(const Tensor& tensor) const override {
    Tensor copy(tensor.dtype(), tensor.shape());
    check(cudaMemcpy(copy.data(), tensor.data(), tensor.byte_size(), cudaMemcpyDeviceToHost), "copy from the GPU");
    return copy;
  }

  std::vector<Processor> processors() const override {
    require_gpu();
    return {{"the first NVIDIA GPU", {fmt::format("sm_{}", compute_capability()), "f16", "bf16", "i64", "f64"}}};
  }
};

}  // namespace
}  // namespace pirogue::cuda

void pirogue_register(pirogue::Context& /*context*/, pirogue::KernelRegistry& registry) {
  using namespace pirogue::cuda;
  const auto gpu = std::make_shared<const Gpu>();
  Kernels own;
  for (const auto family :
       {fusion_kernels, movement_kernels, update_slice_kernels, indexing_kernels, resizing_kernels, pooling_kernels}) {
    for (pirogue::KernelDef& def : family()) own.push_back(std::move(def));
  }
  registry.add({.name = "cudnn", .priority = 120, .kernels = convolution_kernels(registry.options()), .device = gpu});
  registry.add({.name = "cublaslt", .priority = 120, .kernels = matmul_kernels(registry.options()), .device = gpu});
  registry.add({.name = "cuda",
                .priority = 110,
                .kernels = own,
                .emitters = {{"cuda", emit_cuda}, {"ptx", emit_ptx}},
                .device = gpu});
}
