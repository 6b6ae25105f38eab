// Regions of interest: pooling, and distribution over the levels of a feature pyramid.

#include <cmath>

#include "dialects/paddle/ops/boxes.h"
#include "dialects/paddle/ops/segments.h"
#include "dialects/tensor/flat_indices.h"
#include "dialects/tensor/margins.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Values pooled(Lowering& l, const Term& corner, const Term& size, Attributes attributes) {
  const Term x = term(l, "X", 4);
  const Segments segments = Segments::of_boxes(l, "ROIs", "RoisNum");
  const Term images =
      segments.segment_ids().checked(segments.count() == x.size(0), "ROIs and X differ in their number of images");
  attributes.push_back({kBinsAttr, Ints{l.integer("pooled_height"), l.integer("pooled_width")}});
  const Term result =
      Term::build(tensor::kBoxPoolOp, {x.as_real().move_axis(1, -1), concat({corner, size}, 1), images}, attributes);
  return {x.like(result.move_axis(-1, 1))};
}

Term scaled_regions(Lowering& l) { return term(l, "X").as_real().like(term(l, "ROIs", 2)) * l.real("spatial_scale"); }

Values roi_align(Lowering& l) {
  const bool aligned = l.flag("aligned");
  const Halves corners(scaled_regions(l) - (aligned ? 0.5 : 0));
  const Term size = corners.second - corners.first;
  return pooled(l, corners.first, aligned ? size : max(size, 1),
                {{kKindAttr, Reduction::Mean}, {kSamplesAttr, l.integer("sampling_ratio")}});
}

Values roi_pool(Lowering& l) {
  const Halves corners(round(scaled_regions(l)));
  return pooled(l, corners.first, max(corners.second - corners.first + 1, 1), {{kKindAttr, Reduction::Max}});
}

/// The level of each region, counted from `min_level`. The side length doubles from level to level.
Term levels_of(Lowering& l, const Term& regions, int64_t count) {
  const Halves corners(regions);
  const Term size = corners.second - corners.first;
  const Term side = sqrt(area_of(select(size < 0, 0, size + (l.flag("pixel_offset") ? 1 : 0))));
  const Term ratio = side / l.integer("refer_scale") + 1e-6;
  const double first = static_cast<double>(l.integer("min_level")) - static_cast<double>(l.integer("refer_level"));
  Floats bounds;
  for (int64_t level = 1; level < count; ++level) bounds.push_back(std::exp2(first + static_cast<double>(level)));
  return (ratio.unsqueeze({1}) >= ratio.constant({count - 1}, bounds))
      .cast(DType::I64)
      .reduce(Reduction::Sum, {1})
      .flatten();
}

Values distribute_fpn_proposals(Lowering& l) {
  constexpr int64_t kMaxLevels = 64;
  const int64_t count =
      int64_t{static_cast<int32_t>(l.integer("max_level"))} - static_cast<int32_t>(l.integer("min_level")) + 1;
  if (count < 1 || count > kMaxLevels) l.refuse("max_level");
  const Term regions = term(l, "FpnRois", 2), levels = levels_of(l, regions, count);
  const Segments images = Segments::of_boxes(l, "FpnRois", "RoisNum");
  Terms results, indices, offsets, counts;
  for (int64_t level = 0; level < count; ++level) {
    const Segments segments = images.keeping(indices.emplace_back((levels == level).true_places()));
    results.push_back(regions.take(indices.back()));
    offsets.push_back(segments.offsets());
    counts.push_back(segments.lengths().cast(DType::I32));
  }
  results.insert(results.end(), offsets.begin(), offsets.end());
  results.push_back(concat(indices).order(regions.size(0)).cast(DType::I32).unsqueeze({1}));
  results.insert(results.end(), counts.begin(), counts.end());
  return values_of(results);
}

// The best regions of all levels and images, by image.
Values collect_fpn_proposals(Lowering& l) {
  const Terms regions = tensor::terms_of(l, l.inputs("MultiLevelRois"));
  const Terms counts = tensor::terms_of(l, l.inputs("MultiLevelRoIsNum"));
  if (regions.empty() || (!counts.empty() && counts.size() != regions.size())) fail("the levels do not match");
  const auto images_of = [&](size_t level) {
    if (counts.empty()) return Segments::of(l, "MultiLevelRois", level);
    const Term offsets = Segments::of_lengths(counts[level]).offsets();
    return Segments::checked(offsets, regions[level].size(0), "the sums of MultiLevelRoIsNum");
  };
  Terms segment_ids;
  for (size_t level = 0; level < regions.size(); ++level) segment_ids.push_back(images_of(level).segment_ids());
  const Term scores = concat(tensor::terms_of(l, l.inputs("MultiLevelScores"))).flatten();
  const Term best = scores.order(min(scores.size(0), l.integer("post_nms_topN")), true);
  const Term images = concat(segment_ids).take(best);
  const Term lengths = images.filled({images_of(0).count()}, 0).scatter(Reduction::Sum, images, 1);
  return {concat(regions).take(best.take(images.order(best.size(0)))), Segments::of_lengths(lengths).offsets(),
          lengths.cast(DType::I32)};
}

