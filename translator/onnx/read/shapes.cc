// Ops that measure, reshape, reorder, repeat and join.

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

Terms shape(Call& c) {
  const Term all = c[0].shape();
  if (!c.has("start") && !c.has("end")) return {all};
  return {all.slice(0, all.integer(c.integer("start", 0)), all.integer(c.integer("end", INT64_MAX)))};
}

/// The axes that a -1 merges, if all other sizes are unchanged. Shape inference keeps their product, but would lose a
/// quotient of symbols.
std::optional<std::pair<int64_t, int64_t>> joined_axes(const Dims& dims, const Dims& wanted, bool zero_copies) {
  const int64_t open = std::ranges::find(wanted, -1) - wanted.begin(), lost = std::ssize(dims) - std::ssize(wanted);
  if (open == std::ssize(wanted) || lost < 0) return std::nullopt;
  for (int64_t axis = 0; axis < std::ssize(wanted); ++axis) {
    const bool is_kept = zero_copies && wanted[axis] == 0
                             ? axis < open
                             : provably_equal(wanted[axis], dims[axis < open ? axis : axis + lost]);
    if (axis != open && !is_kept) return std::nullopt;
  }
  return std::pair(open, open + lost);
}

Terms reshape(Call& c) {
  const Term x = c[0];
  const bool zero_copies = !c.flag("allowzero");
  const auto wanted = c[1].facts().elements;
  const auto axes = wanted && x.type().has_rank() ? joined_axes(x.type().dims(), *wanted, zero_copies) : std::nullopt;
  return {axes ? x.flatten(axes->first, axes->second)
               : x.apply(tensor::kReshapeOp, {c[1]}, {{kZeroCopiesAttr, zero_copies}})};
}

Terms flatten(Call& c) {
  const Term x = c[0];
  const int64_t axis = c.integer("axis", 1);
  if (!x.type().has_rank()) {
    const Term sizes = x.shape();
    return {x.reshape({sizes.slice(0, 0, axis).total(Reduction::Prod), sizes.from(0, axis).total(Reduction::Prod)})};
  }
  if (axis == x.rank()) return {x.flatten().unsqueeze({1})};
  const int64_t split_axis = x.type().axis(axis);
  return {split_axis == 0 ? x.flatten().unsqueeze({0}) : x.flatten(split_axis).flatten(0, split_axis - 1)};
}

Terms squeeze(Call& c) {
  const auto axes = c.integers("axes", 1);
  if (!axes || (c.has("axes") && c.integers("axes").empty())) {
    return {c[0].apply(tensor::kSqueezeOp, {}, {{kOnlyOnesAttr, true}})};
  }
  return {without_axes(c[0], *axes)};
}

Terms unsqueeze(Call& c) {
  const Term x = c[0];
  const auto axes = c.integers("axes", 1);
  if (!axes) c.refuse("axes");
  if (const auto known = known_integers(*axes)) return {x.unsqueeze(*known)};
  const Term is_new = axis_mask(*axes, axes->size(0) + x.rank());
  const Term count = is_new.apply(tensor::kNotOp)
                         .cast(DType::I64)
                         .apply(tensor::kScanOp, {}, {{kKindAttr, Reduction::Sum}, {kAxisAttr, 0}});
  return {x.reshape({x.list({1, x.shape()}).gather(select(is_new, 0, count))})};
}

Terms transpose(Call& c) {
  if (c.has("perm")) return {c[0].transpose(c.integers("perm"))};
  Ints perm = tensor::iota(0, c[0].rank());
  std::ranges::reverse(perm);
  return {c[0].transpose(perm)};
}

Terms tile(Call& c) {
  const Term counts = c[1];
  Term x = c[0].type().has_rank() ? c[0] : c[0].with_rank(length_of(counts, "repeats"));
  if (provably_different(product(counts.type().dims()), x.rank())) fail("{} cannot repeat {}", counts.type(), x.type());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (known_number(counts.at(axis)) == 1) continue;
    x = x.unsqueeze({axis}).broadcast({counts.at(axis), x.integers(Ints(x.rank() - axis, 1))}).flatten(axis, axis + 1);
  }
  return {x};
}

Terms depth_to_space(Call& c) {
  const Term x = c[0].with_rank(4);
  const int64_t side = c.positive("blocksize");
  const Term images = x.size(0), depth = x.size(1) / (side * side), height = x.size(2), width = x.size(3);
  const Term blocks = c.choice("mode", {"DCR", "CRD"}) == "DCR"
                          ? x.reshape({images, side, side, depth, height, width}).transpose({0, 3, 4, 1, 5, 2})
                          : x.reshape({images, depth, side, side, height, width}).transpose({0, 1, 4, 2, 5, 3});
  return {blocks.flatten(4, 5).flatten(2, 3)};
}

Terms space_to_depth(Call& c) {
  const Term x = c[0].with_rank(4);
  const int64_t side = c.positive("blocksize");
  const Term blocks = x.reshape({x.shape(0, 2), x.size(2) / side, side, x.size(3) / side, side});
  const bool is_depth_last = c.choice("mode", {"DCR", "CRD"}) == "DCR";
  return {blocks.transpose(is_depth_last ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4}).flatten(1, 3)};
}

}  // namespace

Rows shape_rows() {
  return {{"Identity", [](Call& c) { return Terms{c.any(0)}; }},
          {"Size", [](Call& c) { return Terms{c[0].count()}; }},
          {"Expand", [](Call& c) { return Terms{c[0].apply(tensor::kBroadcastOp, {c[1]})}; }, 2},
          {"Concat", [](Call& c) { return Terms{concat(c.rest(), c.integer("axis"))}; }, kAny, "axis"},
          {"Shape", shape, 1, "start end"},
          {"Reshape", reshape, 2, "allowzero"},
          {"Flatten", flatten, 1, "axis"},
          {"Squeeze", squeeze, 2, "axes"},
          {"Unsqueeze", unsqueeze, 2, "axes"},
          {"Transpose", transpose, 1, "perm"},
          {"Tile", tile, 2},
          {"DepthToSpace", depth_to_space, 1, "blocksize mode"},
          {"SpaceToDepth", space_to_depth, 1, "blocksize mode"}};
}

}  // namespace pirogue::onnx::reading
