// Ops that reshape, rearrange, join and repeat.

#include <algorithm>
#include <limits>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Values reshape(Lowering& l) {
  return {l(tensor::kReshapeOp, {l.input("X"), l.sizes("shape", {"ShapeTensor", "Shape"})},
            {{kZeroCopiesAttr, true}, {kUnlessEmptyAttr, l.flag("zero_is_literal_if_empty")}})};
}

Values flatten_range(Lowering& l) {
  return {l(tensor::kFlattenOp, {l.input("X")},
            {{kFirstAttr, l.integer("start_axis")}, {kLastAttr, l.integer("stop_axis")}})};
}

Values flatten_to_matrix(Lowering& l) {
  // Add an axis of size 1 at each end, so that neither side of the split is empty.
  Value* padded = tensor::unsqueeze(l, l.input("X"), {0, -1});
  Value* rows_joined = l(tensor::kFlattenOp, {padded}, {{kLastAttr, l.integer("axis")}});
  return {l(tensor::kFlattenOp, {rows_joined}, {{kFirstAttr, 1}})};
}

Values squeeze(Lowering& l) {
  const Term x = term(l, "X"), axes(l, l.sizes("axes"));
  if (const auto known = tensor::known_elements(axes)) {
    return {x.apply(tensor::kSqueezeOp, {}, {{kAxesAttr, *known}, {kOnlyOnesAttr, true}})};
  }
  const Term shape = x.shape(), zero = axes.like(0);
  const Term is_named = zero.broadcast({shape.shape()}).apply(tensor::kScatterOp, {axes, axes.like(1)}) > 0;
  const Term is_dropped = (is_named | (axes.count() == 0)) & (shape == 1);
  return {x.reshape({shape.gather(is_dropped.apply(tensor::kNotOp).true_places())})};
}

// Paddle inserts the axes one after another, each counted in the shape so far.
Values unsqueeze(Lowering& l) {
  Value *x = l.input("X"), *axes = l.sizes("axes", {"AxesTensor", "AxesTensorList"});
  const int64_t count = Lowering::count_of(axes);
  for (int64_t i = 0; i < count; ++i) {
    x = l.for_axis(
        l.element(axes, i), [&] { return x->type().rank() + 1; },
        [&](Builder& b, int64_t axis) { return Values{tensor::unsqueeze(b, x, {axis})}; })[0];
  }
  return {x};
}

Values transpose(Lowering& l) {
  Ints perm = l.ints("axis");
  for (int64_t& axis : perm) axis += axis < 0 ? std::ssize(perm) : 0;
  return {tensor::transpose(l, l.input("X"), perm)};
}

/// The attribute `axis`, which the oldest files call `dims`.
const Ints& moved_axes(const Lowering& l) { return l.ints(l.ints("axis").empty() ? "dims" : "axis"); }

Value* flipped(Builder& b, Value* x, const Ints& axes) {
  const auto each = [&](int64_t value) { return Ints(axes.size(), value); };
  return b(tensor::kSliceOp,
           {x, tensor::sizes(b, each(-1)), tensor::sizes(b, each(std::numeric_limits<int32_t>::min()))},
           {{kAxesAttr, axes}, {kStepsAttr, each(-1)}});
}

Values flip(Lowering& l) { return {flipped(l, l.input("X"), moved_axes(l))}; }

Values reverse(Lowering& l) {
  Value *x = l.input("X"), *axes = l.sizes("axis");
  for (int64_t i = 0; i < Lowering::count_of(axes); ++i) {
    x = l.for_axis(
        l.element(axes, i), [&] { return x->type().rank(); },
        [&](Builder& b, int64_t axis) { return Values{flipped(b, x, {axis})}; })[0];
  }
  return {x};
}

Values roll(Lowering& l) {
  const bool flattens = moved_axes(l).empty();
  Value *x = flattens ? l(tensor::kFlattenOp, {l.input("X")}) : l.input("X"),
        *shifts = l.sizes("shifts", {"ShiftsTensor"});
  int64_t index = 0;
  for (const int64_t axis : flattens ? Ints{0} : moved_axes(l)) {
    Value* size = tensor::sizes_of(l, x, {axis});
    Value* sources =
        l(tensor::kModOp, {l(tensor::kSubOp, {l(tensor::kIotaOp, {size}), l.element(shifts, index++)}), size});
    x = l(tensor::kGatherOp, {x, sources}, {{kAxisAttr, axis}});
  }
  return {flattens ? l(tensor::kReshapeOp, {x, l(tensor::kShapeOp, {l.input("X")})}) : x};
}

