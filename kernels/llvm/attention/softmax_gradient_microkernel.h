#pragma once

#include "kernels/llvm/attention/softmax_microkernel.h"

/// Replaces the scores of some queries by their weights, and the gradients of those weights by those of the scores.
namespace pirogue::jit {

struct SoftmaxGradientRow {
  /// Where the bias of its first score is, and that score's index among all the op's.
  int64_t bias, index;
  /// The keys from here on are causally masked.
  int64_t end;
};

struct SoftmaxGradientBuffers {
  /// Whole vectors are read and written in these two.
  float *scores, *gradients;
  const float* bias;
  const SoftmaxGradientRow* rows;
  const float* scale;
  /// For each row: the log-sum-exp of its scores, and the product of its result and the gradient of that.
  const float *log_sums, *products;
  DropoutBuffers dropout;
};

struct SoftmaxGradientSizes {
  int64_t rows, columns, ld;
};

/// A bias does not fill.
Microkernel softmax_gradient_microkernel(const SoftmaxConfig& config);

}  // namespace pirogue::jit
