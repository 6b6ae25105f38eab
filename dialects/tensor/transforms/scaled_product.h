#pragma once

#include "pir/operation.h"

namespace pirogue::tensor {

/// A value as a coefficient times some factors, however its multiplications were associated. A product with several
/// uses is one factor.
struct ScaledProduct {
  explicit ScaledProduct(Value* value) { include(value, true); }

  /// To within the rounding of a file's f32 constants.
  bool has_coefficient(double wanted) const;

  double coefficient = 1;
  Values factors;

 private:
  void include(Value* value, bool is_root = false);

  size_t steps_ = 0;
};

/// Strips the scalar factors off `value`, and multiplies `scale` by them. An extreme factor stays, since the matmul
/// might overflow or underflow without it.
Value* strip_scale(Value* value, double& scale);

}  // namespace pirogue::tensor
