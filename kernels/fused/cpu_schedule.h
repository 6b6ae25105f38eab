#pragma once

#include "kernels/fused/cpu_loops.h"
#include "kernels/fused/nests.h"

/// Fusions on the CPU, whatever turns their loops into code.
namespace pirogue::fused {

/// Merges, tiles and vectorises `kernel` for registers of `vector_bytes`, and lets threads share any one of its outer
/// loops. Each of those takes two more sizes, a part and the number of parts.
CpuSchedule schedule_for_cpu(expr::LoopKernel& kernel, int64_t vector_bytes);

/// For a kernel whose loops have a few hundred trips at most, all constant, and which one thread runs: merges its loops
/// and vectorises the densest whole. It leaves index arithmetic for `simplify_loops`.
void schedule_small(expr::LoopKernel& kernel);

/// Makes all the trips of such a loop one vector, with no mask; with a carry or a branch, one for each power of two.
void vectorize_whole(const Loop& loop);

}  // namespace pirogue::fused
