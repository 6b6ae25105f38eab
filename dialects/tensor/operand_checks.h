#pragma once

#include "dialects/tensor/ops.h"

/// Checks for ops whose operands have fixed ranks.
namespace pirogue::tensor {

/// The sizes of an operand that must have `dtype` and fit `pattern`, in which `?` stands for any size.
inline Dims dims_fitting(const Inference& c, size_t index, DType dtype, const Dims& pattern) {
  const Type &found = c.tensor(index), wanted = Type::tensor(dtype, pattern);
  if (!compatible(found, wanted)) fail("operand {} must be {}, found {}", index, wanted, found);
  return found.has_rank() ? found.dims() : pattern;
}

/// The dtype of an operand that must hold f32 or f64.
inline DType real_dtype(const Inference& c, size_t index) {
  const DType dtype = c.tensor(index).dtype();
  if (dtype != DType::F32 && dtype != DType::F64) fail("operand {} must hold f32 or f64, found {}", index, dtype);
  return dtype;
}

}  // namespace pirogue::tensor
