#pragma once

#include "kernels/llvm/gemm/gemm_microkernel.h"

/// The microkernels of `tensor.quantized_matmul`. A panel holds words of unsigned levels, as the op's weights do. Its
/// column terms have NR scales for each block, and then NR zero points if there are any.
namespace pirogue::jit {

struct BlockConfig {
  RegisterTile tile;
  int64_t bits, block_size;
  bool has_zeros, is_from_memory;

  int64_t levels_per_word() const { return 32 / bits; }
  int64_t words_per_block() const { return block_size / levels_per_word(); }
  int64_t terms_per_block() const { return has_zeros ? 2 : 1; }
};

/// For each block of a row of A in int8: its scale, and minus the sum of its levels. Without zero points, that is
/// multiplied by the weights' middle level.
enum BlockTerm : uint8_t { kBlockScale, kBlockSum, kBlockTerms };

/// A GEMM microkernel whose segments are the blocks. A is in int8, or else in f32 and the weights are widened in
/// registers.
Microkernel block_gemm_microkernel(const BlockConfig& config, bool has_int8_activations);

struct BlockSizes {
  int64_t blocks;
};

struct QuantizeBuffers {
  const float* x;
  /// For 4-bit weights, each eight have their even ones first, as the nibbles of a word do.
  std::byte* levels;
  std::byte* terms;
};
Microkernel quantize_microkernel(const BlockConfig& config);

struct DequantizeBuffers {
  const std::byte *panel, *terms;
  float* result;
};
Microkernel dequantize_panel_microkernel(const BlockConfig& config);

}  // namespace pirogue::jit
