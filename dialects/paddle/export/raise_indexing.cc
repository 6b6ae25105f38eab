#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/paddle/export/raising.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

/// A slice without negative steps, on which Paddle 2 and 3 disagree:
/// x[start:end:-step] is flip(x)[-1 - start:-1 - end:step].
struct ForwardSlice {
  ForwardSlice(Raising& r, const Term& first, const Term& last)
      : starts(first.list({first})), ends(last.list({last})), axes(r.attr(kAxesAttr)), steps(r.attr(kStepsAttr)) {
    Floats signs;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (steps[i] < 0) flipped.push_back(axes[i]);
      signs.push_back(steps[i] < 0 ? -1 : 1);
      steps[i] = std::abs(steps[i]);
    }
    if (flipped.empty()) return;
    const Term sign = starts.constant({std::ssize(signs)}, signs);
    for (Term* bounds : {&starts, &ends}) *bounds = max(*bounds, -INT32_MAX) * sign + min(sign, 0);
  }

  Term flip(Raising& r, const Term& x) const { return flipped.empty() ? x : r.paddle("flip", x, {{"axis", flipped}}); }

  Term starts, ends;
  Ints axes, steps, flipped;
};

Terms slice(Raising& r) {
  const ForwardSlice part(r, r.operand(1), r.operand(2));
  Raising::Slots operands = {{"Input", part.flip(r, r.operand())}};
  // Paddle ignores a negative axis.
  Ints axes = part.axes;
  for (int64_t& axis : axes) axis = axis < 0 && r.operand().type().has_rank() ? r.operand().type().axis(axis) : axis;
  Attributes attributes = {{"axes", axes}};
  const bool is_strided = std::ranges::any_of(part.steps, [](int64_t step) { return step > 1; });
  r.give(part.starts, "starts", "StartsTensor", operands, attributes);
  r.give(is_strided ? min(part.ends, INT32_MAX) : part.ends, "ends", "EndsTensor", operands, attributes);
  if (is_strided) attributes.push_back({"strides", part.steps});
  return {r.paddle(is_strided ? "strided_slice" : "slice", operands, attributes)};
}

Terms update_slice(Raising& r) {
  const Term x = r.operand();
  const ForwardSlice part(r, r.operand(2), r.operand(3));
  const Ints& indexed = r.attr(kIndexedAttr);
  Terms starts = singletons(part.starts), ends = singletons(part.ends);
  Ints axes;
  for (size_t i = 0; i < part.axes.size(); ++i) {
    axes.push_back(x.type().axis(part.axes[i]));
    if (std::ranges::count(indexed, part.axes[i]) == 0) continue;
    starts[i] = wrapped(starts[i], x.size(axes[i]));
    ends[i] = starts[i] + 1;
  }
  Raising::Slots operands = {{"Input", part.flip(r, x)}, {"ValueTensor", r.op().operand(1)}};
  Attributes attributes = {
      {"axes", axes}, {"steps", part.steps}, {"decrease_axes", tensor::distinct_axes(x.type(), indexed)}};
  if (!axes.empty()) {
    r.give(concat(starts), "starts", "StartsTensorList", operands, attributes);
    r.give(concat(ends), "ends", "EndsTensorList", operands, attributes);
  }
  return {part.flip(r, r.paddle("set_value", operands, attributes))};
}

/// Operand 1, as a flat list of indices into `axis` of operand 0.
Term flat_indices(Raising& r, int64_t axis) {
  const Term index_list = r.operand(1).cast(DType::I64).flatten();
  return r.attr(kNegativeWrapsAttr) ? wrapped(index_list, r.operand().size(axis)) : index_list;
}

Terms gather(Raising& r) {
  const Term x = r.operand(), indices = r.operand(1);
  const int64_t axis = r.attr(kAxisAttr) < 0 ? x.type().axis(r.attr(kAxisAttr)) : r.attr(kAxisAttr);
  if (const auto index = tensor::known_elements(indices); index && indices.rank() == 0) {
    const Ints end = {index->front() == -1 ? INT32_MAX : index->front() + 1};
    return {r.paddle("slice", {{"Input", x}},
                     {{"axes", Ints{axis}}, {"starts", *index}, {"ends", end}, {"decrease_axis", Ints{axis}}})};
  }
  // Paddle 2 gathers u8, but not i8.
  const Term table = r.era() == Era::Paddle2 && x.dtype() == DType::I8 ? x.cast(DType::U8) : x;
  const Term taken = x.like(r.paddle("gather", {{"X", table}, {"Index", flat_indices(r, axis)}}, {{"axis", axis}}));
  if (indices.rank() <= 1) return {indices.rank() == 1 ? taken : taken.squeeze({axis})};
  Terms sizes = x.sizes();
  sizes[axis] = indices.shape();
  return {taken.reshape(sizes)};
}

