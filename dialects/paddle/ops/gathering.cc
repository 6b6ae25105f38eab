// Ops that read or write the elements that index tensors name.

#include <algorithm>
#include <map>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/elementary.h"
#include "dialects/tensor/flat_indices.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

/// A tensor with its leading axes flattened into one, and indices into that axis.
struct Selection {
  Term rows, places;
};

/// `coordinates` has a tensor for each of the first axes of `x`, and they broadcast.
Selection rows_at(Term x, const Terms& coordinates) {
  if (std::ssize(coordinates) > x.rank()) fail("{} indices are too many for {}", coordinates.size(), x.type());
  return {x.unsqueeze({0}).flatten(0, std::ssize(coordinates)), ravel_indices(x, coordinates)};
}

/// The last axis of `index` holds the coordinates.
Selection rows_at_tuples(Term x, Term index) {
  const Dim& depth = index.type().dim(-1);
  if (!depth.is_constant()) fail("the last size of the index {} must be known before the run", index.type());
  if (depth.value() > x.rank()) fail("{} indices are too many for {}", depth, x.type());
  const Term leading = index.shape(0, index.rank() - 1);
  Terms coordinates;
  for (int64_t i = 0; i < depth.value(); ++i) coordinates.push_back(index.at(i, -1));
  const auto [rows, places] = rows_at(x, coordinates);
  return {rows, places.broadcast({leading})};
}

Values gather_nd(Lowering& l) {
  const auto [rows, places] = rows_at_tuples(term(l, "X"), term(l, "Index"));
  return {rows.gather(places)};
}

Values scatter_nd_add(Lowering& l) {
  const Term x = term(l, "X");
  const auto [rows, places] = rows_at_tuples(x, term(l, "Index"));
  return {
      rows.apply(tensor::kScatterOp, {places, term(l, "Updates")}, {{kKindAttr, Reduction::Sum}}).reshape({x.shape()})};
}

Values index_put(Lowering& l) {
  const Term x = term(l, "x");
  Terms coordinates;
  for (Value* index : l.inputs("indices")) {
    if (index->dtype() != DType::Bool) {
      coordinates.emplace_back(l, index);
      continue;
    }
    const Term found(l, tensor::nonzero(l, index));
    for (int64_t axis = 0; axis < index->type().rank(); ++axis) coordinates.push_back(found.at(axis, 1));
  }
  const auto [rows, places] = rows_at(x, coordinates);
  // A single value may come as a list, even for a scalar index.
  const Term value = term(l, "value").cast(x.dtype());
  return {rows.apply(tensor::kScatterOp, {places.rank() == 0 ? places.flatten() : places, value},
                     {{kKindAttr, l.flag("accumulate") ? Reduction::Sum : Reduction::Set}})
              .reshape({x.shape()})};
}

Values index_select(Lowering& l) { return {term(l, "X").gather(term(l, "Index").flatten(), l.integer("dim"))}; }

Values index_add(Lowering& l) {
  return {term(l, "X").apply(tensor::kScatterOp, {term(l, "Index").flatten(), term(l, "AddValue")},
                             {{kAxisAttr, l.integer("axis")}, {kKindAttr, Reduction::Sum}})};
}

Values index_sample(Lowering& l) {
  const Term x = term(l, "X");
  return {gather_elements(x, term(l, "Index"), 1, false)};
}

Values take_along_axis(Lowering& l) {
  const Term x = term(l, "Input");
  return {gather_elements(x, term(l, "Index"), l.integer("Axis"))};
}

Values put_along_axis(Lowering& l) {
  using enum Reduction;
  static const std::map<std::string, Reduction> kKinds = {
      {"assign", Set}, {"add", Sum}, {"mean", Sum}, {"multiply", Prod}, {"mul", Prod}, {"amin", Min}, {"amax", Max}};
  if (!kKinds.contains(l.text("Reduce"))) l.refuse("Reduce");
  const Reduction kind = kKinds.at(l.text("Reduce"));
  const Term x = term(l, "Input"), index = term(l, "Index"), places = element_indices(x, index, l.integer("Axis"));
  const Term values = cropped_to(term(l, "Value").cast(x.dtype()), index);
  const auto put = [&](Term into, Term updates, Reduction how) {
    return into.apply(tensor::kScatterOp, {places, updates}, {{kKindAttr, how}});
  };
  Term result = x.flatten();
  if (!l.flag("Include_self") && kind != Reduction::Set) {
    result = put(result,
                 kind == Reduction::Sum    ? x.like(0)
                 : kind == Reduction::Prod ? x.like(1)
                                           : values,
                 Reduction::Set);
  }
  result = put(result, values, kind);
  if (l.text("Reduce") == "mean") {
    const Term own = places.like(l.flag("Include_self") ? 1 : 0).broadcast({x.count()});
    result = trunc_div(result, x.like(max(put(own, places.like(1), Reduction::Sum), 1)));
  }
  return {result.reshape({x.shape()})};
}

