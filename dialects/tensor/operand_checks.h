#pragma once

#include "dialects/tensor/definitions.h"

/// Checks for ops whose operands have fixed ranks.
namespace pirogue::tensor {

/// The sizes of an operand that must have `dtype` and fit `pattern`, in which `?` stands for any size.
inline Dims dims_fitting(const Inference& c, size_t index, DType dtype, const Dims& pattern) {
  const Type &found = c.tensor(index), wanted = Type::tensor(dtype, pattern);
  if (!compatible(found, wanted)) fail("operand {} must be {}, found {}", index, wanted, found);
  return found.has_rank() ? found.dims() : pattern;
}

}  // namespace pirogue::tensor
