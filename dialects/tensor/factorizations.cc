#include "dialects/tensor/factorizations.h"

#include "dialects/tensor/einsum.h"
#include "dialects/tensor/flat_indices.h"
#include "dialects/tensor/flow.h"

namespace pirogue::tensor {
namespace {

// These keep their axes, so that they broadcast against the matrices.
Term row(const Term& x, const Term& index) { return x.take(index.flatten(), -2); }
Term column(const Term& x, const Term& index) { return x.take(index.flatten(), -1); }
Term row_numbers(const Term& x) { return x.places(-2).unsqueeze({1}); }
Term sum(const Term& x, int64_t axis) { return x.reduce(Reduction::Sum, {axis}); }

Term batch_shape(const Term& x) { return x.shape(0, x.rank() - 2); }
Term diagonal_length(const Term& x) { return min(x.size(-2), x.size(-1)); }

/// `other` has a row number for each matrix, as [..., 1, 1].
Term swap_rows(const Term& x, const Term& index, const Term& other) {
  const Term is_other = row_numbers(x) == other;
  return select(row_numbers(x) == index, sum(select(is_other, x, 0), -2), select(is_other, row(x, index), x));
}

/// Applies the reflection `I - u transposed(u)`.
Term reflected(const Term& x, const Term& u) { return x - u * sum(u * x, -2); }

/// One sweep of one-sided Jacobi: rotates every pair of rows so that their first `length` elements are orthogonal.
/// The pairs of a step are disjoint. Also gives whether any rotation was needed.
Terms jacobi_sweep(const Term& x, const Term& length) {
  constexpr double kOrthogonal = 1e-14;
  const Term count = x.size(-2), rows = row_numbers(x);
  return repeat(count, {x, x.integer(0).cast(DType::Bool)}, [&](const Term& step, const Terms& state) {
    const Term partners = (step + count - rows) % count, own = state[0], other = own.take(partners.flatten(), -2);
    const auto dot = [&](const Term& a, const Term& b) { return sum((a * b).slice(-1, 0, length), -1); };
    const Term alpha = dot(own, own), beta = alpha.take(partners.flatten(), -2), gamma = dot(own, other);
    const Term turns = (rows != partners) & (abs(gamma) > kOrthogonal * sqrt(alpha) * sqrt(beta));
    const Term zeta = (beta - alpha) / (2 * gamma), size = 1 / (abs(zeta) + sqrt(1 + zeta * zeta));
    const Term tangent = select(turns, select((zeta > 0) | ((zeta == 0) & (rows < partners)), size, -size), 0);
    return Terms{(own - tangent * other) / sqrt(1 + tangent * tangent), state[1] | turns.total(Reduction::Max)};
  });
}

/// The SVD of matrices with no more columns than rows, but with `u` still scaled by the values.
Svd orthogonalized(const Term& x, bool is_descending) {
  constexpr int kMostSweeps = 40;
  const Term length = x.size(-2), count = x.size(-1), start = concat({transposed(x), identities(x, count, count)}, -1);
  const auto goes_on = [&](const Terms& state) { return state[1] & (state[2] < kMostSweeps); };
  const auto sweep = [&](const Terms& state) {
    const Terms next = jacobi_sweep(state[0], length);
    return Terms{next[0], next[1], state[2] + 1};
  };
  const Term both =
      transposed(while_loop(goes_on, sweep, {start, count > 1, x.integer(0)})[0].reshape({start.shape()}));
  const Term scaled = both.slice(-2, 0, length), norms = sqrt(sum(scaled * scaled, -2));
  const Term order = norms.order(count, is_descending);
  const auto sorted = [&](const Term& y) { return gather_elements(y, order.broadcast({y.shape()}), -1); };
  return {sorted(scaled), sorted(norms).squeeze({-2}), sorted(both.from(-2, length))};
}

}  // namespace

Term diagonal_numbers(const Term& rows, const Term& columns) {
  return places_below(columns) - places_below(rows).unsqueeze({1});
}

Term identities(const Term& x, const Term& rows, const Term& columns) {
  return x.like(diagonal_numbers(rows, columns) == 0).broadcast({batch_shape(x), 1, 1});
}

Term checked_square(const Term& x) { return x.checked(x.size(-1) == x.size(-2), "the matrices must be square"); }

Lu Lu::of(const Term& x) {
  const Term count = diagonal_length(x), rows = row_numbers(x), columns = x.places(-1);
  const auto eliminate = [&](const Term& step, const Terms& state) {
    const Term best = select(rows >= step, abs(column(state[0], step)), -1)
                          .apply(kArgReduceOp, {}, {{kKindAttr, Reduction::Max}, {kAxisAttr, -2}});
    const Term a = swap_rows(state[0], step, best), pivot = column(row(a, step), step);
    const Term factors = select(pivot == 0, 0, column(a, step) / pivot);
    const Term below = select(columns == step, factors, a - factors * row(a, step));
    return Terms{select((rows > step) & (columns >= step), below, a),
                 select(x.iota(count) == step, best.squeeze({-1}), state[1])};
  };
  const Terms result = repeat(count, {x, count.filled({batch_shape(x), count}, 0)}, eliminate);
  return {result[0], result[1]};
}

Term Lu::permutation() const {
  const auto swap = [&](const Term& step, const Terms& state) {
    return Terms{swap_rows(state[0], step, column(pivots.unsqueeze({-2}), step))};
  };
  return transposed(repeat(pivots.size(-1), {identities(packed, packed.size(-2), packed.size(-2))}, swap)[0]);
}

Term Lu::determinant_factors() const {
  const Term diagonal = diagonal_of(packed, 0, -2, -1);
  return select(pivots == pivots.places(-1), diagonal, -diagonal);
}

Term determinant(const Term& x) {
  return Lu::of(checked_square(x)).determinant_factors().reduce(Reduction::Prod, {-1}).squeeze({-1});
}

Term solve_triangular(const Term& a, const Term& b, bool is_upper, bool has_unit_diagonal) {
  const Term count = checked_square(a).size(-1), rows = row_numbers(b);
  const Term start = b.checked(b.size(-2) == count, "the right-hand sides do not fit the matrices");
  return repeat(count, {start.broadcast({batch_shape(a), 1, 1})}, [&](const Term& step, const Terms& state) {
    const Term index = is_upper ? count - 1 - step : step, factors = column(a, index), rest = state[0];
    const Term solved = has_unit_diagonal ? row(rest, index) : row(rest, index) / row(factors, index);
    return Terms{
        select(rows == index, solved, select(is_upper ? rows < index : rows > index, rest - factors * solved, rest))};
  })[0];
}

Term cholesky(const Term& x) {
  const Term rows = row_numbers(x), columns = x.places(-1);
  const Term lower = repeat(x.size(-1), {checked_square(x)}, [&](const Term& step, const Terms& state) {
    const Term a = state[0], own = column(a, step), factor = select(rows >= step, own / sqrt(row(own, step)), 0);
    return Terms{select(columns == step, factor, a - factor * transposed(factor))};
  })[0];
  return lower.checked(diagonal_of(lower, 0, -2, -1) > 0, "a matrix is not positive definite");
}

Qr qr(const Term& x, const Term& count) {
  const Term steps = diagonal_length(x), rows = row_numbers(x);
  const auto reflect = [&](const Term& step, const Terms& state) {
    const Term own = column(state[0], step), head = row(own, step), tail = select(rows > step, own, 0);
    const Term rest = sum(tail * tail, -2), norm = sqrt(head * head + rest),
               first = head + select(head < 0, -norm, norm);
    const Term u = select(rest == 0, 0, select(rows == step, first, tail) * sqrt(2 / (first * first + rest)));
    return Terms{reflected(state[0], u), select(x.iota(steps) == step, u, state[1])};
  };
  const Terms reduced = repeat(steps, {x, x.filled({batch_shape(x), x.size(-2), steps}, 0)}, reflect);
  const Term q = repeat(steps, {identities(x, x.size(-2), count)}, [&](const Term& step, const Terms& state) {
    return Terms{reflected(state[0], column(reduced[1], steps - 1 - step))};
  })[0];
  return {q, select(rows <= x.places(-1), reduced[0], 0).slice(-2, 0, count)};
}

// QR normalises the left vectors, and completes them where the rank is too low.
Svd svd(const Term& x, bool is_full) {
  const Term is_tall = x.size(-2) >= x.size(-1), count = diagonal_length(x), length = max(x.size(-2), x.size(-1));
  const auto shaped = [&](const Term& y, const Term& rows, const Term& columns) {
    return y.reshape({batch_shape(x), rows, columns});
  };
  const Term tall = cond(is_tall, [&] { return Terms{x}; }, [&] { return Terms{transposed(x)}; })[0];
  const Svd scaled = orthogonalized(shaped(tall, length, count), true);
  const Qr left = qr(scaled.u, is_full ? length : count);
  const Term u = select(transposed(sum(select(diagonal_numbers(left.r.size(-2), count) == 0, left.r, 0), -1)) < 0,
                        -left.q, left.q);
  const Terms vectors = cond(is_tall, [&] { return Terms{u, scaled.v}; }, [&] { return Terms{scaled.v, u}; });
  return {shaped(vectors[0], x.size(-2), is_full ? x.size(-2) : count), scaled.values,
          shaped(vectors[1], x.size(-1), is_full ? x.size(-1) : count)};
}

// A shift makes the matrix positive definite, so that its singular vectors are its eigenvectors.
Eigenpairs eigenpairs(const Term& x) {
  const Term shift = 2 * sqrt(sum(sum(x * x, -1), -2));
  const Term vectors = orthogonalized(checked_square(x) + shift * identities(x, x.size(-1), x.size(-1)), false).v;
  return {sum(vectors * matmul(x, vectors), -2).squeeze({-2}), vectors};
}

}  // namespace pirogue::tensor
