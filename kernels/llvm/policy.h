#pragma once

#include "kernels/llvm/jit/microkernel.h"
#include "kernels/registry.h"

namespace pirogue::jit {

/// The kernels for convolutions, matmuls, pooling and attention.
std::vector<KernelDef> layer_kernels();

/// The distinct microkernels of those in a program at the stage `kernel`, with names that are unique. Where only a call
/// shows a GEMM's N, it has the default register tile.
Microkernels microkernels_of(const Program& program);

}  // namespace pirogue::jit
