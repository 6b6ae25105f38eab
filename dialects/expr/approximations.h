#pragma once

#include "pir/builder.h"

/// f32 math functions as branch-free scalar arithmetic, so that generated code keeps them in vector registers.
/// They are the expansions of their ops, and do not apply to f64.
namespace pirogue::expr {

Values approximate_exp(Builder& b, const Operation& op);
Values approximate_log(Builder& b, const Operation& op);
Values approximate_tanh(Builder& b, const Operation& op);
Values approximate_erf(Builder& b, const Operation& op);

}  // namespace pirogue::expr
