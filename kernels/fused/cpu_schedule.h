#pragma once

#include "dialects/expr/to_loops.h"

/// Fusions on the CPU, whatever turns their loops into code.
namespace pirogue::fused {

/// A number that follows from a kernel's sizes.
using Count = std::function<int64_t(const Ints& sizes)>;

/// The count that a kernel's `value` is, which depends on nothing but sizes.
Count count_of(Value* value);

/// Merges the loops over rows as far as that is free.
void merge_loops(expr::LoopKernel& kernel);

/// Merges, tiles and vectorises `kernel` for registers of `vector_bytes`, and lets threads share any one of its outer
/// loops. Each of those takes two more sizes, a part and the number of parts. Gives how many shares each has at most.
std::vector<Count> schedule_for_cpu(expr::LoopKernel& kernel, int64_t vector_bytes);

}  // namespace pirogue::fused
