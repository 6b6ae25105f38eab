#pragma once

#include "dialects/tensor/term.h"

/// Elementary functions that no kernel computes, as formulas.
namespace pirogue::tensor {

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

}  // namespace pirogue::tensor
