#pragma once

#include "kernels/fused/nests.h"

/// Fusions on the CPU, whatever turns their loops into code.
namespace pirogue::fused {

/// Merges, tiles and vectorises `kernel` for registers of `vector_bytes`, and lets threads share any one of its outer
/// loops. Each of those takes two more sizes, a part and the number of parts. Gives how many chunks each has at most.
std::vector<Count> schedule_for_cpu(expr::LoopKernel& kernel, int64_t vector_bytes);

}  // namespace pirogue::fused
