#pragma once

#include "dialects/expr/to_loops.h"

/// The integers that a fusion's code takes at run time, and what is computed from them.
namespace pirogue::fused {

Ints evaluate_sizes(const std::vector<expr::LoopKernel::Size>& sizes, const KnownFacts& facts);

/// Stands for size `index` in a count.
Dim size_symbol(int64_t index);
/// Of a polynomial in those symbols.
int64_t evaluate_count(const Dim& count, const Ints& sizes);

}  // namespace pirogue::fused
