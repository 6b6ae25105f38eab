#include <algorithm>
#include <limits>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/paddle/terms.h"
#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

constexpr int64_t kNoEnd = std::numeric_limits<int32_t>::min();

/// Lists with an element for each axis of a slice.
struct Bounds {
  Term starts, ends, steps;
};

bool is_at_least(const Value* list, int64_t lowest) {
  const auto values = tensor::known_elements(list);
  return values && std::ranges::all_of(*values, [&](int64_t value) { return value >= lowest; });
}

/// With a negative step, Paddle 2 reads an end of -1 as "no end", and clamps a start before the first element. Its
/// `strided_slice` clamps such an end too, except the farthest values, which Paddle 3 writes for "no end".
Bounds as_in_python(Lowering& l, Bounds bounds) {
  auto& [starts, ends, steps] = bounds;
  if (is_at_least(steps, 1) || l.flag("python_bounds")) return bounds;
  const Term is_backwards = steps < 0;
  if (Value* x = l.input("Input"); !cf::is_list(x->type())) {
    const Term first = 0 - Term(l, tensor::sizes_of(l, x, l.ints("axes")));
    if (!is_at_least(starts, -1)) starts = max(starts, first);
    if (!is_at_least(ends, -1) && l.row().type == "strided_slice") {
      ends = select(is_backwards & (ends < first) & (ends > kNoEnd + 1), 0.0, ends);
    }
  }
  if (!is_at_least(ends, 0)) ends = select(is_backwards & (ends == -1), kNoEnd, ends);
  return bounds;
}

/// `x[start:end:step]` on one axis, for a dynamic step.
Term slice_by_gathering(Term x, int64_t axis, Term start, Term end, Term step) {
  step = step.checked(step != 0, "the step of a slice is zero");
  const Term size = x.size(axis), lowest = max(min(step, 0), -1);
  const auto position = [&](Term bound) {
    return min(max(select(bound < 0, bound + size, bound), lowest), size + lowest);
  };
  const Term first = position(start), count = max(0 - (first - position(end)) / step, 0);
  return x.gather(first + places_below(count) * step, axis);
}

/// Slices `x` on those of its axes that are not `decreased`, and indexes it on those that are.
Term part_of(Lowering& l, Term x, const Bounds& bounds, std::string_view decreased_attr) {
  const Ints &axes = l.ints("axes"), &decreased = l.ints(decreased_attr);
  const auto steps = tensor::known_elements(bounds.steps);
  if (provably_different(bounds.steps.type().dim(0), std::ssize(axes))) fail("each axis needs one step");
  Ints ranged, ranged_axes, ranged_steps;
  std::vector<std::pair<int64_t, int64_t>> indexed;  // axis, and its index in `starts`
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (std::ranges::count(decreased, axes[i]) > 0) {
      indexed.emplace_back(axes[i] < 0 ? x.type().axis(axes[i]) : axes[i], i);
    } else if (!steps) {
      x = slice_by_gathering(x, axes[i], bounds.starts.at(i), bounds.ends.at(i), bounds.steps.at(i));
    } else {
      ranged.push_back(i);
      ranged_axes.push_back(axes[i]);
      ranged_steps.push_back((*steps)[i]);
    }
  }
  if (indexed.size() != decreased.size()) l.refuse(decreased_attr);
  if (!ranged.empty()) {
    const auto of_ranged = [&](Term list) { return indexed.empty() ? list : list.gather(list.integers(ranged)); };
    x = x.apply(tensor::kSliceOp, {of_ranged(bounds.starts), of_ranged(bounds.ends)},
                {{kAxesAttr, ranged_axes}, {kStepsAttr, ranged_steps}});
  }
  // A one-element slice whose axis is dropped is a gather, whose result shape does not depend on the index.
  std::ranges::sort(indexed, std::greater<>());
  for (const auto& [axis, i] : indexed) x = x.gather(bounds.starts.at(i), axis);
  return x;
}

Value* slice_array(Lowering& l, const Bounds& bounds) {
  if (l.ints("axes") != Ints{0}) l.refuse("axes");
  if (!l.ints("decrease_axis").empty()) return l(cf::kListReadOp, {l.input("Input"), bounds.starts});
  const Ints steps = Lowering::known(bounds.steps, "strides");
  if (steps.size() != 1) l.refuse("strides");
  return l(cf::kListSliceOp, {l.input("Input"), bounds.starts, bounds.ends}, {{kStepAttr, steps[0]}});
}

Values slice(Lowering& l) {
  const Term x = term(l, "Input");
  const Bounds bounds =
      as_in_python(l, {x.with(l.sizes("starts", {"StartsTensor", "StartsTensorList"})),
                       x.with(l.sizes("ends", {"EndsTensor", "EndsTensorList"})),
                       l.has_attr("strides") ? x.with(l.sizes("strides", {"StridesTensor", "StridesTensorList"}))
                                             : x.integers(Ints(l.ints("axes").size(), 1))});
  return {cf::is_list(x.type()) ? slice_array(l, bounds) : part_of(l, x, bounds, "decrease_axis")};
}