Values concat(Lowering& l) {
  const Values parts = l.inputs("X");
  return l.for_axis(
      l.sizes("axis", {"AxisTensor"}), [&] { return (parts.empty() ? l.input("X") : parts[0])->type().rank(); },
      [&](Builder& b, int64_t axis) { return Values{b(tensor::kConcatOp, parts, {{kAxisAttr, axis}})}; });
}

Values stack(Lowering& l) {
  Values parts = l.inputs("X");
  for (Value*& part : parts) part = tensor::unsqueeze(l, part, {l.integer("axis")});
  return {l(tensor::kConcatOp, parts, {{kAxisAttr, l.integer("axis")}})};
}

Values split(Lowering& l) {
  Values operands = {l.input("X")};
  int64_t count = l.integer("num");
  if (count <= 0) {
    operands.push_back(l.sizes("sections", {"SectionsTensorList"}));
    count = std::max(std::ssize(l.ints("sections")), std::ssize(l.inputs("SectionsTensorList")));
  }
  return l.for_axis(
      l.sizes("axis", {"AxisTensor"}), [&] { return operands[0]->type().rank(); },
      [&](Builder& b, int64_t axis) {
        return b.create(tensor::kSplitOp, operands, {{kAxisAttr, axis}, {kCountAttr, count}}).results();
      });
}

Values unstack(Lowering& l) {
  const int64_t axis = l.integer("axis");
  Values parts =
      l.create(tensor::kSplitOp, {l.input("X")}, {{kAxisAttr, axis}, {kCountAttr, l.integer(kResultCount)}}).results();
  for (Value*& part : parts) part = tensor::squeeze(l, part, {axis});
  return parts;
}

Values expand(Lowering& l) {
  // The size -1 keeps the operand's own, as the size 1 does in a broadcast.
  Value* shape = l.sizes("shape", {"Shape", "expand_shapes_tensor"});
  return {l(tensor::kBroadcastOp,
            {l.input("X"), l(tensor::kMaxOp, {shape, l(tensor::kSubOp, {l.number(shape, 0), shape})})})};
}

Values expand_as(Lowering& l) {
  Value* like = l.optional_input("Y");
  return {l(tensor::kBroadcastOp, {l.input("X"), like ? l(tensor::kShapeOp, {like}) : l.sizes("target_shape")})};
}

Values broadcast_together(Lowering& l) {
  Values parts = l.inputs("X");
  Term widest(l, parts.empty() ? l.input("X") : parts[0]);
  for (Value* part : parts) widest = widest.broadcast({widest.with(part).shape()});
  for (Value*& part : parts) part = widest.with(part).broadcast({widest.shape()});
  return parts;
}

Values meshgrid(Lowering& l) {
  Values grids = l.inputs("X");
  Terms shape;
  for (Value* list : grids) shape.push_back(Term(l, list).count());
  for (int64_t axis = 0; axis < std::ssize(grids); ++axis) {
    grids[axis] =
        Term(l, tensor::along_axis(l, Term(l, grids[axis]).flatten(), axis, std::ssize(grids))).broadcast(shape);
  }
  return grids;
}

/// Tiles by inserting an axis before each axis, broadcasting along those, and merging the pairs.
Value* repeat(Lowering& l, Value* x, Value* times) {
  const int64_t count = Lowering::count_of(times);
  const int64_t rank = std::max(x->type().rank(), count);
  if (rank == 0) return x;
  x = tensor::unsqueeze(l, x, tensor::iota(0, rank - x->type().rank()));
  times = l(tensor::kConcatOp, {tensor::sizes(l, Ints(rank - count, 1)), times});
  Ints new_axes;
  Values spread;
  for (int64_t axis = 0; axis < rank; ++axis) {
    new_axes.push_back(2 * axis);
    spread.insert(spread.end(), {l.reshape(l.element(times, axis), {1}), tensor::sizes(l, {1})});
  }
  Value* repeated = l(tensor::kBroadcastOp, {tensor::unsqueeze(l, x, new_axes), l(tensor::kConcatOp, spread)});
  return l(tensor::kReshapeOp, {repeated, l(tensor::kMulOp, {l(tensor::kShapeOp, {x}), times})});
}

Values tile(Lowering& l) {
  const auto& slots = l.row().inputs;
  Value *x = l.input("X"), *times = l.sizes(l.row().target, {slots[1], slots[2]});
  return {repeat(l, x, times)};
}

}  // namespace

