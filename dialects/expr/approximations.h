#pragma once

#include "dialects/expr/scalar.h"

/// f32 math functions as branch-free scalar arithmetic, so that generated code keeps them in vector registers.
/// They are the expansions of their ops, and do not apply to f64.
namespace pirogue::expr {

Values approximate_exp(Builder& b, const Operation& op);
Values approximate_log(Builder& b, const Operation& op);
Values approximate_tanh(Builder& b, const Operation& op);
Values approximate_erf(Builder& b, const Operation& op);
/// These two reduce their argument in f64.
Values approximate_sin(Builder& b, const Operation& op);
Values approximate_cos(Builder& b, const Operation& op);

/// `exp(x) * 2^bits` in f32, for an `x` that is not positive. With 24 bits or more, no result is subnormal: it is 0
/// where `exp(x)` would be.
Scalar scaled_exp(Scalar x, int bits);

}  // namespace pirogue::expr
