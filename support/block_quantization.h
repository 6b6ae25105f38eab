#pragma once

#include "support/tensor.h"

namespace pirogue {

/// N channels of K weights, in blocks along K. Each stands for `(level - zero) * scale`.
struct QuantizedBlocks {
  /// u8[N, blocks, bytes]. Of two 4-bit levels, the first is in the low bits. Those past K stand for zero.
  Tensor levels;
  /// f32[N, blocks].
  Tensor scales;
  /// u8[N, blocks] for 4 bits. For 8 bits it has no data, and the zero point is 128.
  Tensor zeros;
};

/// Quantises finite floats of shape [K, N], or if `transposed` [N, K], on all threads. 8 bits span each block's largest
/// magnitude. For 4 bits, each block gets the scale and zero point of the least squared error among a few candidates.
QuantizedBlocks quantize_blocks(const Tensor& matrix, bool transposed, int bits, int64_t block_size);

}  // namespace pirogue
