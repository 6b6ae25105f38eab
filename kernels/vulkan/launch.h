#pragma once

#include "kernels/kernel.h"
#include "kernels/vulkan/command.h"
#include "kernels/vulkan/shader.h"

/// Helpers that turn a signature into a dispatch.
namespace pirogue::vulkan {

class Gpu;

/// Wraps `kernel` to fall back to the CPU, with a warning, if it throws `Declined` or a tensor is too large.
Kernel with_cpu_fallback(Kernel kernel);

/// These three throw `Declined`.
const Pipeline& pipeline_of(Gpu& gpu, const Shader& shader);
std::vector<int32_t> parameter_words(const Ints& parameters);
/// `trips` is the total over all of one thread's loops.
void require_trips(const Gpu& gpu, int64_t trips);

size_t bytes_of(const Type& tensor);

}  // namespace pirogue::vulkan
