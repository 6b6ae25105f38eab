#pragma once

#include <algorithm>

#include "dialects/tensor/wrapping.h"

namespace pirogue::onnx {

/// False if no element of an integer divisor can be zero. ONNX Runtime fails on a zero, where `tensor.div` gives 0.
inline bool may_be_zero(const Value* divisor) {
  if (const Weight* value = divisor->constant()) return std::ranges::count(value->ints(), 0) > 0;
  const auto is_nonzero = [](const Dim& size) { return size.is_constant() ? size != 0 : provably_less(0, size); };
  const auto elements = tensor::unwrapped_elements(divisor->facts());
  return !elements || !std::ranges::all_of(*elements, is_nonzero);
}

}  // namespace pirogue::onnx