Values masked_select(Lowering& l) {
  const Term x = term(l, "X"), mask = term(l, "Mask").broadcast({x.shape()});
  return {x.broadcast({mask.shape()}).flatten().gather(mask.flatten().true_places())};
}

Values repeat_interleave(Lowering& l) {
  const Term x = term(l, "X");
  const int64_t axis = x.type().axis(l.integer("dim"));
  if (!l.optional_input("RepeatsTensor")) {
    if (l.integer("Repeats") < 0) l.refuse("Repeats");
    Ints spread(x.rank() - axis, 1);
    spread[0] = l.integer("Repeats");
    const Term repeated = x.unsqueeze({axis + 1}).broadcast({x.integers(spread)});
    return {repeated.flatten(axis, axis + 1)};
  }
  Term counts = term(l, "RepeatsTensor").cast(DType::I64).flatten().broadcast({x.size(axis)});
  counts = counts.checked(counts >= 0, "a count of repeats is negative");
  const Term ends = counts.apply(tensor::kScanOp, {}, {{kKindAttr, Reduction::Sum}, {kAxisAttr, 0}});
  return {x.gather(
      ends.apply(tensor::kSearchSortedOp, {places_below(counts.total(Reduction::Sum))}, {{kRightAttr, true}}), axis)};
}

// Row i comes from the tensor that Ids[i] names.
Values multiplex(Lowering& l) {
  const Terms candidates = tensor::terms_of(l, l.inputs("X"));
  const Term all = concat(candidates), ids = term(l, "Ids").cast(DType::I64).flatten(), count = candidates[0].size(0);
  return {all.take(ids.checked(ids.size(0) <= count, "there are more Ids than rows") * count + ids.places(0))};
}

}  // namespace

Rows gathering_rows() {
  return {
      {"gather_nd", {"X", "Index"}, {"Out"}, {{kScalarAsVector, false}}, gather_nd},
      {"scatter_nd_add", {"X", "Index", "Updates"}, {"Out"}, {}, scatter_nd_add},
      {"index_put", {"x", "indices", "value"}, {"out"}, {{"accumulate", false}}, index_put, {"(x, indices[], value)"}},
      {"index_select", {"X", "Index"}, {"Out"}, {{"dim", 0}}, index_select, {"{axis=dim}"}},
      {"index_add", {"X", "Index", "AddValue"}, {"Out"}, {{"axis", 0}}, index_add},
      {"index_sample", {"X", "Index"}, {"Out"}, {}, index_sample},
      {"take_along_axis", {"Input", "Index"}, {"Result"}, {{"Axis", Kind::Int}}, take_along_axis, {"{axis=Axis}"}},
      {"put_along_axis",
       {"Input", "Index", "Value"},
       {"Result"},
       {{"Axis", Kind::Int}, {"Reduce", "assign"}, {"Include_self", true}},
       put_along_axis,
       {"{axis=Axis, reduce=Reduce, include_self=Include_self}"}},
      {"masked_select", {"X", "Mask"}, {"Y"}, {}, masked_select},
      {"repeat_interleave",
       {"X", "RepeatsTensor"},
       {"Out"},
       {{"Repeats", 0}, {"dim", 0}},
       repeat_interleave,
       {"repeat_interleave(X) {repeats=Repeats, axis=dim, output_size~-1:i64} or repeat_interleave_with_tensor_index "
        "{axis=dim, output_size~-1:i64, -Repeats}"}},
      {"multiplex", {"X", "Ids"}, {"Out"}, {}, multiplex, {"(X[], Ids)"}},
  };
}

}  // namespace pirogue::paddle
