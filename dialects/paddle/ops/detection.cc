// Ops that choose among boxes by non-maximum suppression.

#include <cmath>
#include <limits>

#include "dialects/cf/cf.h"
#include "dialects/paddle/ops/boxes.h"
#include "dialects/paddle/ops/segments.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The operands of `tensor.suppress`.
struct Candidates {
  Term boxes, scores;
  Segments images;
};

/// Its results, without their padding.
struct Kept {
  Term indices, scores;
  Segments images;
};

Kept suppress(Lowering& l, const Candidates& all, const Attributes& attributes) {
  const Values operands = {all.boxes.as_real(), all.scores.as_real(), all.images.offsets()};
  const Terms results = tensor::terms_of(l, l.create(tensor::kSuppressOp, operands, attributes).results());
  const Term count = results[2].take(all.images.count());
  return {results[0].slice(0, 0, count), all.scores.like(results[1].slice(0, 0, count)), {results[2], count}};
}

/// From BBoxes[image, box, 4] and Scores[image, class, box].
Candidates shared_boxes(Lowering& l) {
  const Term boxes = term(l, "BBoxes", 3), scores = term(l, "Scores", 3);
  return {boxes.flatten(0, 1).unsqueeze({1}), scores.transpose({0, 2, 1}).flatten(0, 1),
          Segments::even(scores.size(0), scores.size(2))};
}

/// Rows of (class, score, box), and the number of each box.
Terms detections(const Candidates& all, const Term& indices, const Term& scores, bool shares_boxes) {
  const Term classes = all.scores.size(1), numbers = shares_boxes ? indices / classes : indices;
  return {concat({scores.like(indices % classes).unsqueeze({1}), scores.unsqueeze({1}),
                  all.boxes.flatten(0, 1).take(numbers)},
                 1),
          numbers.cast(DType::I32).unsqueeze({1})};
}

Attributes with_selection(const Lowering& l, Attributes own) {
  own.insert(own.end(), {{kScoreAboveAttr, l.real("score_threshold")},
                         {kCandidatesAttr, l.integer("nms_top_k")},
                         {kKeepAttr, l.integer("keep_top_k")},
                         {kSkippedClassAttr, l.integer("background_label")},
                         {kPixelsAttr, !l.flag("normalized")}});
  return own;
}

/// The result of `multiclass_nms` when it finds no box: [[-1]], as one sequence.
Values or_minus_one(Lowering& l, const Term& rows, const Term& offsets) {
  const auto nothing = [&](Builder& b) -> Values {
    return {tensor::constant(b, Tensor::of_floats(rows.dtype(), {1, 1}, {-1})), tensor::sizes(b, {0, 1})};
  };
  return cf::build_if(l, rows.size(0) == 0, nothing, [&](Builder&) { return Values{rows, offsets}; }).results();
}

// An image's boxes are ordered by class, then by score; or by input order, if each class has its own boxes.
Values multiclass_nms(Lowering& l) {
  const bool shares_boxes = term(l, "Scores").rank() == 3;
  const Candidates all =
      shares_boxes ? shared_boxes(l)
                   : Candidates{term(l, "BBoxes", 3), term(l, "Scores", 2), Segments::of_boxes(l, "BBoxes", "RoisNum")};
  const Kept kept =
      suppress(l, all, with_selection(l, {{kOverlapAttr, l.real("nms_threshold")}, {kEtaAttr, l.real("nms_eta")}}));
  const Term classes = all.scores.size(1), group = kept.images.segment_ids() * classes + kept.indices % classes;
  // No two keys are equal, since not every runtime for a written model has a stable sort.
  const Term key =
      shares_boxes ? group * group.size(0) + group.places(0) : group * all.scores.size(0) + kept.indices / classes;
  const Term order = key.order(key.size(0));
  const Terms found = detections(all, kept.indices.take(order), kept.scores.take(order), shares_boxes);
  const Term& offsets = kept.images.offsets();
  if (l.row().type == "multiclass_nms") return or_minus_one(l, found[0], offsets);
  Terms results = {found[0], offsets, found[1], offsets};
  if (l.row().type == "multiclass_nms3") results.push_back(kept.images.lengths().cast(DType::I32));
  return values_of(results);
}

Values matrix_nms(Lowering& l) {
  const Candidates all = shared_boxes(l);
  const Kept kept = suppress(
      l, all,
      with_selection(l, {{kSuppressionAttr, l.flag("use_gaussian") ? Suppression::Gaussian : Suppression::Linear},
                         {kSigmaAttr, l.real("gaussian_sigma")},
                         {kDecayedAboveAttr, l.real("post_threshold")}}));
  const Terms found = detections(all, kept.indices, kept.scores, true);
  const Term& offsets = kept.images.offsets();
  return {found[0], offsets, found[1], offsets, kept.images.lengths().cast(DType::I32)};
}

// The boxes are already sorted by score.
Values nms(Lowering& l) {
  const Term boxes = term(l, "Boxes", 2), count = boxes.size(0);
  const Candidates all = {boxes.unsqueeze({1}), -boxes.as_real().like(boxes.places(0)).unsqueeze({1}),
                          Segments::even(count.like(1), count)};
  return {suppress(l, all, {{kOverlapAttr, l.real("iou_threshold")}, {kDropUndefinedAttr, false}}).indices};
}

