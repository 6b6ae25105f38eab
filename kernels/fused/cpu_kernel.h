#pragma once

#include "kernels/fused/cpu_loops.h"

namespace pirogue::fused {

/// Lowers `fusion` to loops, which `compile` schedules and turns into code.
CpuLoops lower_for_cpu(const expr::Fusion& fusion, const expr::SpecializationOf& specialization_of,
                       const std::function<std::shared_ptr<const CpuCode>(expr::LoopKernel&)>& compile);

/// The kernel for a fused subgraph, partitioned among the threads.
Kernel compile_for_cpu(const Site& site, int64_t vector_bytes, LoopCompiler compile);

}  // namespace pirogue::fused
