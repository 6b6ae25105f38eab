// Ops that read, write or find the elements that indices name.

#include <algorithm>

#include "dialects/tensor/distinct.h"
#include "dialects/tensor/flat_indices.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/cases.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

Terms gather(Call& c) { return {c[0].gather(c[1], c.integer("axis", 0))}; }

/// The two have equal rank, so either one's rank fixes both.
std::pair<Term, Term> data_and_indices(const Call& c) {
  const int64_t rank = (c[0].type().has_rank() ? c[0] : c[1]).rank();
  return {c[0].with_rank(rank), c[1].with_rank(rank)};
}

Terms gather_elements(Call& c) {
  const auto [x, indices] = data_and_indices(c);
  return {tensor::gather_elements(x, indices, c.integer("axis", 0))};
}

/// Flattens the axes of `x` that the tuples of `indices` address, and returns it with each tuple's flat index.
std::pair<Term, Term> rows_and_places(const Term& x, const Term& indices, int64_t depth, int64_t batch_axes) {
  const int64_t count = batch_axes + depth;
  if (count == 0) return {x.unsqueeze({0}), x.integer(0).broadcast({indices.shape(0, indices.rank() - 1)})};
  Terms coordinates;
  for (int64_t axis = 0; axis < count; ++axis) {
    coordinates.push_back(axis < batch_axes ? indices.places(axis).unsqueeze(tensor::iota(1, indices.rank() - 1 - axis))
                                            : indices.at(axis - batch_axes, -1));
  }
  return {x.flatten(0, count - 1), ravel_indices(x, coordinates)};
}

Terms gather_nd(Call& c) {
  const int64_t batch_axes = c.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= c[1].rank()) fail("batch_dims = {} does not fit {}", batch_axes, c[1].type());
  const int64_t most = c[0].type().has_rank() || !c[1].type().dim(-1).is_constant() ? c[0].rank() : int64_t{kMaxRank};
  return by_last_size(c.translator(), c[1], 0, most - batch_axes, [&](const Term& indices, int64_t depth) {
    const auto [rows, places] = rows_and_places(c[0], indices, depth, batch_axes);
    return Terms{rows.take(places)};
  });
}

Term scattered(const Call& c, const Term& rows, const Term& places) {
  const std::string_view how = c.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (how != "mean") {
    return rows.scatter(how == "none"  ? Reduction::Set
                        : how == "add" ? Reduction::Sum
                        : how == "mul" ? Reduction::Prod
                                       : enum_named<Reduction>(how),
                        places, c[2]);
  }
  const Term x = is_float(rows.dtype())       ? rows.cast(DType::F64)
                 : rows.dtype() == DType::U64 ? rows
                                              : rows.cast(DType::I64);
  const Term updates = x.like(c[2]), counts = x.filled({x.shape()}, 1).scatter(Reduction::Sum, places, 1);
  if (is_float(x.dtype())) {
    return rows.like((x / counts).scatter(Reduction::Sum, places, updates / counts.take(places)));
  }
  // Quotients and remainders are summed separately, so that nothing overflows.
  const Term divisors = counts.take(places);
  return rows.like((x / counts).scatter(Reduction::Sum, places, updates / divisors) +
                   (x % counts).scatter(Reduction::Sum, places, updates % divisors) / counts);
}

Terms scatter_elements(Call& c) {
  const auto [x, indices] = data_and_indices(c);
  return {scattered(c, x.flatten(), element_indices(x, indices, c.integer("axis", 0))).reshape({x.shape()})};
}

Terms scatter_nd(Call& c) {
  // The ranks determine a dynamic last size.
  const bool is_open = !c[1].type().dim(-1).is_constant();
  const int64_t least = is_open ? std::max<int64_t>(c[0].rank() + c[1].rank() - 1 - c[2].rank(), 0) : 0;
  const int64_t most = is_open ? least : int64_t{kMaxRank};
  return by_last_size(c.translator(), c[1], least, most, [&](const Term& indices, int64_t depth) {
    const auto [rows, places] = rows_and_places(c[0], indices, depth, 0);
    return Terms{scattered(c, rows, places).reshape({c[0].shape()})};
  });
}

