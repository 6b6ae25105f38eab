// Non-maximum suppression, on all images and classes at once. A group is one class of one image, and a score of minus
// infinity marks a box that is no candidate, or is not kept.

#include <algorithm>
#include <limits>

#include "dialects/tensor/ops.h"
#include "pir/inference.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

using tensor::concat;
using tensor::Term;
using tensor::Terms;
using tensor::while_loop;

/// Of boxes[group, box, 4], and scores[group, 1, box] that are positive for the candidates.
constexpr OpName kNmsOp("onnx.non_max_suppression");

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// How many times more candidates each round of pruning takes, and the first than are to be kept.
constexpr int64_t kGrowth = 4;
/// The rows of Matrix NMS that are computed at once, so that its memory is linear in the candidates.
constexpr int64_t kBlockRows = 64;

Term any(const Term& mask) { return mask.total(Reduction::Max); }
Term count_in_rows(const Term& mask) { return mask.cast(DType::I32).reduce(Reduction::Sum, {1}).cast(DType::I64); }
Term operator!(const Term& mask) { return mask.apply(tensor::kNotOp); }

struct Boxes {
  explicit Boxes(const Term& corners)
      : left(corners.at(0, -1)), top(corners.at(1, -1)), right(corners.at(2, -1)), bottom(corners.at(3, -1)) {}
  Term left, top, right, bottom;
};

/// The scores as [image, class, row], padded to the longest image, less the classes and the rows that have no
/// candidate.
struct Candidates {
  Term scores;
  /// The indices in the op's operands of those classes, and of each image's rows.
  Term labels, rows;
};

class Nms {
 public:
  explicit Nms(const Legalizing& c)
      : c_(c),
        boxes_(c[0].with_rank(3).widened()),
        scores_(c[1].with_rank(2).widened()),
        offsets_(c[2].with_rank(1)),
        images_(offsets_.size(0) - 1),
        edge_(c.attr(kPixelsAttr) ? 1 : 0) {}

  Terms all() const {
    const Term capacity = at_most(scores_.count(), images_, kKeepAttr);
    const auto compacted = [&] {
      const Terms best = pruned(candidates());
      const Term is_kept = best[1] > -kInfinity, kept = is_kept.flatten().true_places();
      const Term ends =
          count_in_rows(is_kept).flatten().apply(tensor::kScanOp, {}, {{kKindAttr, Reduction::Sum}, {kAxisAttr, 0}});
      return Terms{best[0].flatten().take(kept), best[1].flatten().take(kept), ends.list({0, ends})};
    };
    // OpenVINO mishandles a branch that gives empty constants, so these have an element, which is cut off.
    const auto none = [&] {
      return Terms{scores_.integers({0}), scores_.constant({1}, {0}), offsets_.filled({images_ + 1}, 0)};
    };
    const Terms kept = cond(capacity > 0, compacted, none);
    const auto padded = [&](const Term& list) {
      return concat({list, list.filled({capacity}, 0)}).slice(0, 0, capacity);
    };
    return {padded(kept[0]), c_[1].like(padded(kept[1])), kept[2]};
  }

 private:
  double real(AttrKey<double> key) const { return c_.attr(key); }
  bool is_greedy() const { return c_.attr(kSuppressionAttr) == Suppression::Greedy; }
  Term at_most(const Term& count, const Term& times, AttrKey<int64_t> limit) const {
    return c_.attr(limit) < 0 ? count : min(count, times * c_.attr(limit));
  }
  Term at_most(const Term& count, AttrKey<int64_t> limit) const { return at_most(count, count.integer(1), limit); }

  Candidates candidates() const {
    const Term firsts = offsets_.slice(0, 0, images_).unsqueeze({1}), ends = offsets_.from(0, 1).unsqueeze({1});
    const Term padded = firsts + ends.iota((ends - firsts).largest()), rows = min(padded, scores_.size(0) - 1);
    const Term scores = scores_.take(rows).transpose({0, 2, 1});
    const Term threshold = scores.like(c_.attr(kCandidatesAttr) == 0 ? kInfinity : real(kScoreAboveAttr));
    const Term thresholds = select(scores.places(1) == c_.attr(kSkippedClassAttr), kInfinity, threshold);
    const Term is_candidate = (scores > thresholds.unsqueeze({1})) & (padded < ends).unsqueeze({1});
    // The first stays in any case, so that no tensor is empty.
    const auto in_use = [&](int64_t axis) {
      const Term has_any = is_candidate.reduce(Reduction::Max, {3 - axis}).reduce(Reduction::Max, {0}).flatten();
      return (has_any | (has_any.places(0) == 0)).true_places();
    };
    const Term labels = in_use(1), columns = in_use(2);
    const auto compact = [&](const Term& x) { return x.take(labels, 1).take(columns, 2); };
    return {select(compact(is_candidate), compact(scores), -kInfinity), labels, rows.take(columns, 1)};
  }

