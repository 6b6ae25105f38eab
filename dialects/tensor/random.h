#pragma once

#include "dialects/expr/scalar.h"

namespace pirogue::tensor {

/// The formula of `tensor.counter_uniform`, on scalars or vectors of i64. A half type comes widened.
expr::Scalar counter_uniform(expr::Scalar seed, expr::Scalar index, DType dtype);

}  // namespace pirogue::tensor