Row pooling_row(std::string_view type, std::vector<AttrDef> attrs, Values (*lower)(Lowering&), Spelling spelling) {
  attrs.insert(attrs.end(), {{"pooled_height", 1}, {"pooled_width", 1}, {"spatial_scale", 1.0}});
  return {type, {"X", "ROIs", "RoisNum", "ROIs.lod"}, {"Out"}, std::move(attrs), lower, spelling};
}

// Each bin averages a channel of its own. The sums come from a summed-area table.
Values position_sensitive_pool(Lowering& l) {
  const Term given = term(l, "X", 4), boxes = round(given.as_real().like(term(l, "ROIs", 2)));
  const int64_t channels = positive(l, "output_channels"), height = positive(l, "pooled_height"),
                width = positive(l, "pooled_width");
  const Term x = given.checked(given.size(1) == channels * height * width, "the channels do not fit the bins");
  Term table = pad_with(x.cast(DType::F64), x.integers({0, 0, 1, 1}), x.integers({0, 0, 0, 0}),
                        tensor::scalar(l, DType::F64, 0));
  for (const int64_t axis : {2, 3}) {
    table = table.apply(tensor::kScanOp, {}, {{kKindAttr, Reduction::Sum}, {kAxisAttr, axis}});
  }
  // The first pixel of each bin and the one after its last, as [box, bin].
  const auto edges = [&](int64_t coordinate, int64_t bins, const Term& size) {
    const Term start = boxes.slice(1, coordinate, coordinate + 1) * l.real("spatial_scale");
    const Term end = (boxes.slice(1, coordinate + 2, coordinate + 3) + 1) * l.real("spatial_scale");
    const Term all = boxes.like(x.iota(bins + 1)) * (max(end - start, 0.1) / bins) + start;
    return std::pair(clamp(size.like(floor(all.slice(1, 0, bins))), 0, size),
                     clamp(size.like(all.from(1, 1).apply(tensor::kCeilOp)), 0, size));
  };
  const auto [top, bottom] = edges(1, height, x.size(2));
  const auto [left, right] = edges(0, width, x.size(3));
  const Term images = Segments::of_boxes(l, "ROIs", "RoisNum").segment_ids().unsqueeze({1, 2, 3});
  const Term planes = x.iota(channels * height * width).reshape({channels, height, width});
  const auto corner = [&](const Term& row, const Term& column) {
    return table.flatten().take(
        ravel_indices(table, {images, planes, row.unsqueeze({1, 3}), column.unsqueeze({1, 2})}));
  };
  const Term area = (bottom - top).unsqueeze({1, 3}) * (right - left).unsqueeze({1, 2});
  const Term sums = corner(bottom, right) - corner(top, right) - corner(bottom, left) + corner(top, left);
  return {x.like(select(area > 0, sums / sums.like(area), 0))};
}

}  // namespace

Rows region_rows() {
  return {
      pooling_row("roi_align", {{"sampling_ratio", -1}, {"aligned", false}}, roi_align, {"(X, ROIs, RoisNum?)"}),
      pooling_row("roi_pool", {}, roi_pool, {"(X, ROIs, RoisNum?) -> Out, _:i64", "-> Argmax:i64"}),
      pooling_row("psroi_pool", {{"output_channels", 1}}, position_sensitive_pool, {"(X, ROIs, RoisNum?)"}),
      {"distribute_fpn_proposals",
       {"FpnRois", "RoisNum", "FpnRois.lod"},
       {"MultiFpnRois[]", "MultiFpnRois[].lod", "RestoreIndex", "MultiLevelRoIsNum[]"},
       {{"min_level", Kind::Int},
        {"max_level", Kind::Int},
        {"refer_level", Kind::Int},
        {"refer_scale", Kind::Int},
        {"pixel_offset", true}},
       distribute_fpn_proposals,
       {"(FpnRois, RoisNum?) -> MultiFpnRois[], MultiLevelRoIsNum[], RestoreIndex"}},
      {"collect_fpn_proposals",
       {"MultiLevelRois", "MultiLevelScores", "MultiLevelRoIsNum", "MultiLevelRois.lod"},
       {"FpnRois", "FpnRois.lod", "RoisNum"},
       {{"post_nms_topN", Kind::Int}},
       collect_fpn_proposals,
       {"(MultiLevelRois[], MultiLevelScores[], MultiLevelRoIsNum[]?) {post_nms_topn=post_nms_topN}"}},
  };
}

}  // namespace pirogue::paddle
