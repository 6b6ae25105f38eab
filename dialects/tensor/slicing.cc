// Ops that read or write a box in a tensor.

#include <algorithm>

#include "dialects/expr/scalar.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_forms.h"
#include "dialects/tensor/slice_range.h"
#include "dialects/tensor/tensor.h"
#include "pir/element_reader.h"

namespace pirogue::tensor {
namespace {

/// Exporters write "to the end" as the largest int32 or more. No size known only as a symbol is taken to reach it.
constexpr int64_t kFarEnd = std::numeric_limits<int32_t>::max();

/// A bound as an index, clamped to [lowest, size + lowest].
Dim clamped_bound(const Dim& bound, const Dim& size, int64_t lowest) {
  if (!size.is_constant() && bound.is_constant() && (bound.value() >= kFarEnd || bound.value() <= -kFarEnd)) {
    return bound.value() > 0 ? size + lowest : lowest;
  }
  if (bound.is_nonnegative()) return min(bound, size + lowest);
  return provably_less(bound, 0) ? max(bound + size, lowest) : Dim::unknown();
}

const Ints& checked_steps(const Inference& c) {
  const Ints& steps = c.attr(kStepsAttr);
  const auto is_bad = [](int64_t step) { return step == 0 || step < -kFarEnd || step > kFarEnd; };
  if (steps.size() != c.attr(kAxesAttr).size() || std::ranges::any_of(steps, is_bad)) {
    fail("the steps {} do not fit the axes {}", bracketed(steps), bracketed(c.attr(kAxesAttr)));
  }
  return steps;
}

void infer_slice(Inference& c) {
  const Type& x = c.tensor(0);
  const Ints& steps = checked_steps(c);
  const Dims starts = exactly_sizes(c, 1, steps.size()), ends = exactly_sizes(c, 2, steps.size());
  if (!x.has_rank()) return c.add_result(x);
  const Ints axes = distinct_axes(x, c.attr(kAxesAttr));
  Dims dims = x.dims();
  std::optional<Dims> elements;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto [first, count] = slice_range(dims[axes[i]], starts[i], ends[i], steps[i]);
    dims[axes[i]] = count;
    if (const auto& all = c.operand(0).elements; all && first.is_constant() && count.is_constant()) {
      elements.emplace();
      for (int64_t k = 0; k < count.value(); ++k) elements->push_back((*all)[first.value() + k * steps[i]]);
    }
  }
  c.add_result(x.with_dims(std::move(dims)), elements);
}

bool simplify_slice(Rewriter& b, Operation& op) {
  const size_t count = op.attr(kAxesAttr).size();
  if (op.operand(0)->type().has_rank() && op.attr(kStepsAttr) == Ints(count, 1) &&
      known_elements(op.operand(1)) == Ints(count, 0) && known_elements(op.operand(2)) == Ints(count, INT64_MAX)) {
    return b.replace(op.operand(0));
  }
  return std::ranges::all_of(op.attr(kStepsAttr), [](int64_t step) { return step > 0; }) && drop_if_shape_kept(b, op);
}

Value* sliced_element(ElementReader& at, const Operation& op, const Place& target) {
  const Value* x = op.operand(0);
  const Ints axes = distinct_axes(x->type(), op.attr(kAxesAttr)), &steps = op.attr(kStepsAttr);
  Place source = target;
  for (size_t i = 0; i < axes.size(); ++i) {
    const expr::Scalar index(at.builder(), target[axes[i]].index);
    const expr::Scalar start(at.builder(), at.slice_start(op, axes[i]));
    source[axes[i]] = {(start + index * static_cast<double>(steps[i])).value(), at.size(x, axes[i])};
  }
  return at.read(x, source);
}

Values slice_gradient(const Backward& g) {
  return {zeros_like(g.x()).apply(kUpdateSliceOp, {g.dy(), g.x(1), g.x(2)}, g.op().attrs())};
}

void infer_update_slice(Inference& c) {
  same_dtype(c, 0, 2);
  const size_t count = checked_steps(c).size();
  exactly_sizes(c, 2, count);
  exactly_sizes(c, 3, count);
  const Ints& axes = c.attr(kAxesAttr);
  for (const int64_t axis : c.attr(kIndexedAttr)) {
    if (std::ranges::count(axes, axis) == 0) fail("the indexed axis {} is not among {}", axis, bracketed(axes));
  }
  if (c.tensor(0).has_rank()) distinct_axes(c.tensor(0), axes);
  c.add_result(c.tensor(0));
}

Values update_slice_gradient(const Backward& g) {
  // The part is read first, so that it can be cleared in place.
  const Term of_value = sum_to(updated_part(g.op(), g.dy()), g.x(1));
  return {g.dy().apply(kUpdateSliceOp, {g.dy().like(0), g.x(2), g.x(3)}, g.op().attrs()), of_value};
}

}  // namespace

Term updated_part(const Operation& update, const Term& x) {
  const Ints &axes = update.attr(kAxesAttr), &indexed = update.attr(kIndexedAttr);
  const Term starts = x.with(update.operand(2)).flatten(), ends = x.with(update.operand(3)).flatten();
  Term part = x;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Term start = starts.slice(0, i, i + 1), end = ends.slice(0, i, i + 1);
    const Attributes along = {{kAxesAttr, Ints{axes[i]}}, {kStepsAttr, Ints{update.attr(kStepsAttr)[i]}}};
    part = std::ranges::count(indexed, axes[i]) > 0 ? part.gather(start, axes[i])
                                                    : part.apply(kSliceOp, {start, end}, along);
  }
  return part.squeeze(indexed);
}

SliceRange slice_range(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const Dim first = clamped_bound(start, size, lowest), stop = clamped_bound(end, size, lowest);
  return {first, ceil_div(max(step > 0 ? stop - first : first - stop, 0), std::abs(step))};
}

void add_slicing_ops(Dialect& dialect) {
  dialect.ops.push_back({.name = kSliceOp,
                         .operands = 3,
                         .size_operands = {1, 2},
                         .attrs = {kAxesAttr, kStepsAttr},
                         .traits = Trait::AlongAxes | Trait::Slices,
                         .infer = infer_slice,
                         .simplify = simplify_slice,
                         .gradient = gradient_by<slice_gradient>,
                         .element = sliced_element,
                         .operand_names = {"x", "starts", "ends"},
                         .summary = "`x[starts:ends:steps]` on `axes`, as in Python."});
  dialect.ops.push_back(
      {.name = kUpdateSliceOp,
       .operands = 4,
       .attrs = {kAxesAttr, kStepsAttr, {kIndexedAttr, Ints{}}},
       .traits = Trait::InPlace,
       .infer = infer_update_slice,
       .gradient = gradient_by<update_slice_gradient>,
       .operand_names = {"x", "value", "starts", "ends"},
       .summary = "`x[starts:ends:steps] = value`. An `indexed` axis is `x[start]`, and the value lacks it."});
}

}  // namespace pirogue::tensor
