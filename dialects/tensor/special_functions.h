#pragma once

#include "dialects/tensor/term.h"

/// Special functions, as formulas. Their terms are in f64, unless one says otherwise.
namespace pirogue::tensor {

/// log |gamma(x)|.
Term log_gamma(const Term& x);
Term digamma(const Term& x);
/// The derivative of `digamma`, of an order from 1.
Term polygamma(const Term& x, int64_t order);
/// The regularised upper incomplete gamma function, Q(a, x).
Term upper_gamma(const Term& a, const Term& x);
Term inverse_erf(const Term& x);
/// The modified Bessel function of the first kind, of order 0 or 1, times exp(-|x|).
Term scaled_bessel_i(const Term& x, int order);

}  // namespace pirogue::tensor
