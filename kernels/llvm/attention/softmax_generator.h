#pragma once

#include <cstdint>

#include "kernels/llvm/jit/jit.h"

namespace pirogue::jit {

/// Replaces a row by `gain` times the softmax of `scale * row + bias`. Gives what it divided by, which is NaN if the
/// results are. `gain` is a power of two, and a large one keeps the least results from being subnormal.
using SoftmaxFunction = float (*)(float* row, const float* bias, int64_t count, float scale, float gain,
                                  float log_of_gain);

llvm::Function* generate_softmax(llvm::Module& module);

}  // namespace pirogue::jit
