#pragma once

#include "dialects/tensor/term.h"

/// Elementary functions. Those that no kernel computes are formulas.
namespace pirogue::tensor {

inline Term sin(const Term& x) { return x.apply(kSinOp); }
inline Term cos(const Term& x) { return x.apply(kCosOp); }
Term tan(const Term& x);
Term asin(const Term& x);
Term acos(const Term& x);
Term atan(const Term& x);
Term sinh(const Term& x);
Term cosh(const Term& x);
Term asinh(const Term& x);
Term acosh(const Term& x);
Term atanh(const Term& x);
Term trunc(const Term& x);
/// Integers round towards zero, where `/` rounds them down.
inline Term trunc_div(const Term& x, const Term& y) { return Term::build(kDivOp, {x, y}); }
/// The remainder with the sign of `x`, where that of `%` has the sign of `y`.
Term fmod(const Term& x, const Term& y);
Term sign(const Term& x);
/// log(exp(x) + exp(y)), in a form that cannot overflow. It is NaN for two equal infinities.
Term log_add_exp(const Term& x, const Term& y);
/// log(1 + exp(x)), in a form that cannot overflow.
Term softplus(const Term& x);
/// The next number after `x` in the direction of `target`, for f32 and f64.
Term next_after(const Term& x, const Term& target);
/// A count that is negative or too large shifts every bit out. A right shift keeps the sign.
Term shift_bits(const Term& x, const Term& count, bool is_left);

}  // namespace pirogue::tensor
