#include <cmath>

#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

using tensor::Term;
using tensor::Terms;

/// The reduction's identity.
double identity_of(Reduction kind, DType dtype) {
  const double far =
      is_float(dtype) ? INFINITY : std::ldexp(1, 8 * static_cast<int>(size_of(dtype)) - is_signed(dtype));
  return kind == Reduction::Prod               ? 1
         : kind == Reduction::Min              ? far - 1
         : is_float(dtype) || is_signed(dtype) ? -far
                                               : 0;
}

// A Hillis-Steele scan: each iteration doubles the distance.
Terms scan(const Legalizing& c) {
  const Reduction kind = c.attr(kKindAttr);
  if (kind == Reduction::Sum) return {};
  const int64_t axis = c.attr(kAxisAttr);
  const auto [outer, inner] = counts_around(c[0], axis);
  const Term size = c[0].size(axis), indices = size.iota(size), lines = c[0].reshape({outer, size, inner});
  const auto earlier = [&](const Term& x, const Term& distance) {
    const Term from = c.attr(kReverseAttr) ? indices + distance : indices - distance;
    const Term is_inside = (from >= 0) & (from < size);
    return select(is_inside.unsqueeze({1}), x.take(select(is_inside, from, 0), 1), identity_of(kind, x.dtype()));
  };
  const auto trip = [&](const Terms& state) {
    return Terms{state[0] * 2, Term::build(tensor::combiner_of(kind), {state[1], earlier(state[1], state[0])})};
  };
  const Term first = c.attr(kExclusiveAttr) ? earlier(lines, 1) : lines;
  return {tensor::while_loop([&](const Terms& state) { return state[0] < size; }, trip, {size.integer(1), first})[1]
              .reshape({c[0].shape()})};
}

// An LSD radix sort: a stable sort by each column, from the last.
Terms order_rows(const Legalizing& c) {
  const Term x = c[0].with_rank(2), count = x.size(0);
  return repeat(x.size(1), {x.places(0)}, [&](const Term& step, const Terms& order) {
    return Terms{order[0].take(x.take(x.size(1) - 1 - step, 1).take(order[0]).order(count))};
  });
}

Terms search_sorted(const Legalizing& c) {
  const Term sorted = c[0].unsqueeze({-2}), values = c[1].unsqueeze({-1});
  const auto is_before = [](const Term& a, const Term& b) {
    return is_float(a.dtype()) ? (a < b) | (is_nan(b) & a.apply(tensor::kEqualOp, {a})) : a < b;
  };
  const Term is_passed =
      c.attr(kRightAttr) ? is_before(values, sorted).apply(tensor::kNotOp) : is_before(sorted, values);
  return {is_passed.cast(DType::I64).reduce(Reduction::Sum, {-1}).reshape({c[1].shape()})};
}

Terms recurrent(const Legalizing& c) {
  const Type& weights = c[2].type();
  if (c[0].dtype() == DType::F32 && weights.has_rank() && weights.dim(1).is_constant()) return {};
  return tensor::terms_of(c.b, c.op.def().expand(c.b, c.op));
}

}  // namespace

Legalizations ordering_legalizations() {
  return {{tensor::kScanOp, scan},
          {tensor::kOrderRowsOp, order_rows},
          {tensor::kSearchSortedOp, search_sorted},
          {tensor::kRecurrentOp, recurrent}};
}

}  // namespace pirogue::onnx
