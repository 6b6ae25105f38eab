#include <algorithm>

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_forms.h"
#include "dialects/tensor/window.h"

namespace pirogue::tensor {
namespace {

void infer_adaptive_pool(Inference& c) {
  check_kind(c, {Reduction::Max, Reduction::Mean});
  const Type& x = float_tensor(c, 0);
  const Ints& axes = c.attr(kAxesAttr);
  const Ints bins = per_axis(c.op(), kBinsAttr, axes.size(), 1);
  if (!x.has_rank()) return c.add_result(x);
  Dims dims = x.dims();
  auto count = bins.begin();
  for (const int64_t axis : distinct_axes(x, axes)) {
    if (dims[axis] == 0) fail("axis {} of {} is empty", axis, x);
    dims[axis] = *count++;
  }
  c.add_result(x.with_dims(std::move(dims)));
}

/// Pools one axis, by gathering each bin onto an axis of its own.
Term pool_axis(const Term& x, int64_t axis, int64_t bins, bool is_mean) {
  const Term size = x.size(axis), bin = x.iota(bins).unsqueeze({1});
  const Term end = ((bin + 1) * size + (bins - 1)) / bins, indices = bin * size / bins + x.iota(size / bins + 2);
  const int64_t within = axis < 0 ? axis : axis + 1;
  if (!is_mean) {
    // The first of equals wins.
    return x.take(min(indices, end - 1), axis)
        .apply(kTopKOp, {x.integers({1})}, {{kAxisAttr, within}})
        .squeeze({within});
  }
  const auto sums = [&](const Term& each) {
    const Term with_zero = concat({each, zeros_like(each.slice(axis, 0, 1))}, axis);
    return with_zero.take(select(indices < end, indices, size), axis)
        .reduce(Reduction::Sum, {within})
        .squeeze({within});
  };
  return sums(x) / sums(x.filled({x.shape()}, 1));
}

Values adaptive_pool_formula(Builder& b, const Operation& op, const Values& operands) {
  return {pooled_by_gathering(op, {b, operands[0]})};
}

}  // namespace

Term pooled_by_gathering(const Operation& adaptive_pool, Term x) {
  const Ints &axes = adaptive_pool.attr(kAxesAttr), bins = per_axis(adaptive_pool, kBinsAttr, axes.size(), 1);
  const bool is_mean = adaptive_pool.attr(kKindAttr) == Reduction::Mean;
  if (is_mean && !axes.empty() && std::ranges::max(bins) == 1) return x.reduce(Reduction::Mean, axes);
  for (size_t i = axes.size(); i-- > 0;) x = pool_axis(x, axes[i], bins[i], is_mean);
  return x;
}

void add_adaptive_pool_op(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kAdaptivePoolOp,
       .operands = 1,
       .attrs = {kKindAttr, kAxesAttr, kBinsAttr},
       .traits = Trait::AlongAxes,
       .infer = infer_adaptive_pool,
       .gradient_formula = adaptive_pool_formula,
       .operand_names = {"x"},
       .summary =
           "The max or mean of each bin. Bin i of n covers `floor(i * size / n)` up to `ceil((i + 1) * size / n)`."});
}

}  // namespace pirogue::tensor
