// ONNX's NonMaxSuppression differs on boxes that touch or have no area, and has neither `eta` nor Matrix NMS. So
// suppression is legalised to loops over images and classes, which work at any batch size.

#include <cmath>

#include "dialects/tensor/ops.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

using tensor::concat;
using tensor::Term;
using tensor::Terms;

/// `state` after `step(i, state)` for each i below `count`. Its shapes may change.
Terms for_each(const Term& count, Terms state, const std::function<Terms(const Term&, const Terms&)>& step) {
  state.push_back(count.integer(0));
  const auto trip = [&](const Terms& before) {
    Terms after = step(before.back(), before);
    after.push_back(before.back() + 1);
    return after;
  };
  return tensor::while_loop([&](const Terms& now) { return now.back() < count; }, trip, state);
}

class Nms {
 public:
  explicit Nms(const Legalizing& c)
      : c_(c), boxes_(c[0].with_rank(3).widened()), scores_(c[1].with_rank(2).widened()) {}

  Terms all() const {
    const Term offsets = c_[2].with_rank(1), images = offsets.size(0) - 1;
    const Terms kept = for_each(
        images, {no_indices(), no_scores(), offsets.integers({0})}, [&](const Term& image, const Terms& state) {
          const Terms own = of_image(offsets.take(image), offsets.take(image + 1));
          const Term indices = concat({state[0], own[0]});
          return Terms{indices, concat({state[1], own[1]}), concat({state[2], indices.shape()})};
        });
    const Term capacity = at_most(scores_.count(), images, kKeepAttr);
    const auto filled = [&](const Term& list) { return concat({list, list.filled({capacity - list.size(0)}, 0)}); };
    return {filled(kept[0]), c_[1].like(filled(kept[1])), kept[2]};
  }

 private:
  Term no_indices() const { return scores_.integers({}); }
  Term no_scores() const { return scores_.constant({0}, {}); }
  double real(AttrKey<double> key) const { return c_.attr(key); }
  Term at_most(const Term& count, const Term& times, AttrKey<int64_t> limit) const {
    return c_.attr(limit) < 0 ? count : min(count, times * c_.attr(limit));
  }
  /// The indices and scores of the best candidates, in order.
  Terms best(const Term& indices, const Term& scores, AttrKey<int64_t> limit) const {
    const Term order = scores.order(at_most(scores.size(0), scores.integer(1), limit), true);
    return {indices.take(order), scores.take(order)};
  }

  Terms of_image(const Term& first, const Term& end) const {
    const Term classes = scores_.size(1), rows = scores_.slice(0, first, end);
    const Terms kept = for_each(classes, {no_indices(), no_scores()}, [&](const Term& label, const Terms& state) {
      const Term column = rows.take(label, 1);
      const Term above = ((column > real(kScoreAboveAttr)) & (label != c_.attr(kSkippedClassAttr))).true_places();
      const auto add = [&] {
        const Terms ranked = best(above + first, column.take(above), kCandidatesAttr);
        const Term boxes = boxes_.take(min(label, boxes_.size(1) - 1), 1).take(ranked[0]);
        const Terms own =
            c_.attr(kSuppressionAttr) == Suppression::Greedy ? greedy(boxes, ranked[1]) : decayed(boxes, ranked[1]);
        return Terms{concat({state[0], ranked[0].take(own[0]) * classes + label}), concat({state[1], own[1]})};
      };
      return cond(above.size(0) > 0, add, [&] { return Terms{state[0], state[1]}; });
    });
    return best(kept[0], kept[1], kKeepAttr);
  }

  /// Intersection over union, of boxes that broadcast.
  Term overlap(const Term& one, const Term& other) const {
    const double edge = c_.attr(kPixelsAttr) ? 1 : 0;
    const auto corner = [](const Term& boxes, int64_t first) { return boxes.slice(-1, first, first + 2); };
    const auto area = [&](const Term& sides) {
      return select((sides.at(0, -1) < 0) | (sides.at(1, -1) < 0), 0,
                    (sides.at(0, -1) + edge) * (sides.at(1, -1) + edge));
    };
    const Term apart = (corner(other, 0) > corner(one, 2)) | (corner(other, 2) < corner(one, 0));
    const Term sides = min(corner(one, 2), corner(other, 2)) - max(corner(one, 0), corner(other, 0)) + edge;
    const Term shared = sides.at(0, -1) * sides.at(1, -1);
    const Term either = area(corner(one, 2) - corner(one, 0)) + area(corner(other, 2) - corner(other, 0)) - shared;
    return select(apart.at(0, -1) | apart.at(1, -1), 0, shared / either);
  }

