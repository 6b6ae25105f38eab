#pragma once

#include "kernels/kernel.h"
#include "kernels/vulkan/command.h"
#include "kernels/vulkan/shader.h"

/// What every kernel does between a signature and a command.
namespace pirogue::vulkan {

class Gpu;

/// `kernel`, which declines a signature where it throws `Declined` or a tensor is too large, and tells the user so.
Kernel within_abilities(Kernel kernel);

/// These three throw `Declined`.
const Pipeline& pipeline_of(Gpu& gpu, const Shader& shader);
std::vector<int32_t> parameter_words(const Ints& parameters);
/// For a thread whose loops make so many in all.
void require_trips(const Gpu& gpu, int64_t trips);

size_t bytes_of(const Type& tensor);

}  // namespace pirogue::vulkan
