#pragma once

#include <string>

namespace pirogue::vulkan {

/// Compiles a GLSL compute shader to SPIR-V. Cached on disk.
std::string spirv_of(const std::string& source);

}  // namespace pirogue::vulkan
