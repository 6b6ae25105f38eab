#pragma once

#include <optional>

#include "dialects/tensor/term.h"

/// For writing `tensor.quantize` and `tensor.dequantize` in formats whose own ops are less general.
namespace pirogue::tensor {

/// How the scale and the zero point of such an op vary over its input.
struct Granularity {
  enum Kind : uint8_t { kPerTensor, kPerAxis, kPerBlock };
  Kind kind = kPerTensor;
  /// Per axis, the one axis along which they vary. Per block, the one along which they do not.
  int64_t axis = 0;
  /// Rank 0, rank 1 or the input's rank. Either of the two may have one element instead.
  Shape shape;
};
std::optional<Granularity> granularity_of(const Operation& op);

/// The constant scale that a `quantize` divides by, or null. If it multiplies, that of a `dequantize` which undoes it.
const Weight* step_size(const Operation& quantize);

/// The same results by element-wise arithmetic and casts.
Term quantize_by_arithmetic(Builder& b, const Operation& quantize);
Term dequantize_by_arithmetic(Builder& b, const Operation& dequantize);

}  // namespace pirogue::tensor
