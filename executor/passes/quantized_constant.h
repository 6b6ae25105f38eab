#pragma once

#include "kernels/registry.h"

namespace pirogue {

/// A weight that is `dequantize` of constants, perhaps rearranged afterwards.
struct QuantizedConstant {
  /// Absent if `value` is none, or its levels are not in 8 bits or its scales not in f32.
  static std::optional<QuantizedConstant> of(const Value* value, const KernelRegistry& registry);

  /// The same with the axes of a matrix swapped.
  QuantizedConstant transposed() const;
  /// The scales and the zero points of the indices on `axis`, if they vary along no other.
  std::optional<std::pair<Floats, Floats>> along(size_t axis) const;
  /// For a K×N matrix: the operands after the first of a `tensor.quantized_matmul`, and its bits. Absent unless the
  /// scales and the zero points hold for whole blocks.
  std::optional<std::pair<std::vector<Tensor>, int64_t>> in_blocks() const;

  Weight levels;
  /// Both have the rank of the levels, and broadcast to them.
  Tensor scales, zeros;
};

}  // namespace pirogue
