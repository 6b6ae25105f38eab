#pragma once

#include <optional>

#include "support/tensor.h"

namespace pirogue {

/// `saved`, with the dtype and shape that are declared for it where files differ from those: on whether a scalar has
/// rank 0, and in holding bf16 as u16.
inline Tensor as_declared(DType dtype, const std::optional<Shape>& shape, const Tensor& saved) {
  const bool is_bf16 = dtype == DType::BF16 && saved.dtype() == DType::U16;
  const bool is_scalar = shape && element_count(*shape) == 1 && saved.size() == 1;
  return {is_bf16 ? dtype : saved.dtype(), is_scalar ? *shape : saved.shape(), saved.shared_data()};
}

}  // namespace pirogue
