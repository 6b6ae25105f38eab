#pragma once

#include "kernels/registry.h"

namespace pirogue::vulkan {

using Kernels = std::vector<KernelDef>;

inline const std::vector<DType> kEveryDType = {kAllDTypes.begin(), kAllDTypes.end()};

Kernels fusion_kernels();
Kernels movement_kernels();
Kernels layer_kernels();

/// The GLSL of a program's calls, for a device with every feature.
std::string fusion_sources(const Program& program);
std::string layer_sources(const Program& program);

}  // namespace pirogue::vulkan