Terms scatter(Raising& r) {
  const Reduction kind = r.attr(kKindAttr);
  if (kind != Reduction::Set && kind != Reduction::Sum) r.refuse();
  const Term x = r.operand();
  const int64_t axis = x.type().axis(r.attr(kAxisAttr)), rank = r.operand(1).rank();
  Terms sizes = x.sizes();
  sizes[axis] = r.operand(1).shape();
  Term updates = r.operand(2).broadcast(sizes);
  updates = rank == 0 ? updates.unsqueeze({axis}) : updates.flatten(axis, axis + rank - 1);
  Value* index_list = flat_indices(r, axis);
  if (kind == Reduction::Sum) {
    return {r.paddle("index_add", {{"X", x}, {"Index", index_list}, {"AddValue", updates}}, {{"axis", axis}})};
  }
  return {
      r.paddle("scatter", {{"X", x.move_axis(axis, 0)}, {"Ids", index_list}, {"Updates", updates.move_axis(axis, 0)}})
          .move_axis(0, axis)};
}

Terms one_hot(Raising& r) {
  const Term indices = r.operand().cast(DType::I64);
  return {(indices.unsqueeze({-1}) == indices.iota(r.operand(1))).cast(r.attr(kDtypeAttr))};
}

Terms top_k(Raising& r) {
  Raising::Slots operands = {{"X", r.op().operand(0)}};
  Attributes attributes = r.op().attrs();
  if (const auto count = tensor::known_elements(r.operand(1))) {
    attributes.push_back({"k", count->front()});
  } else if (r.era() == Era::Paddle3) {
    // Paddle's `topk` fails if k turns out to be 0.
    const int64_t axis = r.attr(kAxisAttr);
    const Terms sorted =
        tensor::terms_of(r, r.all_of("argsort", operands, {{"axis", axis}, {"descending", r.attr(kLargestAttr)}}));
    return {sorted[0].slice(axis, 0, r.operand(1)), sorted[1].slice(axis, 0, r.operand(1))};
  } else {
    operands.emplace_back("K", r.operand(1).cast(DType::I32));
  }
  return tensor::terms_of(r, r.all_of("top_k_v2", operands, attributes));
}

Terms search_sorted(Raising& r) {
  return {
      r.paddle("searchsorted", {{"SortedSequence", r.op().operand(0)}, {"Values", r.op().operand(1)}}, r.op().attrs())};
}

Term list_length(Raising& r) { return r.paddle("lod_array_length", r.operand()); }
Value* list_index(Raising& r) { return wrapped(r.operand(1).list({r.operand(1)}), list_length(r)); }

Terms list_slice(Raising& r) {
  if (r.attr(kStepAttr) != 1) r.refuse();
  Raising::Slots operands = {{"Input", r.op().operand(0)}};
  Attributes attributes = {{"axes", Ints{0}}};
  r.give(r.operand(1).flatten(), "starts", "StartsTensor", operands, attributes);
  r.give(r.operand(2).flatten(), "ends", "EndsTensor", operands, attributes);
  return {r.paddle("slice", operands, attributes)};
}

Terms list_concat(Raising& r) {
  const Values results = r.all_of("tensor_array_to_tensor", {{"X", r.op().operand(0)}},
                                  {{"axis", r.attr(kAxisAttr)}, {"use_stack", r.attr(kStackAttr)}});
  return {Term(r, results[0]), Term(r, results[1]).cast(DType::I64)};
}

}  // namespace

RaisingRules indexing_rules() {
  return {{tensor::kSliceOp, slice},
          {tensor::kUpdateSliceOp, update_slice},
          {tensor::kGatherOp, gather},
          {tensor::kScatterOp, scatter},
          {tensor::kOneHotOp, one_hot},
          {tensor::kTopKOp, top_k},
          {tensor::kSearchSortedOp, search_sorted},
          {tensor::kNonzeroOp,
           [](Raising& r) { return Terms{r.paddle("where_index", {{"Condition", r.op().operand(0)}})}; }},
          {cf::kListSliceOp, list_slice},
          {cf::kListConcatOp, list_concat},
          {cf::kListLengthOp, [](Raising& r) { return Terms{list_length(r).squeeze({0})}; }},
          {cf::kListReadOp,
           [](Raising& r) {
             if (r.op().operands().size() > 2) r.refuse();
             return Terms{r.paddle("read_from_array", {{"X", r.op().operand(0)}, {"I", list_index(r)}})};
           }},
          {cf::kListWriteOp, [](Raising& r) {
             return Terms{r.paddle("write_to_array",
                                   {{"X", r.op().operand(2)}, {"I", list_index(r)}, {"Out", r.op().operand(0)}})};
           }}};
}

}  // namespace pirogue::paddle
