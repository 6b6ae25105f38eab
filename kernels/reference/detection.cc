// Non-maximum suppression, class by class.

#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/slice_range.h"
#include "kernels/box_overlap.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

template <class Real>
class Nms {
 public:
  Nms(const Operation& op, const Signature& s)
      : op_(op),
        rows_(s.input_shape(1)[0]),
        classes_(s.input_shape(1)[1]),
        shares_boxes_(s.input_shape(0)[1] == 1),
        offset_count_(s.input_shape(2)[0]),
        capacity_(s.output_shape()[0]),
        edge_(op.attr(kPixelsAttr) ? 1 : 0) {}

  void operator()(const Call& call) const {
    const std::span offsets(static_cast<const int64_t*>(call.inputs[2]), offset_count_);
    check_image_offsets(offsets, rows_);
    auto *indices = static_cast<int64_t*>(call.outputs[0]), *ends = static_cast<int64_t*>(call.outputs[2]);
    auto* scores = static_cast<Real*>(call.outputs[1]);
    std::fill_n(indices, capacity_, 0);
    std::fill_n(scores, capacity_, 0);
    ends[0] = 0;
    for (int64_t image = 1; image < offset_count_; ++image) {
      const Candidates kept = kept_of_image(call, offsets[image - 1], offsets[image]);
      for (const Candidate& box : kept) {
        *indices++ = box.index;
        *scores++ = box.score;
      }
      ends[image] = ends[image - 1] + std::ssize(kept);
    }
  }

 private:
  struct Candidate {
    Real score;
    int64_t index;
    Box<Real> corners;
  };
  using Candidates = std::vector<Candidate>;

  Real real(AttrKey<double> key) const { return static_cast<Real>(op_.attr(key)); }

  void keep_best(Candidates& boxes, AttrKey<int64_t> count_attr) const {
    std::ranges::stable_sort(boxes, std::greater(), &Candidate::score);
    const int64_t count = op_.attr(count_attr);
    if (count >= 0 && count < std::ssize(boxes)) boxes.resize(count);
  }

  Candidates kept_of_image(const Call& call, int64_t first_row, int64_t end_row) const {
    const auto* corners = static_cast<const Box<Real>*>(call.inputs[0]);
    const auto* scores = static_cast<const Real*>(call.inputs[1]);
    const Real threshold = real(kScoreAboveAttr);
    const auto is_candidate = [=](Real score) { return score > threshold; };
    // The lists below hold each candidate up to twice.
    require_budget(2 * sizeof(Candidate) *
                   std::count_if(scores + first_row * classes_, scores + end_row * classes_, is_candidate));
    std::vector<Candidates> by_class(first_row < end_row ? classes_ : 0);
    for (int64_t index = first_row * classes_; index < end_row * classes_; ++index) {
      if (!is_candidate(scores[index])) continue;
      const int64_t box = shares_boxes_ ? index / classes_ : index;
      by_class[index % classes_].push_back({scores[index], index, corners[box]});
    }
    Candidates kept;
    for (int64_t label = 0; label < std::ssize(by_class); ++label) {
      if (label == op_.attr(kSkippedClassAttr)) continue;
      keep_best(by_class[label], kCandidatesAttr);
      const Candidates own =
          op_.attr(kSuppressionAttr) == Suppression::Greedy ? greedy(by_class[label]) : decayed(by_class[label]);
      kept.insert(kept.end(), own.begin(), own.end());
    }
    keep_best(kept, kKeepAttr);
    return kept;
  }

  Candidates greedy(const Candidates& candidates) const {
    Real limit = real(kOverlapAttr);
    const Real eta = real(kEtaAttr);
    const bool drop_undefined = op_.attr(kDropUndefinedAttr);
    const int64_t enough = op_.attr(kKeepAttr);
    Candidates kept;
    for (const Candidate& box : candidates) {
      if (std::ssize(kept) == enough) break;
      poll_limits();
      const auto hides = [&](const Candidate& better) {
        const Real share = overlap(box.corners, better.corners, edge_);
        return share > limit || (drop_undefined && std::isnan(share));
      };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      if (eta < 1 && limit > 0.5) limit *= eta;
    }
    return kept;
  }

  // Matrix NMS: a higher-scoring box decays a score by their overlap, and by less if it is itself overlapped.
  Candidates decayed(const Candidates& candidates) const {
    const bool is_gaussian = op_.attr(kSuppressionAttr) == Suppression::Gaussian;
    const Real sigma = real(kSigmaAttr), threshold = real(kDecayedAboveAttr);
    std::vector<Real> hidden(candidates.size());
    Candidates kept;
    for (size_t i = 0; i < candidates.size(); ++i) {
      poll_limits();
      Real decay = 1;
      for (size_t j = 0; j < i; ++j) {
        const Real share = overlap(candidates[i].corners, candidates[j].corners, edge_);
        hidden[i] = std::max(hidden[i], share);
        decay = std::min(decay, is_gaussian ? std::exp((hidden[j] * hidden[j] - share * share) * sigma)
                                            : (1 - share) / (1 - hidden[j]));
      }
      const Real score = decay * candidates[i].score;
      if (score > threshold) kept.push_back({score, candidates[i].index, candidates[i].corners});
    }
    return kept;
  }

  const Operation& op_;
  int64_t rows_, classes_;
  bool shares_boxes_;
  int64_t offset_count_, capacity_;
  Real edge_;
};

Run suppress(const Operation& op, const Signature& s) {
  return s.input_dtype(0) == DType::F32 ? Run(Nms<float>(op, s)) : Run(Nms<double>(op, s));
}

}  // namespace

Kernels detection_kernels() { return {real<suppress>(tensor::kSuppressOp)}; }

}  // namespace pirogue::reference
