#pragma once

#include "kernels/registry.h"

namespace pirogue::fused {

/// The kernel for a fused subgraph, partitioned among the threads.
Kernel compile_for_cpu(const Site& site, int64_t vector_bytes, LoopCompiler compile);

}  // namespace pirogue::fused
