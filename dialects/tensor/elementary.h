#pragma once

#include "dialects/tensor/term.h"

/// Elementary functions that no op computes, as formulas.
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
Term sign(const Term& x);
/// log(1 + exp(x)), in a form that cannot overflow.
Term softplus(const Term& x);

}  // namespace pirogue::tensor