  /// `greedy` and `decayed` return the indices and scores of the candidates that are kept.
  Terms greedy(const Term& boxes, const Term& scores) const {
    const Term count = scores.size(0), indices = scores.places(0), enough = at_most(count, count.integer(1), kKeepAttr);
    const auto trip = [&](const Terms& state) {
      const Term next = state[0], share = overlap(boxes, boxes.take(next));
      const Term hidden = max(state[2], select(is_nan(share), c_.attr(kDropUndefinedAttr) ? INFINITY : 0, share));
      const Term limit = real(kEtaAttr) < 1 ? select(state[3] > 0.5, state[3] * real(kEtaAttr), state[3]) : state[3];
      return Terms{select((indices > next) & (hidden <= limit), indices, count).total(Reduction::Min),
                   concat({state[1], next.flatten()}), hidden, limit};
    };
    const Term kept = tensor::while_loop(
        [&](const Terms& state) { return (state[0] < count) & (state[1].size(0) < enough); }, trip,
        {count.integer(0), no_indices(), scores.filled({count}, -INFINITY), scores.like(real(kOverlapAttr))})[1];
    return {kept, scores.take(kept)};
  }

  Terms decayed(const Term& boxes, const Term& scores) const {
    const Term is_better = scores.places(0) < scores.places(0).unsqueeze({1}),
               share = overlap(boxes.unsqueeze({1}), boxes);
    const Term hidden = select(is_better & (share > 0), share, 0).reduce(Reduction::Max, {1}).flatten();
    const Term decay = c_.attr(kSuppressionAttr) == Suppression::Gaussian
                           ? exp((hidden * hidden - share * share) * real(kSigmaAttr))
                           : (1 - share) / (1 - hidden);
    const Term lowered = select(is_better & (decay < 1), decay, 1).reduce(Reduction::Min, {1}).flatten() * scores;
    const Term kept = (lowered > real(kDecayedAboveAttr)).true_places();
    return {kept, lowered.take(kept)};
  }

  const Legalizing& c_;
  Term boxes_, scores_;
};

/// Which pixels of an axis each bin of one box touches.
Term touched(const Term& start, const Term& extent, int64_t bins, const Term& size) {
  const Term step = extent / bins, bin = start.like(size.iota(bins)).unsqueeze({1}), pixels = size.iota(size);
  return (pixels >= size.like(start + floor(bin * step))) &
         (pixels < size.like(start + ((bin + 1) * step).apply(tensor::kCeilOp)));
}

Terms box_pool(const Legalizing& c) {
  if (c.attr(kKindAttr) == Reduction::Mean) return {};
  const Ints& bins = c.attr(kBinsAttr);
  const Term x = c[0].with_rank(4), count = c[1].size(0), lowest = x.like(std::numeric_limits<float>::lowest());
  return {for_each(count, {x.filled({0, bins[0], bins[1], x.size(3)}, 0)}, [&](const Term& i, const Terms& state) {
    const Term box = c[1].with_rank(2).widened().take(i);
    const Term rows = touched(box.at(1), box.at(3), bins[0], x.size(1)),
               columns = touched(box.at(0), box.at(2), bins[1], x.size(2));
    const Term lines =
        select(rows.unsqueeze({2, 3}), x.take(c[2].with_rank(1).take(i)), lowest).reduce(Reduction::Max, {1});
    const Term pooled = select(columns.unsqueeze({2}), lines, lowest).reduce(Reduction::Max, {2}).squeeze({2});
    const Term has_any = rows.reduce(Reduction::Max, {1}).unsqueeze({2}) & columns.reduce(Reduction::Max, {1});
    return Terms{concat({state[0], select(has_any, pooled, 0).unsqueeze({0})})};
  })[0]};
}

}  // namespace

Legalizations detection_legalizations() {
  return {{tensor::kSuppressOp, [](const Legalizing& c) { return Nms(c).all(); }}, {tensor::kBoxPoolOp, box_pool}};
}

}  // namespace pirogue::onnx
