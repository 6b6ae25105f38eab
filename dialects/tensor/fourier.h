#pragma once

#include "dialects/tensor/complex.h"

/// Discrete Fourier transforms along an axis, as matmuls. The results are in f64, and not normalised.
namespace pirogue::tensor {

/// The first `bins` bins for `x`, truncated or padded to `length`. For a real signal, `x.imag` is the plain number 0.
Complex dft(const Complex& x, int64_t axis, const Term& length, const Term& bins, bool is_inverse);

/// The transform of a Hermitian signal of `length`, from its first half.
Term hermitian_dft(const Complex& half, int64_t axis, const Term& length, bool is_inverse);

}  // namespace pirogue::tensor
