// Ops on boxes.

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

/// NMS for a dynamic threshold. Each iteration takes the best remaining box of every group. Returns the flat indices
/// into `scores` [group, box] that are kept, in order.
Term suppressed_in_turn(const Term& boxes, const Term& scores, const Term& max_boxes, const Term& overlap) {
  const Term groups = scores.size(0), trips = clamp(max_boxes, 0, scores.size(1));
  const Term firsts = (scores.places(0) * scores.size(1)).unsqueeze({1});
  const auto area = [](const Term& low, const Term& high) {
    return max(high - low, 0).reduce(Reduction::Prod, {2}).squeeze({2});
  };
  const Terms all = boxes.split(2, 2);
  const auto take_best = [&](const Term& trip, const Terms& state) {
    const Term left = state[0],
               best = left.apply(tensor::kArgReduceOp, {}, {{kKindAttr, Reduction::Max}, {kAxisAttr, 1}});
    const Terms own = boxes.flatten(0, 1).take(best + firsts).split(2, 2);
    const Term shared = area(max(own[0], all[0]), min(own[1], all[1]));
    const Term is_dropped = shared / (area(own[0], own[1]) + area(all[0], all[1]) - shared) > overlap;
    const Term pick = select(left.take_in_rows(best) > -kInfinity, best + firsts, -1).flatten();
    return Terms{select(is_dropped | (scores.places(1) == best), -kInfinity, left), state[1].with_row(trip, pick)};
  };
  const Term picks =
      repeat(trips, {scores, groups.filled({trips, groups}, -1)}, take_best)[1].transpose({1, 0}).flatten();
  return picks.take((picks >= 0).true_places());
}

Term suppressed(const Call& c, const Term& boxes, const Term& scores, int64_t max_boxes, double overlap) {
  const Term offsets = scores.iota(scores.size(0) + 1) * scores.size(1);
  const Terms kept =
      c.create(tensor::kSuppressOp, {boxes.flatten(0, 1).unsqueeze({1}), scores.flatten().unsqueeze({1}), offsets},
               {{kKeepAttr, std::clamp<int64_t>(max_boxes, 0, INT32_MAX)},
                {kOverlapAttr, overlap},
                {kDropUndefinedAttr, false}});
  return kept[0].slice(0, 0, kept[2].at(-1));
}

Terms non_max_suppression(Call& c) {
  const Terms halves = c[0].with_rank(3).split(2, 2);
  const Term first = halves[0], second = halves[1], given = c[1].with_rank(3), classes = given.size(1),
             count = given.size(2);
  const Term corners = c.flag("center_point_box") ? concat({first - second / 2, first + second / 2}, 2)
                                                  : concat({min(first, second), max(first, second)}, 2);
  const Term boxes = corners.unsqueeze({1}).broadcast({classes, 1, 1}).flatten(0, 1);
  const auto number = [&](size_t input, const Term& usual) {
    return c.has(input) && known_reals(c[input]) != Floats() ? as_scalar(c[input]) : usual;
  };
  const Term max_boxes = number(2, given.integer(0)), overlap = number(3, given.like(0));
  const Term scores = select(given > number(4, given.like(-kInfinity)), given, -kInfinity).flatten(0, 1);
  const Term indices = known_number(max_boxes) && known_number(overlap)
                           ? suppressed(c, boxes, scores, truncate(*known_number(max_boxes)), *known_number(overlap))
                           : suppressed_in_turn(boxes, scores, max_boxes, overlap);
  const Term column = indices.unsqueeze({1});
  return {concat({column / count / classes, column / count % classes, column % count}, 1)};
}

Term pooled_boxes(const Call& c, const Term& start, const Term& extent, const Term& images,
                  const Attributes& attributes) {
  const Term x = c[0].as_real().transpose({0, 2, 3, 1});
  return c[0].like(
      x.apply(tensor::kBoxPoolOp, {x.like(concat({start, extent}, 1)), images.cast(DType::I64)}, attributes)
          .transpose({0, 3, 1, 2}));
}

Terms roi_align(Call& c) {
  c.choice("mode", {"avg"});
  const bool is_centred = c.opset() >= 16 && c.choice("coordinate_transformation_mode",
                                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Terms corners = (c[1].as_real() * c.real("spatial_scale", 1) - (is_centred ? 0.5 : 0)).split(1, 2);
  const Term extent = corners[1] - corners[0];
  const int64_t samples = c.integer("sampling_ratio", 0) == 0 ? 0 : c.positive("sampling_ratio");
  return {pooled_boxes(c, corners[0], is_centred ? extent : max(extent, 1), c[2],
                       {{kKindAttr, Reduction::Mean},
                        {kBinsAttr, Ints{c.positive("output_height", 1), c.positive("output_width", 1)}},
                        {kSamplesAttr, samples}})};
}

Terms max_roi_pool(Call& c) {
  const Terms corners = round(c[1].from(1, 1).as_real() * c.real("spatial_scale", 1)).split(1, 2);
  return {pooled_boxes(c, corners[0], max(corners[1] - corners[0] + 1, 1), c[1].at(0, 1),
                       {{kKindAttr, Reduction::Max}, {kBinsAttr, c.integers("pooled_shape")}})};
}

}  // namespace

Rows detection_rows() {
  return {{"NonMaxSuppression", non_max_suppression, 5, "center_point_box"},
          {"RoiAlign", roi_align, 3,
           "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
          {"MaxRoiPool", max_roi_pool, 2, "pooled_shape spatial_scale"}};
}

}  // namespace pirogue::onnx::reading
