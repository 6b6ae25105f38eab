#pragma once

#include "dialects/tensor/term.h"

/// Factorisations of the f64 matrices on the last two axes, as loops that update whole matrices.
namespace pirogue::tensor {

inline Term transposed(const Term& x) { return x.move_axis(-1, -2); }
/// For each element of a matrix, which diagonal it is on: 0 for the main one, and more above it.
Term diagonal_numbers(const Term& rows, const Term& columns);
/// An identity matrix of that size for each matrix of `x`.
Term identities(const Term& x, const Term& rows, const Term& columns);
/// `x`, with a check that its matrices are square.
Term checked_square(const Term& x);

/// Gaussian elimination with partial pivoting, as LAPACK's `getrf`.
struct Lu {
  /// U, and below it L without its diagonal of ones.
  Term packed;
  /// The row that each step swapped with its own, counted from 0.
  Term pivots;

  static Lu of(const Term& x);
  /// P, in `x = P L U`.
  Term permutation() const;
  /// The diagonal of U, with signs that make its product the determinant.
  Term determinant_factors() const;
};
Term determinant(const Term& x);

/// Solves `a x = b`, reading only one triangle of `a`.
Term solve_triangular(const Term& a, const Term& b, bool is_upper, bool has_unit_diagonal = false);
/// The lower factor, from the lower triangle. A matrix that is not positive definite is an error.
Term cholesky(const Term& x);

struct Qr {
  Term q, r;
};
/// By Householder reflections, with LAPACK's signs. `q` has `count` columns, and `r` as many rows.
Qr qr(const Term& x, const Term& count);

/// `x = u diag(values) transposed(v)`, largest first. The signs of the vectors are arbitrary.
struct Svd {
  Term u, values, v;
};
Svd svd(const Term& x, bool is_full = false);

struct Eigenpairs {
  Term values, vectors;
};
/// Of a symmetric matrix, smallest first. The vectors are columns, and their signs are arbitrary.
Eigenpairs eigenpairs(const Term& x);

}  // namespace pirogue::tensor
