#include <algorithm>

#include "dialects/paddle/export/raising.h"
#include "dialects/paddle/ops/segments.h"
#include "dialects/tensor/flow.h"

namespace pirogue::paddle {
namespace {

/// How many scores each image keeps, and then their flat indices, ordered by image and class.
Term kept_by_paddle(Raising& r, const Term& lengths) {
  const Term scores = r.operand(1), boxes = r.operand().broadcast({scores.shape(), 1});
  const Values results =
      r.all_of("multiclass_nms3", {{"BBoxes", boxes}, {"Scores", scores}, {"RoisNum", lengths.cast(DType::I32)}},
               {{"score_threshold", r.attr(kScoreAboveAttr)},
                {"nms_top_k", r.attr(kCandidatesAttr)},
                {"keep_top_k", r.attr(kKeepAttr)},
                {"background_label", r.attr(kSkippedClassAttr)},
                {"normalized", !r.attr(kPixelsAttr)},
                {"nms_threshold", r.attr(kOverlapAttr)},
                {"nms_eta", r.attr(kEtaAttr)}});
  const Operation& nms = *results[0]->producer();
  const auto list = [&](std::string_view slot) { return lengths.like(Term(r, results_in(nms, slot)[0])).flatten(); };
  return tensor::concat({list("NmsRoisNum"), list("Index")});
}

Terms suppress(Raising& r) {
  if (r.attr(kSuppressionAttr) != Suppression::Greedy || !r.attr(kDropUndefinedAttr)) r.refuse();
  const Term scores = r.operand(1).flatten(), lengths = Segments(r.operand(2), r.operand(1).size(0)).lengths();
  // Paddle cannot take no boxes at all. The branch also drops the sequence offsets that it gives to its results.
  // It cannot yield an empty tensor, so the indices follow the counts in one list.
  const Term both = tensor::cond(
      scores.size(0) > 0, [&] { return Terms{kept_by_paddle(r, lengths)}; }, [&] { return Terms{lengths}; })[0];
  const Term kept = both.from(0, lengths.size(0));
  const Segments images = Segments::of_lengths(both.slice(0, 0, lengths.size(0)));
  const Term count = kept.size(0), best = scores.take(kept).order(count, true);
  const Term indices = kept.take(best.take((images.segment_ids().take(best) * count + best.places(0)).order(count)));
  const int64_t keep = r.attr(kKeepAttr);
  const Term capacity = keep < 0 ? scores.size(0) : min(scores.size(0), images.count() * keep);
  const auto padded = [&](const Term& list) { return tensor::concat({list, list.filled({capacity - count}, 0)}); };
  return {padded(indices), padded(scores.take(indices)), images.offsets()};
}

}  // namespace

bool count_boxes(Operation& op) {
  const Row& row = *row_of(op);
  if (std::ranges::count(row.inputs, "ROIs.lod") == 0) return false;
  Builder b(op);
  const Term boxes(b, operands_in(op, "ROIs").at(0)), offsets(b, operands_in(op, "ROIs.lod").at(0));
  const Values given = operands_in(op, "RoisNum");
  Value* counts = given.empty() ? Segments(offsets, boxes.size(0)).lengths().cast(DType::I32) : Term(b, given[0]);
  op.set_operands({operands_in(op, "X").at(0), boxes, counts});
  op.set_attr("slots", slots_attribute(row, {"X", "ROIs", "RoisNum"}).value);
  return true;
}

RaisingRules detection_rules() { return {{tensor::kSuppressOp, suppress}}; }

}  // namespace pirogue::paddle