Rows shape_rows() {
  const AttrDef result_count = {kResultCount, Kind::Int};
  Rows rows = {
      {"flatten_contiguous_range",
       {"X"},
       {"Out"},
       {{"start_axis", 1}, {"stop_axis", 1}},
       flatten_range,
       {"flatten", "-> XShape"}},
      {"flip", {"X"}, {"Out"}, {{"axis", Ints{}}, {"dims", Ints{}}}, flip, {"{-dims}", "{-dims}"}},
      {"reverse", {"X", "axis"}, {"Out"}, {{"axis", Ints{}}}, reverse, {"(X, @axis)"}},
      {"broadcast_tensors", {"X"}, {"Out[]"}, {}, broadcast_together, {"(X[])"}},
      {"meshgrid", {"X"}, {"Out[]"}, {}, meshgrid, {"(X[])"}},
      {"roll",
       {"X", "ShiftsTensor"},
       {"Out"},
       {{"shifts", Ints{}}, {"axis", Ints{}}, {"dims", Ints{}}},
       roll,
       {"(X, @shifts/ShiftsTensor) {axis:i64, -dims}", "{shifts:i64, axis:i64, -dims}"}},
      {"concat", {"X", "AxisTensor"}, {"Out"}, {{"axis", 0}}, concat, {"(X[], @axis/AxisTensor)"}},
      {"stack", {"X"}, {"Y"}, {{"axis", 0}}, stack, {"(X[])"}},
      {"split",
       {"X", "AxisTensor", "SectionsTensorList"},
       {"Out[]"},
       {{"axis", 0}, {"num", 0}, {"sections", Ints{}}},
       split,
       {"split(X, @sections/SectionsTensorList[], @axis/AxisTensor) {-num} or split_with_num(X, @axis/AxisTensor) "
        "{-sections}"}},
      {"unstack", {"X"}, {"Y[]"}, {{"axis", 0}, result_count}, unstack, {"{num=result_count}", "{num=result_count}"}},
      {"unbind", {"X"}, {"Out[]"}, {{"axis", 0}, result_count}, unstack},
      {"expand_v2",
       {"X", "Shape", "expand_shapes_tensor"},
       {"Out"},
       {{"shape", Ints{}}},
       expand,
       {"expand(X, @shape/Shape/expand_shapes_tensor[])"}},
      {"expand_as_v2",
       {"X", "Y"},
       {"Out"},
       {{"target_shape", Ints{}}},
       expand_as,
       {"expand_as(X, Y?) {target_shape:i64}"}},
      {"tile",
       {"X", "RepeatTimes", "repeat_times_tensor"},
       {"Out"},
       {{"repeat_times", Ints{}}},
       tile,
       {"(X, @repeat_times/RepeatTimes/repeat_times_tensor[])"},
       "repeat_times"},
      {"expand",
       {"X", "ExpandTimes", "expand_times_tensor"},
       {"Out"},
       {{"expand_times", Ints{}}},
       tile,
       {"-"},
       "expand_times"},
  };
  // The second version of each differs only in its output XShape, which serves gradients.
  const auto both = [&](std::string_view second_version, Spelling spelling, Row row) {
    row.spelling = {"-", "-"};
    rows.push_back(row);
    row.type = second_version;
    row.spelling = spelling;
    rows.push_back(std::move(row));
  };
  both("reshape2",
       {"reshape(X, @shape/ShapeTensor[]/Shape) {zero_is_literal_if_empty==true}",
        "{-zero_is_literal_if_empty} -> XShape"},
       {"reshape",
        {"X", "Shape", "ShapeTensor"},
        {"Out"},
        {{"shape", Ints{}}, {"zero_is_literal_if_empty", false}},
        reshape});
  both("flatten2", {"-", "-> XShape"}, {"flatten", {"X"}, {"Out"}, {{"axis", 1}}, flatten_to_matrix});
  both("squeeze2", {"squeeze(X, @axes)", "-> XShape"},
       {"squeeze", {"X", "axes"}, {"Out"}, {{"axes", Ints{}}, {kScalarAsVector, false}}, squeeze});
  both("unsqueeze2", {"unsqueeze(X, @axes/AxesTensor/AxesTensorList[])", "-> XShape"},
       {"unsqueeze", {"X", "AxesTensor", "AxesTensorList"}, {"Out"}, {{"axes", Ints{}}}, unsqueeze});
  both("transpose2", {"transpose {perm=axis}", "-> XShape"},
       {"transpose", {"X"}, {"Out"}, {{"axis", Kind::Ints}}, transpose});
  return rows;
}

}  // namespace pirogue::paddle
