#pragma once

#include "kernels/llvm/jit/microkernel.h"

/// Replaces a row by `gain * softmax(scale * row + bias)`. If one result is NaN, all are.
namespace pirogue::jit {

struct SoftmaxBuffers {
  float* row;
  /// A row, or one vector if `bias_step` is 0.
  const float* bias;
  /// The scale, the gain, its logarithm, and a limit below which a bias replaces the score. The gain is a power of two;
  /// a large one keeps the least results from being subnormal.
  const float* factors;
};

struct SoftmaxSizes {
  int64_t count, bias_step;
};

Microkernel softmax_microkernel();

}  // namespace pirogue::jit
