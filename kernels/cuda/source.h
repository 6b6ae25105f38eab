#pragma once

#include <string>

#include "kernels/fused/gpu_schedule.h"

/// Generates self-contained CUDA source.
namespace pirogue::cuda {

/// The text that precedes every kernel.
const std::string& prelude();
/// The text of a file in `device/`.
std::string_view device_source(std::string_view file);

/// The signature of a kernel with one parameter, `arguments`, of that type.
std::string kernel_head(std::string_view name, std::string_view type);
/// Like `fused::element_type`, but f16 and bf16 are distinct types.
std::string template_type(DType dtype);
/// An opaque type for copies. `bytes` is a power of two, up to 16.
std::string type_of_size(size_t bytes);

/// The source of a scheduled kernel, whose arguments are a `ThreadGroups`, its buffers and its sizes. Modifies
/// `kernel`.
std::string cuda_function(expr::LoopKernel& kernel, const fused::GpuSchedule& schedule, std::string_view name);

}  // namespace pirogue::cuda
