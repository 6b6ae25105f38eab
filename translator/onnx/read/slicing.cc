// Slicing, splitting and padding.

#include <algorithm>

#include "dialects/tensor/flow.h"
#include "dialects/tensor/margins.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

/// Expands `values` on `axes` to a list of `rank`, with `fallback` on the other axes.
Term spread(const Term& values, const Term& axes, int64_t rank, int64_t fallback) {
  const auto known = known_integers(axes);
  if (!known) return values.integers(Ints(rank, fallback)).scatter(Reduction::Set, wrapped_axes(axes, rank), values);
  Ints sources(rank, 0);
  int64_t next = 0;
  for (const int64_t axis : tensor::distinct_axes(Type::tensor(DType::I64, Dims(rank)), *known)) sources[axis] = ++next;
  return concat({values.integers({fallback}), values}).gather(values.integers(sources));
}

/// Exporters write an empty list for an omitted input.
std::optional<Term> unless_empty(const std::optional<Term>& list) {
  return list && known_integers(*list) == Ints() ? std::nullopt : list;
}

/// For dynamic axes or steps.
Term slice_by_gathering(Term x, const Term& starts, const Term& ends, const Term& axes, const Term& steps) {
  const int64_t rank = x.rank();
  const Term sizes = x.shape(), given = spread(steps, axes, rank, 1);
  const Term step = clamp(given, -sizes - 1, sizes + 1).checked(given != 0, "a step is 0");
  const Term lowest = min(step, 0) / (abs(step) + 1);
  const auto clamp_bound = [&](const Term& bound) {
    return min(select(bound < 0, bound + sizes, bound), sizes + lowest);
  };
  const Term first = min(max(clamp_bound(spread(starts, axes, rank, 0)), 0), sizes + lowest);
  const Term last = max(clamp_bound(spread(ends, axes, rank, INT64_MAX)), lowest);
  const Term counts = max(0 - (first - last) / step, 0);
  for (int64_t axis = 0; axis < rank; ++axis) {
    x = x.take(x.iota(counts.at(axis)) * step.at(axis) + first.at(axis), axis);
  }
  return x;
}

Terms slice(Call& c) {
  const Term x = c[0];
  const auto starts = c.integers("starts", 1), ends = c.integers("ends", 2);
  if (!starts || !ends) c.refuse(starts ? "ends" : "starts");
  const auto given_axes = unless_empty(c.integers("axes", 3)), given_steps = unless_empty(c.integers("steps", 4));
  const Term length = (given_axes && known_integers(*given_axes) ? *given_axes : *starts).size(0);
  if (!known_number(length) || known_number(length) > kMaxRank) {
    const Term axes = given_axes.value_or(x.iota(length)), steps = given_steps.value_or(length.filled({length}, 1));
    return {slice_by_gathering(x, *starts, *ends, axes, steps)};
  }
  const int64_t count = truncate(*known_number(length));
  const Term axes = given_axes.value_or(c.list(tensor::iota(0, count)));
  const Term steps = given_steps.value_or(c.list(Ints(count, 1)));
  auto known_axes = known_integers(axes), known_steps = known_integers(steps);
  if (!known_axes || !known_steps) return {slice_by_gathering(x, *starts, *ends, axes, steps)};
  for (int64_t& step : *known_steps) step = std::clamp<int64_t>(step, -INT32_MAX, INT32_MAX);
  // Unlike in Python, a backward slice that starts before the first element includes that element.
  const bool may_start_before = std::ranges::any_of(*known_steps, [](int64_t step) { return step < 0; }) &&
                                known_integers(*starts) != Ints(count, -1);
  const Term first = may_start_before ? max(*starts, 0 - x.shape().gather(axes)) : *starts;
  return {x.apply(tensor::kSliceOp, {first, *ends}, {{kAxesAttr, *known_axes}, {kStepsAttr, *known_steps}})};
}

Terms split(Call& c) {
  const Term x = c[0];
  const int64_t axis = c.integer("axis", 0), count = static_cast<int64_t>(c.output_count());
  if (c.integer("num_outputs", count) != count || count == 0) c.refuse("num_outputs");
  const auto even_sizes = [&] {
    const Term size = x.size(axis), part = (size + (count - 1)) / count;
    return x.list({part.broadcast({count - 1}), c.has("num_outputs") ? size - part * (count - 1) : part});
  };
  auto sizes = unless_empty(c.integers("split", 1));
  if (!sizes && c.has("num_outputs")) sizes = even_sizes();
  if (sizes && !sizes->type().static_shape()) {
    sizes = tensor::cond(sizes->size(0) == 0, [&] { return Terms{even_sizes()}; }, [&] { return Terms{*sizes}; })[0];
  }
  Terms parts =
      c.create(tensor::kSplitOp, sizes ? Terms{x, *sizes} : Terms{x}, {{kAxisAttr, axis}, {kCountAttr, count}});
  // Shape inference follows sizes through slices, but not through a split.
  Term start = x.integer(0);
  for (size_t i = 0; x.facts().elements && i < parts.size(); ++i) {
    const Term end = start + parts[i].size(0);
    parts[i] = x.slice(0, std::exchange(start, end), end);
  }
  return parts;
}

