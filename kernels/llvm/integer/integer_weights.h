#pragma once

#include "kernels/llvm/integer/integer_microkernel.h"
#include "pir/operation.h"

namespace pirogue::jit {

/// The constant operands of a `tensor.integer_matmul` or `tensor.integer_conv`, as the microkernel reads them.
struct IntegerWeights {
  explicit IntegerWeights(const Operation& layer);

  /// K runs over the taps of a window, and then over its channels, which are padded to whole words.
  int64_t n, taps, channels, words;
  IntegerGemmConfig config;
  /// i8[panels, words, NR, 4]. Levels in u8 are moved down by 128, and so are their zero points.
  Tensor panels;
  /// i32[panels, kColumnTerms, NR].
  Tensor column_terms;
};

}  // namespace pirogue::jit