/// The best anchors of each image, moved by their deltas: boxes[image, anchor, 4], and scores[image, anchor].
std::pair<Term, Term> best_anchors(Lowering& l, double edge) {
  const Term scores = term(l, "Scores", 4).move_axis(1, -1).flatten(1), images = scores.size(0), count = scores.size(1);
  const int64_t limit = l.integer("pre_nms_topN");
  const Term best = scores.order(limit > 0 ? min(count, limit) : count, true);
  const Term deltas = term(l, "BboxDeltas", 4).move_axis(1, -1).reshape({images * count, 4});
  const auto of_best = [&](std::string_view slot) { return term(l, slot).reshape({count, 4}).take(best); };
  const Term codes = deltas.take(best + (scores.places(0) * count).unsqueeze({1})) * of_best("Variances");
  const double max_log_scale = std::log(1000.0 / 16);
  const Term limits = codes.constant({4}, {kInfinity, kInfinity, max_log_scale, max_log_scale});
  return {decoded_boxes(of_best("Anchors"), min(codes, limits), edge), scores.take_in_rows(best)};
}

Values generate_proposals(Lowering& l) {
  const bool has_scale = l.row().type == "generate_proposals";
  const double edge = has_scale || l.flag("pixel_offset") ? 1 : 0;
  const Term images = term(l, has_scale ? "ImInfo" : "ImShape", 2).unsqueeze({1});
  const auto [anchors, scores] = best_anchors(l, edge);
  const Term boxes = clamp(anchors, 0, image_size(images, 2) - edge);

  const Halves corners(boxes);
  const Term size = corners.second - corners.first;
  Term fits = (has_scale ? size / images.slice(2, 2, 3) : size) + edge >= std::max(l.real("min_size"), 1.0);
  if (edge > 0) fits = fits & (corners.first + (size + edge) / 2 <= image_size(images));
  fits = fits.reduce(Reduction::Min, {2}).squeeze({2});

  // An image where no box fits gets one of zeros.
  const Term dummy = select(fits.reduce(Reduction::Max, {1}), scores.like(-kInfinity), 0);
  const Term padded = concat({boxes, boxes.filled({boxes.size(0), 1, 4}, 0)}, 1);
  const Candidates all = {padded.flatten(0, 1).unsqueeze({1}),
                          concat({select(fits, scores, -kInfinity), dummy}, 1).flatten().unsqueeze({1}),
                          Segments::even(padded.size(0), padded.size(1))};
  const int64_t limit = l.integer("post_nms_topN");
  const Kept kept =
      suppress(l, all,
               l.real("nms_thresh") <= 0 ? Attributes{{kOverlapAttr, kInfinity}, {kDropUndefinedAttr, false}}
                                         : Attributes{{kOverlapAttr, l.real("nms_thresh")},
                                                      {kEtaAttr, l.real("eta")},
                                                      {kKeepAttr, limit > 0 ? limit : -1},
                                                      {kPixelsAttr, edge > 0}});
  const Term& offsets = kept.images.offsets();
  return {padded.flatten(0, 1).take(kept.indices), offsets, kept.scores.unsqueeze({1}), offsets,
          kept.images.lengths().cast(DType::I32)};
}

std::vector<AttrDef> with_selection_attrs(std::vector<AttrDef> attrs) {
  attrs.insert(attrs.end(), {{"score_threshold", Kind::Float},
                             {"nms_top_k", Kind::Int},
                             {"keep_top_k", Kind::Int},
                             {"background_label", 0},
                             {"normalized", true}});
  return attrs;
}

Row multiclass_row(std::string_view type, std::vector<std::string_view> outputs, Spelling spelling) {
  return {type,
          {"BBoxes", "Scores", "RoisNum", "BBoxes.lod"},
          std::move(outputs),
          with_selection_attrs({{"nms_threshold", double{0.3F}}, {"nms_eta", 1.0}}),
          multiclass_nms,
          spelling};
}

Row proposal_row(std::string_view type, std::string_view image_slot, Spelling spelling) {
  return {type,
          {"Scores", "BboxDeltas", image_slot, "Anchors", "Variances"},
          {"RpnRois", "RpnRois.lod", "RpnRoiProbs", "RpnRoiProbs.lod", "RpnRoisNum"},
          {{"pre_nms_topN", Kind::Int},
           {"post_nms_topN", Kind::Int},
           {"nms_thresh", Kind::Float},
           {"min_size", Kind::Float},
           {"eta", 1.0},
           {"pixel_offset", true}},
          generate_proposals,
          spelling};
}

}  // namespace

Rows detection_rows() {
  return {
      multiclass_row("multiclass_nms", {"Out", "Out.lod"}, {"-", "{-RoisNum}"}),
      multiclass_row("multiclass_nms2", {"Out", "Out.lod", "Index", "Index.lod"}, {"-", "{-RoisNum}"}),
      multiclass_row("multiclass_nms3", {"Out", "Out.lod", "Index", "Index.lod", "NmsRoisNum"},
                     {"(BBoxes, Scores, RoisNum?)"}),
      {"matrix_nms",
       {"BBoxes", "Scores"},
       {"Out", "Out.lod", "Index", "Index.lod", "RoisNum"},
       with_selection_attrs({{"post_threshold", 0.0}, {"use_gaussian", false}, {"gaussian_sigma", 2.0}}),
       matrix_nms},
      {"nms", {"Boxes"}, {"KeepBoxesIdxs"}, {{"iou_threshold", 1.0}}, nms, {"{threshold=iou_threshold}"}},
      proposal_row("generate_proposals", "ImInfo", {"-", "{-pixel_offset}"}),
      proposal_row("generate_proposals_v2", "ImShape",
                   {"generate_proposals {pre_nms_top_n=pre_nms_topN, post_nms_top_n=post_nms_topN}"}),
  };
}

}  // namespace pirogue::paddle