Terms tensor_scatter(Call& c) {
  const int64_t axis = c[0].type().axis(c.integer("axis", -2));
  if (axis == 0) c.refuse("axis");
  const Term cache = c[0].move_axis(axis, 1), update = c[1].move_axis(axis, 1), room = cache.size(1);
  Term places = update.places(1);
  if (c.has(2)) places = places + c[2].unsqueeze({1});
  places = c.choice("mode", {"linear", "circular"}) == "circular" ? places % room : cache.places(1).take(places);
  places = places + (cache.places(0) * room).unsqueeze({1});
  return {cache.flatten(0, 1).scatter(Reduction::Set, places, update).reshape({cache.shape()}).move_axis(1, axis)};
}

Terms reverse_sequence(Call& c) {
  const int64_t time = c.integer("time_axis", 0);
  if ((time != 0 && time != 1) || c.integer("batch_axis", 1) != 1 - time) {
    c.refuse(c.has("time_axis") ? "time_axis" : "batch_axis");
  }
  const Term x = time == 0 ? c[0].move_axis(0, 1) : c[0], lengths = c[1].unsqueeze({1}), steps = x.places(1);
  const Term places = steps.take(select(steps < lengths, lengths - 1 - steps, steps));
  const Term y = x.flatten(0, 1).take(places + (x.places(0) * x.size(1)).unsqueeze({1}));
  return {time == 0 ? y.move_axis(0, 1) : y};
}

Terms one_hot(Call& c) {
  const Term indices = c[0].cast(DType::I64).unsqueeze({-1}), depth = as_scalar(c[1]).cast(DType::I64);
  const Term is_on = (c.opset() < 11 ? indices : select(indices < 0, indices + depth, indices)) == depth.iota(depth);
  const Term y = select(is_on, c[2].at(1), c[2].at(0));
  return {c.integer("axis", -1) == -1 ? y : y.move_axis(-1, c.integer("axis"))};
}

Terms compress(Call& c) {
  return {(c.has("axis") ? c[0] : c[0].flatten()).take(c[1].true_places(), c.integer("axis", 0))};
}

Terms non_zero(Call& c) {
  const Term x = c[0], mask = x.dtype() == DType::Bool ? x : x != 0;
  return {x.with(tensor::nonzero(x.builder(), mask)).transpose({1, 0})};
}

Terms top_k(Call& c) {
  const Term count = c.has("k") ? c.list({c.integer("k")}) : c[1].reshape({1});
  return c.create(tensor::kTopKOp, {c[0], count},
                  {{kAxisAttr, c.integer("axis", -1)}, {kLargestAttr, c.flag("largest", true)}});
}

Terms unique(Call& c) {
  const Term x = c.has("axis") ? c[0] : c[0].flatten();
  // Slices are compared in the order of their own axes.
  tensor::Slices slices = slices_of(x, c.integer("axis", 0));
  slices.matrix = x.move_axis(slices.axis, 0).unsqueeze({-1}).flatten(1);
  const auto [values, firsts, inverse, counts] = distinct(slices, c.flag("sorted", true));
  return {values, firsts, inverse, counts};
}

}  // namespace

Rows indexing_rows() {
  return {{"Gather", gather, 2, "axis"},
          {"GatherElements", gather_elements, 2, "axis"},
          {"GatherND", gather_nd, 2, "batch_dims"},
          {"Scatter", scatter_elements, 3, "axis"},
          {"ScatterElements", scatter_elements, 3, "axis reduction"},
          {"ScatterND", scatter_nd, 3, "reduction"},
          {"TensorScatter", tensor_scatter, 3, "axis mode"},
          {"ReverseSequence", reverse_sequence, 2, "batch_axis time_axis"},
          {"OneHot", one_hot, 3, "axis"},
          {"Compress", compress, 2, "axis"},
          {"NonZero", non_zero},
          {"TopK", top_k, 2, "axis k largest sorted"},
          {"Unique", unique, 1, "axis sorted"}};
}

}  // namespace pirogue::onnx::reading
