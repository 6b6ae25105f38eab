#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/slice_range.h"
#include "kernels/combiner.h"
#include "kernels/reference/kernels.h"
#include "support/threads.h"

namespace pirogue::reference {
namespace {

template <class Real>
class BoxPool {
 public:
  BoxPool(const Operation& op, const Signature& s)
      : x_(s.input_shape(0)),
        is_gradient_(op.is(tensor::kBoxPoolGradientOp)),
        result_(is_gradient_ ? s.input_shape(3) : s.output_shape()),
        is_max_(op.attr(kKindAttr) == Reduction::Max),
        samples_(op.attr(kSamplesAttr)) {}

  void operator()(const Call& call) const {
    const int64_t channels = x_[3], bins = result_[1] * result_[2];
    std::vector<Span> rows(result_[1]), columns(result_[2]);
    if (is_gradient_) std::fill_n(static_cast<Real*>(call.outputs[0]), element_count(x_), 0);
    for (int64_t i = 0; i < result_[0]; ++i) {
      poll_limits();
      const int64_t index = tensor::checked_index(static_cast<const int64_t*>(call.inputs[2])[i], x_[0], false);
      const Real* image = static_cast<const Real*>(call.inputs[0]) + index * x_[1] * x_[2] * channels;
      const Real* box = static_cast<const Real*>(call.inputs[1]) + 4 * i;
      cut(box[0], box[2], x_[2], columns);
      cut(box[1], box[3], x_[1], rows);
      for (int64_t bin = 0; is_gradient_ && bin < bins; ++bin) {
        spread(image, rows[bin / result_[2]], columns[bin % result_[2]],
               static_cast<const Real*>(call.inputs[3]) + (i * bins + bin) * channels,
               static_cast<Real*>(call.outputs[0]) + index * x_[1] * x_[2] * channels);
      }
      if (is_gradient_) continue;
      Real* to = static_cast<Real*>(call.outputs[0]) + i * bins * channels;
      parallel_for(bins, (1 << 12) / channels + 1, [&](int64_t begin, int64_t end) {
        for (int64_t bin = begin; bin < end; ++bin) {
          pool(image, rows[bin / result_[2]], columns[bin % result_[2]], to + bin * channels);
        }
      });
    }
  }

 private:
  static constexpr int64_t kMaxSamples = 1 << 20;

  /// The pixels that one bin reads along one axis.
  struct Span {
    int64_t first = 0;
    std::vector<Real> weights;

    /// Indices must come in rising order, give or take one.
    void add(int64_t position, Real weight) {
      if (weights.empty()) first = position;
      weights.resize(std::max(std::ssize(weights), position - first + 1));
      weights[position - first] += weight;
    }
  };

  void cut(Real start, Real extent, int64_t size, std::vector<Span>& bins) const {
    const Real step = extent / Real(bins.size());
    for (size_t i = 0; i < bins.size(); ++i) {
      bins[i].weights.clear();
      if (is_max_) {
        const auto pixel = [&](Real offset) { return std::clamp<int64_t>(truncate(start + offset), 0, size); };
        bins[i].first = pixel(std::floor(Real(i) * step));
        bins[i].weights.resize(std::max<int64_t>(pixel(std::ceil(Real(i + 1) * step)) - bins[i].first, 0));
      } else if (size > 0) {
        add_samples(start + Real(i) * step, step, size, bins[i]);
      }
    }
  }

  void add_samples(Real start, Real extent, int64_t size, Span& bin) const {
    const int64_t count = samples_ > 0 ? samples_ : truncate(std::ceil(extent));
    if (count > kMaxSamples) fail("a bin would take {} samples on a side", count);
    for (int64_t i = 0; i < count; ++i) {
      const Real position = start + (Real(extent < 0 ? count - 1 - i : i) + Real(0.5)) * extent / Real(count);
      if (!(position >= -1 && position <= Real(size))) continue;
      const int64_t below = std::clamp<int64_t>(truncate(position), 0, size - 1);
      const Real rest = position > 0 && below + 1 < size ? position - Real(below) : 0;
      bin.add(below, (1 - rest) / Real(count));
      if (rest > 0) bin.add(below + 1, rest / Real(count));
    }
  }

  void pool(const Real* image, const Span& rows, const Span& columns, Real* to) const {
    const int64_t channels = x_[3];
    const bool is_empty = rows.weights.empty() || columns.weights.empty();
    std::fill_n(to, channels, is_max_ && !is_empty ? -INFINITY : 0);
    for (int64_t i = 0; i < std::ssize(rows.weights); ++i) {
      for (int64_t j = 0; j < std::ssize(columns.weights); ++j) {
        const Real* pixel = image + ((rows.first + i) * x_[2] + columns.first + j) * channels;
        const Real weight = rows.weights[i] * columns.weights[j];
        if (is_max_) {
          std::transform(to, to + channels, pixel, to, [](Real a, Real b) { return is_higher(b, a) ? b : a; });
          continue;
        }
#pragma omp simd
        for (int64_t k = 0; k < channels; ++k) to[k] += weight * pixel[k];
      }
    }
  }

  /// Accumulates a bin's gradient into `sums`, the image's gradient.
  void spread(const Real* image, const Span& rows, const Span& columns, const Real* gradient, Real* sums) const {
    for (int64_t k = 0; k < x_[3]; ++k) {
      int64_t highest = -1;
      for (int64_t i = 0; i < std::ssize(rows.weights); ++i) {
        for (int64_t j = 0; j < std::ssize(columns.weights); ++j) {
          const int64_t position = ((rows.first + i) * x_[2] + columns.first + j) * x_[3] + k;
          if (!is_max_) sums[position] += rows.weights[i] * columns.weights[j] * gradient[k];
          if (is_max_ && (highest < 0 || is_higher(image[position], image[highest]))) highest = position;
        }
      }
      if (highest >= 0) sums[highest] += gradient[k];
    }
  }

  Shape x_;
  bool is_gradient_;
  Shape result_;
  bool is_max_;
  int64_t samples_;
};

Run box_pool(const Operation& op, const Signature& s) {
  return s.output_dtype() == DType::F32 ? Run(BoxPool<float>(op, s)) : Run(BoxPool<double>(op, s));
}

}  // namespace

Kernels box_pool_kernels() { return {real<box_pool>(tensor::kBoxPoolOp), real<box_pool>(tensor::kBoxPoolGradientOp)}; }

}  // namespace pirogue::reference
