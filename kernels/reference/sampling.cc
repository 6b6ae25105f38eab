// These kernels are hot in real models, so they compute in the operands' precision, and in parallel.

#include <algorithm>
#include <array>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/through_f32.h"
#include "support/threads.h"

namespace pirogue::reference {
namespace {

/// The minimum number of rows of `width` elements per thread.
int64_t grain_for(int64_t width) { return (1 << 15) / std::max<int64_t>(width, 1) + 1; }

template <class Real>
struct Tap {
  int64_t offset;
  Real weight;
};

template <class Real>
void add_scaled(Real* to, const Real* from, Real weight, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] += weight * from[i];
}

template <class Real>
Real cubic_weight(Real distance) {
  constexpr Real kA = -0.75;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

/// Resizes one axis, reading `kTaps` inputs per output.
template <class Real, size_t kTaps>
class AxisResize {
 public:
  AxisResize(AroundAxis from, int64_t size, size_t scale_index) : from_(from), size_(size), scale_index_(scale_index) {}

  int64_t result_size() const { return from_.outer * size_ * from_.inner; }

  // Computes the source coordinates in f32, as Paddle does.
  void locate(Alignment align, bool single_has_no_step, const float* scales) {
    const auto real = [](int64_t x) { return static_cast<float>(x); };
    const float scale = scales ? scales[scale_index_] : 0;
    const bool has_no_step = size_ == 1 && (single_has_no_step || align == Alignment::Corners);
    const float step = has_no_step ? 0 : tensor::resize_step(from_.size, size_, scale, align == Alignment::Corners);
    const double shift = align == Alignment::Centres ? 0.5 : 0;
    taps_.resize(size_);
    for (int64_t i = 0; i < size_; ++i) {
      const auto exact = static_cast<float>(step * (real(i) + shift) - shift);
      const float coord = std::fmin(kTaps == 2 ? std::max(exact, 0.0F) : exact, real(from_.size + 1));
      const int64_t first = truncate(std::floor(coord)) + 1 - int64_t{kTaps} / 2;
      // 0 * infinity is NaN. Like other runtimes, read no neighbour along an axis that keeps its size, nor past the
      // last element.
      if (coord == std::floor(coord) && (size_ == from_.size || (kTaps == 2 && coord >= real(from_.size - 1)))) {
        taps_[i].fill({std::clamp<int64_t>(truncate(coord), 0, from_.size - 1) * from_.inner, Real(1) / kTaps});
        continue;
      }
      for (int64_t k = 0; k < int64_t{kTaps}; ++k) {
        const Real distance = std::abs(Real(coord) - Real(first + k));
        taps_[i][k] = {std::clamp<int64_t>(first + k, 0, from_.size - 1) * from_.inner,
                       kTaps == 2 ? 1 - distance : cubic_weight(distance)};
      }
    }
  }

  void operator()(const Real* from, Real* to) const {
    const int64_t inner = from_.inner;
    parallel_for(from_.outer * size_, grain_for(inner), [&](int64_t begin, int64_t end) {
      for (int64_t outer = begin / size_; outer * size_ < end; ++outer) {
        const Real* source = from + outer * from_.size * inner;
        Real* target = to + outer * size_ * inner;
        const int64_t first = std::max<int64_t>(begin - outer * size_, 0), last = std::min(end - outer * size_, size_);
        if (inner == 1) {
          for (int64_t i = first; i < last; ++i) target[i] = blend(taps_[i], source);
          continue;
        }
        for (int64_t i = first; i < last; ++i) {
          const Taps taps = taps_[i];
#pragma omp simd
          for (int64_t j = 0; j < inner; ++j) target[i * inner + j] = blend(taps, source + j);
        }
      }
    });
  }

 private:
  using Taps = std::array<Tap<Real>, kTaps>;

  static Real blend(const Taps& taps, const Real* source) {
    const auto term = [&](size_t k) { return taps[k].weight * source[taps[k].offset]; };
    if constexpr (kTaps == 4) return term(0) + term(1) + term(2) + term(3);
    return term(0) + term(1);
  }

  AroundAxis from_;
  int64_t size_;
  size_t scale_index_;
  std::vector<Taps> taps_;
};

template <class Real, size_t kTaps>
Launch interpolate_in(const Operation& op, const Signature& s) {
  Shape shape = s.input_shape(0);
  const Shape wanted = s.output_shape();
  if (shape == wanted) {
    return {[count = element_count(shape)](const Call& call) {
      std::copy_n(static_cast<const Real*>(call.inputs[0]), count, static_cast<Real*>(call.outputs[0]));
    }};
  }
  const Ints axes = tensor::distinct_axes(s.inputs[0].type, op.attr(kAxesAttr));
  std::vector<AxisResize<Real, kTaps>> passes;
  int64_t scratch_size = 0;
  // The innermost axis does not vectorise, so resize it first, while the tensor is still small.
  for (size_t k = axes.size(); k-- > 0;) {
    if (!passes.empty()) scratch_size = std::max(scratch_size, passes.back().result_size());
    passes.emplace_back(around_axis(shape, axes[k]), wanted[axes[k]], k);
    shape[axes[k]] = wanted[axes[k]];
    checked_byte_size(s.output_dtype(), shape);
  }
  const auto run = [passes, scratch_size, align = op.attr(kAlignAttr),
                    single_has_no_step = op.attr(kSingleHasNoStepAttr)](const Call& call) mutable {
    const auto* from = static_cast<const Real*>(call.inputs[0]);
    for (size_t k = 0; k < passes.size(); ++k) {
      Real* to = k + 1 == passes.size() ? static_cast<Real*>(call.outputs[0])
                                        : static_cast<Real*>(call.scratch) + k % 2 * scratch_size;
      passes[k].locate(align, single_has_no_step,
                       call.inputs.size() > 2 ? static_cast<const float*>(call.inputs[2]) : nullptr);
      passes[k](from, to);
      from = to;
    }
  };
  return {run, (passes.size() > 2 ? 2 : 1) * scratch_size * sizeof(Real)};
}

template <class Real>
Kernel compile_interpolate(const Operation& op) {
  const auto prepare =
      op.attr(kInterpolationAttr) == Interpolation::Cubic ? interpolate_in<Real, 4> : interpolate_in<Real, 2>;
  return [&op, prepare](const Signature& s) { return prepare(op, s); };
}

Kernel interpolate(const Site& site) {
  return site.inputs[0]->dtype() == DType::F64 ? compile_interpolate<double>(site.root())
                                               : through_f32(compile_interpolate<float>(site.root()));
}

/// Adds `weight` times the channels at `point`. `shape` is x's remaining axes, ending in the channels.
template <class Real>
void add_sample(Real* to, const Real* x, std::span<const int64_t> shape, const Real* point, Real weight) {
  if (shape.size() == 1) return add_scaled(to, x, weight, shape[0]);
  if (!(*point > -1 && *point < Real(shape[0]))) return;
  const auto below = static_cast<int64_t>(std::floor(*point));
  const Real rest = *point - Real(below);
  const auto inner = shape.subspan(1);
  const int64_t stride = element_count(inner);
  if (below >= 0) add_sample(to, x + below * stride, inner, point + 1, weight * (1 - rest));
  if (rest > 0 && below + 1 < shape[0]) add_sample(to, x + (below + 1) * stride, inner, point + 1, weight * rest);
}

template <class Real>
Run sample_in(const Signature& s) {
  return [shape = s.input_shape(0), size = element_count(s.output_shape())](const Call& call) {
    const int64_t channels = shape.back(), axes = std::ssize(shape) - 1;
    parallel_for(size / channels, grain_for(channels << axes), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        Real* to = static_cast<Real*>(call.outputs[0]) + i * channels;
        std::fill_n(to, channels, 0);
        add_sample<Real>(to, static_cast<const Real*>(call.inputs[0]), shape,
                         static_cast<const Real*>(call.inputs[1]) + i * axes, 1);
      }
    });
  };
}

Run sample(const Operation&, const Signature& s) {
  return s.output_dtype() == DType::F32 ? sample_in<float>(s) : sample_in<double>(s);
}

}  // namespace

Kernels sampling_kernels() {
  return {{tensor::kInterpolateOp, {DType::F16, DType::BF16, DType::F32, DType::F64}, interpolate},
          real<sample>(tensor::kSampleOp)};
}

}  // namespace pirogue::reference
