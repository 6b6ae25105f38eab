#pragma once

#include "dialects/tensor/term.h"

/// The interpolation weight of an element at `distance` from the sample point.
namespace pirogue::onnx::reading {

inline tensor::Term linear_weight(const tensor::Term& distance) { return max(1 - distance, 0); }

/// Keys's cubic.
inline tensor::Term cubic_weight(const tensor::Term& distance, double a) {
  const tensor::Term near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return select(distance <= 1, near, select(distance < 2, a * (((distance - 5) * distance + 8) * distance - 4), 0));
}

}  // namespace pirogue::onnx::reading
