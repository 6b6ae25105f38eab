#include "dialects/tensor/distinct.h"

#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

/// `values`, each moved to the index that the permutation `order` gives it.
Term permuted(Term values, Term order) { return values.apply(kScatterOp, {order, values}); }

}  // namespace

Slices slices_of(const Term& x, int64_t axis) {
  axis = x.type().axis(axis);
  Ints perm = iota(0, x.rank());
  std::swap(perm[0], perm[axis]);
  return {x, axis, x.transpose(perm).unsqueeze({-1}).flatten(1)};
}

Runs runs_of(Term matrix) {
  const Term count = matrix.size(0), rows = places_below(count);
  const Term is_start = (matrix != matrix.gather(rows - 1)).reduce(Reduction::Max, {1}).flatten() | (rows == 0);
  const Term starts = is_start.true_places();
  const Term ends = concat({starts, count.flatten()}).gather(starts.places(0) + 1);
  return {starts, ends - starts,
          is_start.cast(DType::I64).apply(kScanOp, {}, {{kKindAttr, Reduction::Sum}, {kAxisAttr, 0}}) - 1};
}

Distinct distinct(const Slices& slices, bool is_sorted) {
  const auto& [x, axis, matrix] = slices;
  const Term order = matrix.apply(kOrderRowsOp);
  const Runs runs = runs_of(matrix.gather(order));
  Term firsts = order.gather(runs.starts), inverse = permuted(runs.numbers, order), counts = runs.lengths;
  if (!is_sorted) {
    const Term by_appearance = firsts.unsqueeze({1}).apply(kOrderRowsOp);
    inverse = permuted(firsts.places(0), by_appearance).gather(inverse);
    firsts = firsts.gather(by_appearance);
    counts = counts.gather(by_appearance);
  }
  return {x.gather(firsts, axis), firsts, inverse, counts};
}

}  // namespace pirogue::tensor
