#include <algorithm>
#include <limits>

#include "dialects/cf/lists.h"
#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {
namespace {

/// Going backwards, Paddle reads an end of -1 as no end, and not as the last element.
Value* ends_as_in_python(Lowering& l, Value* ends, const Ints& steps) {
  if (std::ranges::all_of(steps, [](int64_t step) { return step > 0; })) return ends;
  Value* is_backwards = l("tensor.less", {tensor::sizes(l, steps), l.number(ends, 0)});
  Value* is_open = l("tensor.and", {is_backwards, l("tensor.equal", {ends, l.number(ends, -1)})});
  return l("tensor.select", {is_open, l.number(ends, std::numeric_limits<int32_t>::min()), ends});
}

Value* slice_array(Lowering& l, Value* starts, Value* ends, const Ints& steps) {
  if (l.ints("axes") != Ints{0}) l.refuse("axes");
  if (!l.ints("decrease_axis").empty()) return l("cf.list_read", {l.input("Input"), starts});
  return l("cf.list_slice", {l.input("Input"), starts, ends}, {{"step", steps[0]}});
}

Values slice(Lowering& l) {
  Value* x = l.input("Input");
  const Ints &axes = l.ints("axes"), &decreased = l.ints("decrease_axis");
  Value *starts = l.sizes("starts", {"StartsTensor", "StartsTensorList"}),
        *ends = l.sizes("ends", {"EndsTensor", "EndsTensorList"});
  const Ints steps = l.has_attr("strides")
                         ? Lowering::known(l.sizes("strides", {"StridesTensor", "StridesTensorList"}), "strides")
                         : Ints(axes.size(), 1);
  if (steps.size() != axes.size()) l.refuse("strides");
  ends = ends_as_in_python(l, ends, steps);
  if (cf::is_list(x->type())) return {slice_array(l, starts, ends, steps)};

  Ints ranged, ranged_axes, ranged_steps;
  std::vector<std::pair<int64_t, int64_t>> indexed;  // axis, and its place in `starts`
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (std::ranges::count(decreased, axes[i]) > 0) {
      indexed.emplace_back(axes[i] < 0 ? x->type().axis(axes[i]) : axes[i], i);
      continue;
    }
    ranged.push_back(i);
    ranged_axes.push_back(axes[i]);
    ranged_steps.push_back(steps[i]);
  }
  if (indexed.size() != decreased.size()) l.refuse("decrease_axis");
  if (!ranged.empty()) {
    const auto of_ranged = [&](Value* list) {
      return indexed.empty() ? list : l("tensor.gather", {list, tensor::sizes(l, ranged)});
    };
    x = l("tensor.slice", {x, of_ranged(starts), of_ranged(ends)}, {{"axes", ranged_axes}, {"steps", ranged_steps}});
  }
  // An axis that is sliced to one element and then dropped is an index, whose result's shape never depends on it.
  std::ranges::sort(indexed, std::greater<>());
  for (const auto& [axis, i] : indexed) x = l("tensor.gather", {x, l.element(starts, i)}, {{"axis", axis}});
  return {x};
}

/// Drops from `value` the axes of size 1 that `None` among the indices stands for.
Value* without_none_axes(Lowering& l, Value* value) {
  const Ints& none_axes = l.ints("none_axes");
  if (none_axes.empty()) return value;
  // They are counted with the decreased axes still there; count each from the end, without those.
  const int64_t rank = l.input("Input")->type().rank() + std::ssize(none_axes);
  Ints dropped;
  int64_t from_end = 0;
  for (int64_t place = rank - 1, axis = rank - std::ssize(none_axes) - 1; place >= 0; --place) {
    if (std::ranges::count(none_axes, place) > 0) {
      if (--from_end >= -value->type().rank()) dropped.push_back(from_end);
    } else if (std::ranges::count(l.ints("decrease_axes"), axis--) == 0) {
      --from_end;
    }
  }
  return tensor::squeeze(l, value, dropped);
}

