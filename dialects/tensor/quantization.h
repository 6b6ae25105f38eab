#pragma once

#include <optional>

#include "dialects/tensor/term.h"

/// A quantised tensor holds integer *levels*, each of which stands for `(level - zero) * scale`.
namespace pirogue::tensor {

/// The scale and the zero point broadcast, and are cast to the dtype of `x`. `attributes` are the op's others.
Term quantize(const Term& x, const Term& scale, const Term& zero, DType to, Attributes attributes = {});
/// The result has the dtype of `scale`, which the zero point is cast to.
Term dequantize(const Term& levels, const Term& scale, const Term& zero);

/// The lowest and the highest level that a `tensor.quantize` gives.
std::pair<int64_t, int64_t> level_range(const Operation& quantize);

inline bool is_8_bits(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }

/// The operands of `tensor.integer_matmul` and `tensor.integer_conv`.
enum IntegerOperand : uint8_t { kActivations, kWeights, kActivationZero, kWeightZero, kIntegerBias };

/// The sizes of the weights of a `tensor.quantized_matmul`.
struct BlockShape {
  int64_t n, blocks, block_size, bits;
};
BlockShape block_shape(const Operation& matmul);

}  // namespace pirogue::tensor
