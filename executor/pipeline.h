#pragma once

#include <array>
#include <string_view>

#include "kernels/registry.h"
#include "pir/context.h"

namespace pirogue {

/// Where the way from a file to an executable can be stopped. `Paddle` is the program as it was read.
enum class Stage : uint8_t { Paddle, Tensor, Kernel, Plan };
inline constexpr std::array<std::string_view, 4> kStageNames = {"paddle", "tensor", "kernel", "plan"};

/// Adds the passes that consult `registry`, which must live as long as `context`.
void add_executor_passes(Context& context, const KernelRegistry& registry);

/// The passes that take a program at any stage to `stage`. Without `optimize`, only those that it cannot run without.
/// Fails if one of those is `disabled`.
Strings passes_to(Stage stage, bool optimize = true, const Strings& disabled = {}, DType precision = DType::F32);

}  // namespace pirogue
