// Non-maximum suppression. The candidates of all classes are taken together, best first, so it can stop as soon as no
// other can be among those kept.

#include <algorithm>
#include <array>
#include <cmath>
#include <queue>
#include <unordered_map>

#include "dialects/tensor/ops.h"
#include "kernels/box_overlap.h"
#include "kernels/llvm/native/best_first.h"
#include "kernels/llvm/op_kernels.h"
#include "kernels/partition.h"
#include "support/memory.h"

namespace pirogue::jit {
namespace {

template <class Real>
struct Settings {
  explicit Settings(const Operation& op)
      : kind(op.attr(kSuppressionAttr)),
        candidates(op.attr(kCandidatesAttr)),
        keep(op.attr(kKeepAttr)),
        skipped_class(op.attr(kSkippedClassAttr)),
        edge(op.attr(kPixelsAttr) ? 1 : 0),
        score_above(op.attr(kScoreAboveAttr)),
        overlap(op.attr(kOverlapAttr)),
        eta(op.attr(kEtaAttr)),
        sigma(op.attr(kSigmaAttr)),
        decayed_above(op.attr(kDecayedAboveAttr)),
        drops_undefined(op.attr(kDropUndefinedAttr)) {}

  Suppression kind;
  int64_t candidates, keep, skipped_class;
  Real edge, score_above, overlap, eta, sigma, decayed_above;
  bool drops_undefined;
};

/// The boxes of one class that bear on later ones, as a structure of arrays, which vectorises.
template <class Real>
class ClassBoxes {
 public:
  explicit ClassBoxes(const Settings<Real>& settings) : s_(settings), limit_(settings.overlap) {}

  /// Takes the next best candidate, and gives its score if it survives.
  std::optional<Real> offer(Box<Real> box, Real score) {
    if (offered_ == s_.candidates) return {};
    ++offered_;
    if (s_.kind != Suppression::Greedy) {
      const Real decayed = decay(box) * score;
      return decayed > s_.decayed_above ? std::optional(decayed) : std::nullopt;
    }
    if (size() == s_.keep || is_hidden(box)) return {};
    add(box, 0);
    if (s_.eta < 1 && limit_ > 0.5) limit_ *= s_.eta;
    return score;
  }

 private:
  int64_t size() const { return std::ssize(left_); }

  /// Calls `visit(i, overlap)` for each box so far, until it gives true.
  template <class Visit>
  bool any_overlap(Box<Real> box, const Visit& visit) const {
    constexpr int64_t kBlock = 64;
    const Real edge = s_.edge, *left = left_.data(), *top = top_.data(), *right = right_.data(),
               *bottom = bottom_.data();
    const auto overlap_with = [&](int64_t i) { return overlap(box, {left[i], top[i], right[i], bottom[i]}, edge); };
    std::array<Real, kBlock> shares;
    for (int64_t first = 0; first < size(); first += kBlock) {
      const int64_t count = std::min(kBlock, size() - first);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) shares[i] = overlap_with(first + i);
      for (int64_t i = 0; i < count; ++i) {
        if (visit(first + i, shares[i])) return true;
      }
    }
    return false;
  }

  void add(Box<Real> box, Real hidden) {
    left_.push_back(box.left);
    top_.push_back(box.top);
    right_.push_back(box.right);
    bottom_.push_back(box.bottom);
    hidden_.push_back(hidden);
  }

  bool is_hidden(Box<Real> box) const {
    return any_overlap(
        box, [&](int64_t /*i*/, Real share) { return share > limit_ || (s_.drops_undefined && std::isnan(share)); });
  }

  /// Matrix NMS. The least of the Gaussian decays is that of the least exponent.
  Real decay(Box<Real> box) {
    const bool is_gaussian = s_.kind == Suppression::Gaussian;
    Real highest = 0, least = is_gaussian ? 0 : 1;
    any_overlap(box, [&](int64_t i, Real share) {
      highest = std::max(highest, share);
      least = std::min(
          least, is_gaussian ? (hidden_[i] * hidden_[i] - share * share) * s_.sigma : (1 - share) / (1 - hidden_[i]));
      return false;
    });
    add(box, highest);
    return is_gaussian ? std::exp(least) : least;
  }

  const Settings<Real>& s_;
  Real limit_;
  int64_t offered_ = 0;
  /// `hidden_` is the largest overlap with a better box.
  std::vector<Real> left_, top_, right_, bottom_, hidden_;
};

template <class Real>
class Nms {
 public:
  Nms(const Operation& op, const Signature& s)
      : s_(op),
        rows_(s.input_shape(1)[0]),
        classes_(s.input_shape(1)[1]),
        images_(s.input_shape(2)[0] - 1),
        capacity_(s.output_shape()[0]),
        shares_boxes_(s.input_shape(0)[1] == 1) {}