Values set_value(Lowering& l) {
  Value *x = l.input("Input"), *given = l.optional_input("ValueTensor");
  Value* value = without_none_axes(l, given ? tensor::cast(l, given, x->dtype()) : literal_values(l, x->dtype()));
  const Ints steps = Lowering::known(l.sizes("steps", {"StepsTensorList"}), "steps");
  Value *starts = l.sizes("starts", {"StartsTensorList"}), *ends = l.sizes("ends", {"EndsTensorList"});
  return {l("tensor.update_slice", {x, value, starts, ends_as_in_python(l, ends, steps)},
            {{"axes", l.ints("axes")}, {"steps", steps}, {"indexed", l.ints("decrease_axes")}})};
}

/// Paddle takes a list of indices as a column too.
Value* index_list(Lowering& l, std::string_view slot) {
  Value* indices = l.input(slot);
  return indices->type().has_rank() && indices->type().rank() == 2 ? tensor::squeeze(l, indices, {1}) : indices;
}

Values scatter(Lowering& l) {
  Value *x = l.input("X"), *indices = index_list(l, "Ids"), *updates = l.input("Updates");
  if (l.flag("overwrite")) return {l("tensor.scatter", {x, indices, updates})};
  return {
      l("tensor.scatter", {l("tensor.scatter", {x, indices, l.number(x, 0)}), indices, updates}, {{"kind", "sum"}})};
}

Values gather(Lowering& l) {
  Value *x = l.input("X"), *indices = index_list(l, "Index");
  return l.for_axis(
      l.sizes("axis", {"Axis"}), [&] { return x->type().rank(); },
      [&](Builder& b, int64_t axis) { return Values{b("tensor.gather", {x, indices}, {{"axis", axis}})}; });
}

/// The first versions of these ops take their ids with a last axis of size 1.
Value* ids_in(Lowering& l, std::string_view slot) {
  return l.row().target == "v1" ? tensor::squeeze(l, l.input(slot), {-1}) : l.input(slot);
}

Values lookup_table(Lowering& l) {
  Value *table = l.input("W"), *ids = ids_in(l, "Ids");
  const auto rows_at = [&](Value* places) { return l("tensor.gather", {table, places}, {{"negative_wraps", false}}); };
  if (l.integer("padding_idx") == -1) return {rows_at(ids)};
  Value* is_padding = l("tensor.equal", {ids, l.number(ids, static_cast<double>(l.integer("padding_idx")))});
  Value* rows = rows_at(l("tensor.select", {is_padding, l.number(ids, 0), ids}));
  return {l("tensor.select", {tensor::unsqueeze(l, is_padding, {-1}), l.number(table, 0), rows})};
}

Values one_hot(Lowering& l) {
  return {l("tensor.one_hot", {ids_in(l, "X"), l.sizes("depth", {"depth_tensor"})},
            {{"dtype", dtype_of_code(l.integer("dtype"))}, {"lenient", l.flag("allow_out_of_range")}})};
}

}  // namespace

Rows indexing_rows() {
  Row sliced = {
      "slice",
      {"Input", "StartsTensor", "EndsTensor", "StartsTensorList", "EndsTensorList"},
      {"Out"},
      {{"axes", Kind::Ints}, {"starts", Ints{}}, {"ends", Ints{}}, {"decrease_axis", Ints{}}, {kScalarAsVector, false}},
      slice};
  Row strided = sliced;
  strided.type = "strided_slice";
  strided.inputs.insert(strided.inputs.end(), {"StridesTensor", "StridesTensorList"});
  strided.attrs.emplace_back("strides", Ints{});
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
                            {"none_axes", Ints{}}}),
       set_value},
      {"gather", {"X", "Index", "Axis"}, {"Out"}, {{"axis", 0}}, gather},
      {"scatter", {"X", "Ids", "Updates"}, {"Out"}, {{"overwrite", true}}, scatter},
      {"lookup_table", {"W", "Ids"}, {"Out"}, {{"padding_idx", -1}}, lookup_table, "v1"},
      {"lookup_table_v2", {"W", "Ids"}, {"Out"}, {{"padding_idx", -1}}, lookup_table},
      {"one_hot", {"X", "depth_tensor"}, {"Out"}, one_hot_attrs, one_hot, "v1"},
      {"one_hot_v2", {"X", "depth_tensor"}, {"Out"}, one_hot_attrs, one_hot},
  };
}

}  // namespace pirogue::paddle