/// Drops from `value` the axes of size 1 that `None` among the indices stands for.
Value* without_none_axes(Lowering& l, Value* value) {
  const Ints& none_axes = l.ints("none_axes");
  if (none_axes.empty()) return value;
  // `none_axes` counts the decreased axes too. Renumber them from the end, without those.
  const int64_t rank = l.input("Input")->type().rank() + std::ssize(none_axes);
  Ints dropped;
  int64_t from_end = 0;
  for (int64_t position = rank - 1, axis = rank - std::ssize(none_axes) - 1; position >= 0; --position) {
    if (std::ranges::count(none_axes, position) > 0) {
      if (--from_end >= -value->type().rank()) dropped.push_back(from_end);
    } else if (std::ranges::count(l.ints("decrease_axes"), axis--) == 0) {
      --from_end;
    }
  }
  return tensor::squeeze(l, value, dropped);
}

Values set_value(Lowering& l) {
  const Term x = term(l, "Input");
  Value* given = l.optional_input("ValueTensor");
  const Term value(l, without_none_axes(l, given ? tensor::cast(l, given, x.dtype()) : literal_values(l, x.dtype())));
  const Bounds bounds =
      as_in_python(l, {x.with(l.sizes("starts", {"StartsTensorList"})), x.with(l.sizes("ends", {"EndsTensorList"})),
                       x.with(l.sizes("steps", {"StepsTensorList"}))});
  if (const auto steps = tensor::known_elements(bounds.steps)) {
    return {x.apply(tensor::kUpdateSliceOp, {value, bounds.starts, bounds.ends},
                    {{kAxesAttr, l.ints("axes")}, {kStepsAttr, *steps}, {kIndexedAttr, l.ints("decrease_axes")}})};
  }
  const Term flat_indices = part_of(l, places_below(x.count()).reshape({x.shape()}), bounds, "decrease_axes");
  const Term updates = value.broadcast({flat_indices.shape()});
  return {x.flatten().apply(tensor::kScatterOp, {flat_indices.flatten(), updates.flatten()}).reshape({x.shape()})};
}

/// Paddle also accepts indices of shape [N, 1].
Value* index_list(Lowering& l, std::string_view slot) {
  Value* indices = l.input(slot);
  return indices->type().has_rank() && indices->type().rank() == 2 ? tensor::squeeze(l, indices, {1}) : indices;
}

Values scatter(Lowering& l) {
  Value *x = l.input("X"), *indices = index_list(l, "Ids"), *updates = l.input("Updates");
  // Paddle 3 ignores the updates that have no index.
  if (const Term ids(l, indices); ids.type().has_rank() && ids.rank() == 1) {
    updates = Term(l, updates).slice(0, 0, ids.shape());
  }
  if (l.flag("overwrite")) return {l(tensor::kScatterOp, {x, indices, updates})};
  return {l(tensor::kScatterOp, {l(tensor::kScatterOp, {x, indices, l.number(x, 0)}), indices, updates},
            {{kKindAttr, Reduction::Sum}})};
}

Values gather(Lowering& l) {
  Value *x = l.input("X"), *indices = index_list(l, "Index");
  return l.for_axis(
      l.sizes("axis", {"Axis"}), [&] { return x->type().rank(); },
      [&](Builder& b, int64_t axis) { return Values{b(tensor::kGatherOp, {x, indices}, {{kAxisAttr, axis}})}; });
}

/// The first versions of these ops take their ids with a last axis of size 1.
Value* ids_in(Lowering& l, std::string_view slot) {
  return l.row().target == "v1" ? tensor::squeeze(l, l.input(slot), {-1}) : l.input(slot);
}

Values lookup_table(Lowering& l) {
  Value *table = l.input("W"), *ids = ids_in(l, "Ids");
  const auto rows_at = [&](Value* flat_indices) {
    return l(tensor::kGatherOp, {table, flat_indices}, {{kNegativeWrapsAttr, false}});
  };
  if (l.integer("padding_idx") == -1) return {rows_at(ids)};
  Value* is_padding = l(tensor::kEqualOp, {ids, l.number(ids, static_cast<double>(l.integer("padding_idx")))});
  Value* rows = rows_at(l(tensor::kSelectOp, {is_padding, l.number(ids, 0), ids}));
  return {l(tensor::kSelectOp, {tensor::unsqueeze(l, is_padding, {-1}), l.number(table, 0), rows})};
}

// Paddle's sparse gradient, unlike its dense one, includes the padding row.
Values lookup_table_gradient(const tensor::Backward& g) {
  Lowering l(g.x().builder(), g.op());
  Term ids(l, ids_in(l, "Ids")), rows = g.dy();
  if (l.integer("padding_idx") != -1 && !l.flag("is_sparse")) {
    const Term is_padding = ids == l.integer("padding_idx");
    rows = select(is_padding.unsqueeze({-1}), 0, rows);
    ids = select(is_padding, 0, ids);
  }
  return {rows.like(rows.widened().filled({g.x().shape()}, 0).scatter(Reduction::Sum, ids, rows))};
}

