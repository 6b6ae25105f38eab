#include "dialects/tensor/gradient.h"

#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

Term in_shape_of(const Term& gradient, const Term& x) {
  return provably_same_shape(gradient.type(), x.type()) ? gradient : gradient.reshape({x.shape()});
}

/// The product of the sizes from axis `first` up to `last`, as in a slice. Symbolic if the rank is known.
Term product_of_sizes(const Term& x, int64_t first, int64_t last) {
  if (!x.type().has_rank()) return x.shape().slice(0, first, last).total(Reduction::Prod);
  const auto normalized = [&](int64_t bound) { return bound < 0 ? bound + x.rank() : std::min(bound, x.rank()); };
  Term count = x.integer(1);
  for (int64_t axis = normalized(first); axis < normalized(last); ++axis) count = count * x.size(axis);
  return count;
}

}  // namespace

Term Backward::applied_to(const Term& first) const {
  Values operands = op_.operands();
  operands[0] = first;
  return {b_, b_(op_.name(), operands, op_.attrs())};
}

Term zeros_like(const Term& x) { return x.filled({x.shape()}, 0); }

bool is_zeros(const Value* value) {
  const Operation* fill = value->producer(kBroadcastOp);
  return fill && constant_number(fill->operand(0)) == 0;
}

Term count_of(const Term& x, const Ints& axes) {
  if (axes.empty()) return product_of_sizes(x, 0, kMaxRank);
  Term count = x.integer(1);
  for (const int64_t axis : axes) count = count * x.size(axis);
  return count;
}

std::pair<Term, Term> counts_around(const Term& x, int64_t axis) {
  return {product_of_sizes(x, 0, axis), product_of_sizes(x, axis == -1 ? int64_t{kMaxRank} : axis + 1, kMaxRank)};
}

Term flat_places(const Term& x) { return x.iota(count_of(x)).reshape({x.shape()}); }

Term sum_to(const Term& gradient, const Term& x) {
  if (!gradient.type().has_rank() || !x.type().has_rank()) {
    return sum_at(gradient, flat_places(x).broadcast({gradient.shape()}), x);
  }
  // A size that may or may not be 1 is cut in two: how often `x` repeats there, and its own size.
  Terms sizes;
  Ints summed;
  for (int64_t axis = -gradient.rank(); axis < 0; ++axis) {
    const Dim own = -axis > x.rank() ? 1 : x.type().dim(axis), whole = gradient.type().dim(axis);
    const bool is_whole = provably_equal(own, whole) || whole == 1 || provably_less(1, own);
    if (!is_whole) summed.push_back(std::ssize(sizes));
    if (is_whole || own == 1) {
      sizes.push_back(gradient.size(axis));
    } else {
      sizes.insert(sizes.end(), {gradient.size(axis) / max(x.size(axis), 1), x.size(axis)});
    }
  }
  const Term cut = std::ssize(sizes) == gradient.rank() ? gradient : gradient.reshape(sizes);
  return in_shape_of(summed.empty() ? gradient : cut.reduce(Reduction::Sum, summed), x);
}

Term sum_at(const Term& gradient, const Term& indices, const Term& x) {
  const Term sums =
      gradient.widened().filled({count_of(x)}, 0).scatter(Reduction::Sum, indices.flatten(), gradient.flatten());
  return gradient.like(sums).reshape({x.shape()});
}

}  // namespace pirogue::tensor
