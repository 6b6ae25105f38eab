#pragma once

#include "pir/operation.h"

namespace pirogue::tensor {

/// A longer sum in f32 drifts unless it is taken in blocks.
inline constexpr int64_t kMaxUnblockedDepth = 1 << 16;

/// A `tensor.matmul` as a batch of GEMMs, with M = `rows`, K = `depth` and N = `columns`.
struct MatmulShape {
  Dims left_batch, right_batch, batch;
  Dim rows, depth, columns;
  /// Whether each matrix is stored transposed. A vector never is.
  bool left_transposed, right_transposed;

  /// A vector has no axis for its one row or column.
  Dims result_dims(const Type& left, const Type& right) const;
};

MatmulShape matmul_shape(const Operation& op, const Type& left, const Type& right);

}  // namespace pirogue::tensor