Row training_lookup(std::string_view type, std::string_view version, std::string_view paddle3) {
  return {type,         {"W", "Ids"},       {"Out"}, {{"padding_idx", -1}, {"is_sparse", false}},
          lookup_table, read_only(paddle3), version, tensor::gradient_by<lookup_table_gradient>};
}

Values one_hot(Lowering& l) {
  return {l(tensor::kOneHotOp, {ids_in(l, "X"), l.sizes("depth", {"depth_tensor"})},
            {{kDtypeAttr, dtype_of_code(l.integer("dtype"))}, {kLenientAttr, l.flag("allow_out_of_range")}})};
}

}  // namespace

Rows indexing_rows() {
  Row sliced = {"slice",
                {"Input", "StartsTensor", "EndsTensor", "StartsTensorList", "EndsTensorList"},
                {"Out"},
                {{"axes", Kind::Ints},
                 {"starts", Ints{}},
                 {"ends", Ints{}},
                 {"decrease_axis", Ints{}},
                 {"infer_flags", Ints{}},
                 {kScalarAsVector, false}},
                slice,
                {"slice(Input, @starts/StartsTensor/StartsTensorList[], @ends/EndsTensor/EndsTensorList[]) {axes:i64, "
                 "infer_flags:i64, decrease_axis:i64} or "
                 "slice_array(Input<>, @starts/StartsTensor/StartsTensorList[], @ends/EndsTensor/EndsTensorList[]) "
                 "{axes==[0], -infer_flags, -decrease_axis} or "
                 "slice_array_dense(Input<>, @starts/StartsTensor/StartsTensorList[]) {axes==[0], decrease_axis==[0], "
                 "ends==[0], -infer_flags}"}};
  Row strided = sliced;
  strided.type = "strided_slice";
  strided.inputs.insert(strided.inputs.end(), {"StridesTensor", "StridesTensorList"});
  strided.attrs.insert(strided.attrs.end(), {{"strides", Ints{}}, {"python_bounds", false}});
  strided.spelling = {
      "(Input, @starts/StartsTensor/StartsTensorList[], @ends/EndsTensor/EndsTensorList[], "
      "@strides/StridesTensor/StridesTensorList[]) {python_bounds==true, -infer_flags, -decrease_axis}",
      "{-python_bounds}"};
  const std::vector<AttrDef> one_hot_attrs = {
      {"depth", -1}, {"dtype", code_of_dtype(DType::F32)}, {"allow_out_of_range", false}};
  return {
      sliced,
      strided,
      {"set_value",
       {"Input", "ValueTensor", "StartsTensorList", "EndsTensorList", "StepsTensorList"},
       {"Out"},
       with_literal_values({{"axes", Ints{}},
                            {"starts", Ints{}},
                            {"ends", Ints{}},
                            {"steps", Ints{}},
                            {"decrease_axes", Ints{}},
                            {"none_axes", Ints{}},
                            {"python_bounds", false}}),
       set_value,
       {"set_value_with_tensor(Input, ValueTensor, @starts/StartsTensorList[], @ends/EndsTensorList[], "
        "@steps/StepsTensorList[]) {axes:i64, decrease_axes:i64, none_axes:i64, python_bounds==true, -*_values, "
        "-shape, -values} or set_value(Input, @starts/StartsTensorList[], @ends/EndsTensorList[], "
        "@steps/StepsTensorList[]) {axes:i64, decrease_axes:i64, none_axes:i64, python_bounds==true, -*_values, "
        "shape:i64, values:f64}",
        "{axes:i64, starts:i64, ends:i64, steps:i64, decrease_axes:i64, none_axes:i64, shape:i64, dtype~dtype, "
        "-python_bounds, -*_values}"}},
      {"gather", {"X", "Index", "Axis"}, {"Out"}, {{"axis", 0}}, gather, {"(X, Index, @axis/Axis)"}},
      {"scatter", {"X", "Ids", "Updates"}, {"Out"}, {{"overwrite", true}}, scatter},
      {"lookup_table", {"W", "Ids"}, {"Out"}, {{"padding_idx", -1}}, lookup_table, {"-", "{padding_idx:i64}"}, "v1"},
      {"lookup_table_v2",
       {"W", "Ids"},
       {"Out"},
       {{"padding_idx", -1}},
       lookup_table,
       {"embedding(Ids, W) {padding_idx:i64, sparse~false}", "{padding_idx:i64}"}},
      training_lookup("lookup_table_train", "v1", "-"),
      training_lookup("lookup_table_v2_train", "", "embedding(Ids, W) {-is_sparse}"),
      {"one_hot", {"X", "depth_tensor"}, {"Out"}, one_hot_attrs, one_hot, {"-", "-"}, "v1"},
      {"one_hot_v2",
       {"X", "depth_tensor"},
       {"Out"},
       one_hot_attrs,
       one_hot,
       {"one_hot(X, @depth/depth_tensor) {-dtype, -allow_out_of_range}"}},
  };
}

}  // namespace pirogue::paddle