  /// As `best_from`, for all candidates. Only better boxes suppress a box, and no score rises. So once `keep` boxes
  /// end at or above a cutoff, those that began below it do not matter.
  Terms pruned(const Candidates& candidates) const {
    const int64_t keep = c_.attr(kKeepAttr);
    const Term flat = candidates.scores.flatten(1), count = flat.size(1);
    const Term lowest = flat.filled({images_, 1}, flat.dtype() == DType::F32 ? std::numeric_limits<float>::lowest()
                                                                             : std::numeric_limits<double>::lowest());
    // Decay raises a negative score.
    if (keep < 0 || (!is_greedy() && real(kScoreAboveAttr) < 0)) return best_from(lowest, candidates);
    const auto round = [&](const Terms& state) {
      const Term taken = min(state[3] * kGrowth, count);
      const Term cutoff = max(flat.take_in_rows(flat.order(taken, true).from(1, taken - 1)), lowest);
      const Terms best = best_from(cutoff, candidates);
      const Term is_short = (count_in_rows(best[1] >= cutoff) < keep) & (cutoff > lowest);
      return Terms{best[0], best[1], any(is_short) & (taken < count), taken};
    };
    return while_loop([](const Terms& state) { return state[2]; }, round,
                      {count.filled({images_, 1}, 0), lowest, count > 0, at_most(count, kKeepAttr)});
  }

  /// The indices and the scores of each image's best boxes, in order, from the candidates at or above its cutoff.
  Terms best_from(const Term& cutoff, const Candidates& candidates) const {
    const Term classes = candidates.scores.size(1), labels = candidates.labels.unsqueeze({1});
    const Term groups = candidates.scores.flatten(0, 1),
               least = cutoff.broadcast({images_, classes}).flatten().unsqueeze({1});
    const Term width = max(at_most(count_in_rows(groups >= least).largest(), kCandidatesAttr), 1);
    const Term order = groups.order(width, true), sorted = groups.take_in_rows(order);
    const Term rows =
        candidates.rows.take_in_rows(order.reshape({images_, classes * width})).reshape({images_, classes, width});
    const Term boxes =
        boxes_.flatten(0, 1).take((rows * boxes_.size(1) + min(labels, boxes_.size(1) - 1)).flatten(0, 1));
    const Terms kept = is_greedy() ? greedy(boxes, sorted, sorted >= least) : decayed(boxes, sorted, sorted >= least);
    const Term scores = sorted.filled({sorted.count()}, -kInfinity)
                            .scatter(Reduction::Set, kept[0], kept[1])
                            .reshape({images_, classes * width});
    const Term best = scores.order(at_most(classes * width, kKeepAttr), true);
    return {(rows * scores_.size(1) + labels).flatten(1).take_in_rows(best), scores.take_in_rows(best)};
  }

  Term area(const Boxes& box) const {
    return select((box.right < box.left) | (box.bottom < box.top), 0,
                  (box.right - box.left + edge_) * (box.bottom - box.top + edge_));
  }

  /// Intersection over union, of boxes that broadcast.
  Term overlap(const Boxes& a, const Boxes& b) const {
    const Term apart = (b.left > a.right) | (b.right < a.left) | (b.top > a.bottom) | (b.bottom < a.top);
    const Term shared =
        (min(a.right, b.right) - max(a.left, b.left) + edge_) * (min(a.bottom, b.bottom) - max(a.top, b.top) + edge_);
    return select(apart, 0, shared / (area(a) + area(b) - shared));
  }

  /// `greedy` and `decayed` take each group's boxes, best first. They give the flat indices and the scores of those
  /// kept.
  Terms greedy(const Term& boxes, const Term& scores, const Term& is_candidate) const {
    const double limit = real(kOverlapAttr);
    const bool has_op = boxes.dtype() == DType::F32 && limit > 0 && limit <= 1 && (real(kEtaAttr) >= 1 || limit <= 0.5);
    const auto by_op = [&] { return Terms{kept_by_op(boxes, is_candidate)}; };
    const auto by_loop = [&] { return Terms{kept_by_loop(boxes, is_candidate)}; };
    const Term kept = (has_op ? cond(any(is_candidate & !is_regular(Boxes(boxes))), by_loop, by_op) : by_loop())[0];
    return {kept, scores.flatten().take(kept)};
  }

  /// Whether ONNX's op treats the box alike. It flips an inverted one, and never drops one whose overlap is 0 / 0.
  /// With `pixels`, boxes that are less than a pixel apart overlap there, but by less than the limit if they are large.
  Term is_regular(const Boxes& box) const {
    const double least = edge_ * (1 / real(kOverlapAttr) - 1) / 2;
    return (box.right - box.left >= least) & (box.bottom - box.top >= least) & (area(box) > 0) &
           (area(box) < std::numeric_limits<float>::max() / 2);
  }

  // Ranks stand for the scores, since ONNX does not say how its op breaks ties.
  Term kept_by_op(const Term& boxes, const Term& is_candidate) const {
    const Term width = boxes.size(1), ranks = select(is_candidate, boxes.like(width - boxes.places(1)), 0);
    const int64_t keep = c_.attr(kKeepAttr) < 0 ? INT32_MAX : std::min<int64_t>(c_.attr(kKeepAttr), INT32_MAX);
    const Term selected = Term::build(kNmsOp, {boxes + boxes.constant({4}, {0, 0, edge_, edge_}), ranks.unsqueeze({1})},
                                      {{kKeepAttr, keep}, {kOverlapAttr, real(kOverlapAttr)}});
    return selected.at(0, 1) * width + selected.at(2, 1);
  }

