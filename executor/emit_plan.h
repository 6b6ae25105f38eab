#pragma once

#include "executor/analysis/buffer_assignment.h"
#include "executor/compiled_kernels.h"

namespace pirogue {

/// Turns a program at the stage `plan` into thunks, and compiles their kernels into `kernels`. With a seed, each
/// region's thunks are in a random order that their dependencies allow.
runtime::Plan emit_plan(const Program& program, const BufferAssignment& buffers, CompiledKernels& kernels,
                        std::optional<uint64_t> shuffle_seed = std::nullopt);

}  // namespace pirogue
