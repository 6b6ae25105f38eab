#pragma once

#include "dialects/expr/scalar.h"

namespace pirogue::expr {

/// `x.cast(to)`, where either dtype is a half type, in arithmetic that every target has. It rounds once, to nearest
/// even, and keeps NaN and denormals.
Scalar convert_half(Scalar x, DType to);

}  // namespace pirogue::expr
