#pragma once

#include "kernels/registry.h"

namespace pirogue::jit {

/// The longest sums that are taken in one go. Only those can have an epilogue.
inline constexpr int64_t kMaxUncutDepth = 1024;

/// For a matmul in f32 whose right operand is not a constant, as in attention and in training; and for its epilogue.
Kernel compile_variable_product(const Site& site);

}  // namespace pirogue::jit