  void operator()(const Call& call) const {
    const std::span offsets(static_cast<const int64_t*>(call.inputs[2]), images_ + 1);
    check_image_offsets(offsets, rows_);
    std::vector<std::vector<Kept>> kept(images_);
    share_tasks(capacity_ > 0 ? images_ : 0, threads_for(rows_ * classes_), [&](int64_t /*worker*/, int64_t image) {
      kept[image] = kept_of(call, {offsets[image] * classes_, offsets[image + 1] * classes_});
    });
    auto *indices = static_cast<int64_t*>(call.outputs[0]), *ends = static_cast<int64_t*>(call.outputs[2]);
    auto* scores = static_cast<Real*>(call.outputs[1]);
    int64_t count = *ends = 0;
    for (const std::vector<Kept>& of_image : kept) {
      for (const Kept& each : of_image) {
        indices[count] = each.index;
        scores[count++] = each.score;
      }
      *++ends = count;
    }
    std::fill(indices + count, indices + capacity_, 0);
    std::fill(scores + count, scores + capacity_, 0);
  }

 private:
  struct Kept {
    Real score;
    int64_t index;
  };

  /// Calls `visit(index)` on the candidates, best first, until it gives false. They are ranked in growing batches.
  void for_each_candidate(std::span<const Real> scores, const std::function<bool(int64_t)>& visit) const {
    constexpr int64_t kFirstBatch = 512, kGrowth = 8;
    // For the lists that grow with the candidates.
    constexpr size_t kBytesPerCandidate = 2 * (sizeof(Kept) + 6 * sizeof(Real));
    for (int64_t done = 0, k = kFirstBatch;; done = k, k *= kGrowth) {
      const auto scratch = allocate_bytes(best_first_bytes(std::ssize(scores), k));
      const auto ranked = best_first<Real>(scores, k, true, scratch.get(), s_.score_above);
      require_budget(ranked.size() * kBytesPerCandidate);
      for (const Ranked& candidate : ranked.subspan(done)) {
        poll_limits();
        if (!visit(candidate.index)) return;
      }
      if (std::ssize(ranked) < k) return;
    }
  }

  std::vector<Kept> kept_of(const Call& call, Range image) const {
    const auto* boxes = static_cast<const Box<Real>*>(call.inputs[0]);
    const auto* scores = static_cast<const Real*>(call.inputs[1]);
    // A decay may raise a negative score.
    const bool may_stop = s_.keep > 0 && (s_.kind == Suppression::Greedy || s_.score_above >= 0);
    std::unordered_map<int64_t, ClassBoxes<Real>> by_class;
    std::priority_queue<Real, std::vector<Real>, std::greater<>> best_scores;
    std::vector<Kept> kept;
    for_each_candidate({scores + image.begin, scores + image.end}, [&](int64_t offset) {
      const int64_t index = image.begin + offset, label = index % classes_;
      if (may_stop && std::ssize(best_scores) == s_.keep && scores[index] < best_scores.top()) return false;
      if (label == s_.skipped_class) return true;
      ClassBoxes<Real>& own = by_class.try_emplace(label, s_).first->second;
      if (const auto score = own.offer(boxes[shares_boxes_ ? index / classes_ : index], scores[index])) {
        kept.push_back({*score, index});
        best_scores.push(*score);
        if (std::ssize(best_scores) > s_.keep) best_scores.pop();
      }
      return true;
    });
    std::ranges::stable_sort(kept, [&](const Kept& a, const Kept& b) {
      return a.score == b.score ? a.index % classes_ < b.index % classes_ : a.score > b.score;
    });
    if (s_.keep >= 0 && s_.keep < std::ssize(kept)) kept.resize(s_.keep);
    return kept;
  }

  Settings<Real> s_;
  int64_t rows_, classes_, images_, capacity_;
  bool shares_boxes_;
};

Launch prepare(const Operation& op, const Signature& s) {
  return s.input_dtype(0) == DType::F32 ? Launch{Nms<float>(op, s)} : Launch{Nms<double>(op, s)};
}

}  // namespace

KernelDef suppress_kernel() { return per_shape<prepare>(tensor::kSuppressOp, {DType::F32, DType::F64}); }

}  // namespace pirogue::jit
