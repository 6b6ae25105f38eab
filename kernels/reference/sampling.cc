#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "kernels/interpolation_taps.h"
#include "kernels/partition.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

// Interpolation is separable, so it takes one axis at a time.
Run interpolate(const Operation& op, const Signature& s) {
  return [s, taps = InterpolationTaps(op, s)](const Call& call) {
    Array<double> elements = widened<double>(s, call, 0);
    int64_t inner = 1;
    for (const InterpolationTaps::Axis& axis : taps.axes) {
      if (axis.scale) {
        const Array<int64_t> indices(taps.count() * axis.to);
        const Array<double> weights(taps.count() * axis.to);
        taps.locate(axis, taps.step_of(axis, call), indices.data(), weights.data());
        Array<double> resized(element_count(Shape{std::ssize(elements) / axis.from, axis.to}));
        Poller poll;
        for (int64_t at = 0; at < std::ssize(resized); ++at) {
          poll();
          const int64_t outer = at / inner / axis.to;
          for (int64_t tap = at / inner % axis.to; tap < std::ssize(indices); tap += axis.to) {
            resized[at] += weights[tap] * elements[(outer * axis.from + indices[tap]) * inner + at % inner];
          }
        }
        elements = std::move(resized);
      }
      inner *= axis.to;
    }
    store_result(s, call, elements);
  };
}

/// Adds `weight` times the channels at `point`. `shape` is x's remaining axes, ending in the channels.
template <class Real>
void add_sample(Real* to, const Real* x, std::span<const int64_t> shape, const Real* point, Real weight) {
  if (shape.size() == 1) {
#pragma omp simd
    for (int64_t i = 0; i < shape[0]; ++i) to[i] += weight * x[i];
    return;
  }
  if (!(*point > -1 && *point < Real(shape[0]))) return;
  const auto below = static_cast<int64_t>(std::floor(*point));
  const Real rest = *point - Real(below);
  const auto inner = shape.subspan(1);
  const int64_t stride = element_count(inner);
  if (below >= 0) add_sample(to, x + below * stride, inner, point + 1, weight * (1 - rest));
  if (rest > 0 && below + 1 < shape[0]) add_sample(to, x + (below + 1) * stride, inner, point + 1, weight * rest);
}

// The host of a GPU has no other kernel, so this one computes in the operands' precision, and in parallel.
template <class Real>
Run sample_in(const Signature& s) {
  return [shape = s.input_shape(0), size = element_count(s.output_shape())](const Call& call) {
    const int64_t channels = shape.back(), axes = std::ssize(shape) - 1;
    parallel_for(size / channels, grain_for(4 * channels << axes), [&](int64_t begin, int64_t end) {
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

Kernels sampling_kernels() { return {plain<interpolate>(tensor::kInterpolateOp), real<sample>(tensor::kSampleOp)}; }

}  // namespace pirogue::reference