Term extended(Term x, std::string_view mode, const Term& before, const Term& after) {
  const int64_t rank = x.rank();
  x = x.apply(tensor::kSliceOp, {max(0 - before, 0), x.shape() + min(after, 0)},
              tensor::every_step(tensor::iota(0, rank)));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Term first = max(before.at(axis), 0), last = max(after.at(axis), 0), size = x.size(axis);
    if (tensor::is_known_zero(first) && tensor::is_known_zero(last)) continue;
    const Term indices = x.iota(size + first + last) - first, top = size - 1;
    x = x.take(mode == "edge"   ? clamp(indices, 0, top)
               : mode == "wrap" ? indices % max(size, 1)
                                : top - abs(top - indices % max(2 * top, 1)),
               axis);
  }
  return x;
}

/// A list whose elements inference follows, and which of them another tensor holds.
struct Picked {
  Value* list;
  Ints indices;
};

/// PyTorch's exporter reorders the widths of a pad as a matrix, whose elements inference does not follow.
std::optional<Picked> picked_from_a_list(Value* x, int steps_left = 8) {
  if (const auto& elements = x->facts().elements) return Picked{x, tensor::iota(0, std::ssize(*elements))};
  const Operation* op = x->producer();
  if (!op || op->operands().empty() || steps_left == 0) return std::nullopt;
  const auto shape = op->operand(0)->type().static_shape();
  auto picked = shape ? picked_from_a_list(op->operand(0), steps_left - 1) : std::nullopt;
  if (!picked || op->has(Trait::View) || (op->is(tensor::kCastOp) && x->dtype() == DType::I64)) return picked;
  if (shape->size() != 2) return std::nullopt;
  const int64_t rows = (*shape)[0], columns = (*shape)[1];
  const bool transposes = op->is(tensor::kTransposeOp) && op->attr(kPermAttr) == Ints{1, 0};
  const bool reverses_rows = op->is(tensor::kSliceOp) && op->attr(kAxesAttr) == Ints{0} &&
                             op->attr(kStepsAttr) == Ints{-1} && x->type().static_shape() == shape;
  if (!transposes && !reverses_rows) return std::nullopt;
  const Ints before = picked->indices;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t row = i / columns, column = i % columns;
    picked->indices[transposes ? column * rows + row : (rows - 1 - row) * columns + column] = before[i];
  }
  return picked;
}

Terms pad(Call& c) {
  auto widths = c.integers("pads", 1);
  if (!widths) c.refuse("pads");
  if (const auto picked = widths->facts().elements ? std::nullopt : picked_from_a_list(*widths)) {
    widths = c[0].list({widths->with(picked->list)}).gather(c.list(picked->indices));
  }
  const Term x = c[0].type().has_rank() || c.has(3) ? c[0] : c[0].with_rank(length_of(*widths, "pads") / 2);
  const Term axes = c.integers("axes", 3).value_or(c.list(tensor::iota(0, x.rank())));
  const Term count = axes.size(0);
  const Term both = widths->reshape({2 * count});
  const Term before = spread(both.slice(0, 0, count), axes, x.rank(), 0),
             after = spread(both.from(0, count), axes, x.rank(), 0);
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode != "constant") return {extended(x, mode, before, after)};
  const bool is_given = c.has(2) && known_reals(c[2]) != Floats();
  return {pad_with(x, before, after, is_given ? as_scalar(c[2]) : x.like(c.real("value", 0)))};
}

Terms center_crop_pad(Call& c) {
  const Term x = c[0], axes = c.list(c.has("axes") ? c.integers("axes") : tensor::iota(0, x.rank()));
  const Term change = spread(x.list({c[1]}) - x.shape().gather(axes), axes, x.rank(), 0);
  const Term before = max(change, 0) / 2 - max(0 - change, 0) / 2;
  return {pad_with(x, before, change - before, x.like(0))};
}

Terms triangle(Call& c) {
  const Term x = c[0], diagonals = x.places(-1) - x.places(-2).unsqueeze({1});
  const Term first = c.has(1) ? as_scalar(c[1]) : x.integer(0);
  return {select(c.flag("upper", true) ? diagonals >= first : diagonals <= first, x, 0)};
}

}  // namespace

Rows slicing_rows() {
  return {{"Slice", slice, 5, "starts ends axes"},       {"DynamicSlice", slice, 4},
          {"Split", split, 2, "axis split num_outputs"}, {"Pad", pad, 4, "mode pads value"},
          {"CenterCropPad", center_crop_pad, 2, "axes"}, {"Trilu", triangle, 2, "upper"}};
}

}  // namespace pirogue::onnx::reading
