#include "kernels/vulkan/launch.h"

#include <algorithm>

#include "kernels/vulkan/queue.h"

namespace pirogue::vulkan {
namespace {

/// Shaders index with i32, and some threads run past the end.
constexpr int64_t kMaxElements = int64_t{1} << 30;

void require_addressable(const Capabilities& capabilities, const Signature& signature) {
  for (const auto& [value, facts] : signature.values) {
    if (bytes_of(facts.type) / std::min(size_of(facts.type.dtype()), sizeof(uint32_t)) > kMaxElements) {
      throw Declined("a tensor is too large for 32-bit indices");
    }
    if (rounded_up(bytes_of(facts.type), sizeof(uint32_t)) > capabilities.max_range_bytes) {
      throw Declined(fmt::format("a shader can reach only {} MiB of a tensor", capabilities.max_range_bytes >> 20));
    }
  }
}

}  // namespace

Kernel with_cpu_fallback(Kernel kernel) {
  return [kernel = std::move(kernel)](const Signature& signature) -> Launch {
    Gpu& gpu = Queue::of(signature).gpu();
    try {
      require_addressable(gpu.capabilities(), signature);
      return kernel(signature);
    } catch (const Declined& reason) {
      gpu.notice(fmt::format("some ops run on the CPU, since {}", reason.what()));
      return {};
    }
  };
}

const Pipeline& pipeline_of(Gpu& gpu, const Shader& shader) {
  const Capabilities& capabilities = gpu.capabilities();
  if (shader.binding_count() > capabilities.max_buffers) {
    throw Declined(fmt::format("a shader can have only {} buffers", capabilities.max_buffers));
  }
  const auto has_16_bits = [](const Shader::Buffer& buffer) { return size_of(buffer.dtype) == 2; };
  if (!capabilities.storage16 && std::ranges::any_of(shader.buffers, has_16_bits)) {
    gpu.notice("the device has no 16-bit storage, so such elements go through 32-bit words, which is slower");
  }
  return gpu.pipelines().find(shader.source(capabilities), shader.binding_count());
}

std::vector<int32_t> parameter_words(const Ints& parameters) {
  if (std::ranges::any_of(parameters, [](int64_t each) { return each > kMaxElements || each < -kMaxElements; })) {
    throw Declined("a size is more than 2^30");
  }
  return {parameters.begin(), parameters.end()};
}

void require_trips(const Gpu& gpu, int64_t trips) {
  if (trips > gpu.capabilities().max_trips) throw Declined("the driver would cut a long loop short");
}

size_t bytes_of(const Type& tensor) { return checked_byte_size(tensor.dtype(), tensor.static_shape().value()); }

}  // namespace pirogue::vulkan