  /// Each trip keeps the best remaining box of every group.
  Term kept_by_loop(const Term& boxes, const Term& is_candidate) const {
    const Term ranks = boxes.places(1), width = boxes.size(1), trips = at_most(width, kKeepAttr);
    const Term starts = (boxes.places(0) * width).unsqueeze({1});
    const Boxes all(boxes);
    const auto trip = [&](const Terms& state) {
      const Term next = select(state[0], ranks, width - 1).reduce(Reduction::Min, {1});
      const Term share = overlap(all, Boxes(boxes.flatten(0, 1).take(starts + next)));
      const Term hidden = select(share > state[2], share, state[2]);
      const Term limit = real(kEtaAttr) < 1 ? select(state[3] > 0.5, state[3] * real(kEtaAttr), state[3]) : state[3];
      const Term is_dropped = c_.attr(kDropUndefinedAttr) ? (hidden > limit) | is_nan(share) : hidden > limit;
      return Terms{state[0] & (ranks > next) & !is_dropped, state[1] | (state[0] & (ranks == next)), hidden, limit,
                   state[4] + 1};
    };
    const Terms first = {is_candidate, is_candidate.filled({is_candidate.shape()}, 0),
                         boxes.filled({is_candidate.shape()}, -kInfinity), boxes.like(real(kOverlapAttr)),
                         width.integer(0)};
    return while_loop([&](const Terms& state) { return any(state[0]) & (state[4] < trips); }, trip, first)[1]
        .flatten()
        .true_places();
  }

  /// Matrix NMS. The candidates of all groups are one list, in which their overlaps are a block-diagonal matrix.
  Terms decayed(const Term& boxes, const Term& scores, const Term& is_candidate) const {
    const Term list = is_candidate.flatten().true_places(), count = list.size(0), indices = list.places(0);
    const Term corners = boxes.flatten(0, 1).take(list), group_starts = indices - list % boxes.size(1);
    const auto block = [&](const Terms& state) {
      const Term begin = state[0], end = min(begin + kBlockRows, count), first = group_starts.take(begin);
      const auto rows = [&](const Term& x) { return x.slice(0, begin, end).unsqueeze({1}); };
      const auto columns = [&](const Term& x) { return x.slice(0, first, end); };
      const auto with_rows = [&](const Term& x, const Term& matrix, Reduction kind) {
        return x.scatter(Reduction::Set, indices.slice(0, begin, end), matrix.reduce(kind, {1}).flatten());
      };
      const Term is_better = (columns(indices) < rows(indices)) & (columns(indices) >= rows(group_starts));
      const Term share = overlap(Boxes(rows(corners)), Boxes(columns(corners)));
      const Term all_hidden = with_rows(state[1], select(is_better & (share > 0), share, 0), Reduction::Max);
      const Term hidden = columns(all_hidden);
      const Term decay = c_.attr(kSuppressionAttr) == Suppression::Gaussian
                             ? exp((hidden * hidden - share * share) * real(kSigmaAttr))
                             : (1 - share) / (1 - hidden);
      return Terms{end, all_hidden, with_rows(state[2], select(is_better & (decay < 1), decay, 1), Reduction::Min)};
    };
    // OpenVINO cannot read a loop whose state starts empty and grows.
    const Term zeros = scores.filled({count}, 0);
    const Term decays =
        while_loop([&](const Terms& state) { return state[0] < count; }, block, {count.integer(0), zeros, zeros})[2];
    const Term lowered = decays * scores.flatten().take(list);
    return {list, select(lowered > real(kDecayedAboveAttr), lowered, -kInfinity)};
  }

  const Legalizing& c_;
  Term boxes_, scores_, offsets_, images_;
  double edge_;
};

Terms suppress(const Legalizing& c) {
  if (!c.b.context().find_op(kNmsOp)) {
    const auto infer = [](Inference& op) { op.add_result(Type::tensor(DType::I64, {Dim::unknown(), 3})); };
    c.b.context().add(
        Dialect{.name = "onnx",
                .ops = {{.name = kNmsOp.str(), .operands = 2, .attrs = {kKeepAttr, kOverlapAttr}, .infer = infer}}});
  }
  return Nms(c).all();
}

Wires write_nms(const Writing& c) {
  const Wires inputs = {c[0], c[1], c.w.integers({c.attr(kKeepAttr)}), c[0].number(c.attr(kOverlapAttr)),
                        c[0].number(0)};
  return c.w.node("NonMaxSuppression", inputs, {}, {DType::I64});
}

}  // namespace

Legalizations nms_legalizations() { return {{tensor::kSuppressOp, suppress}}; }
Rules nms_rules() { return {{kNmsOp, write_nms}}; }

}  // namespace pirogue::onnx
