// A depthwise convolution whose filter changes from call to call, and the gradient of its input. Both pack the filter
// on each call, and run the microkernel of a constant one.

#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/conv/depthwise.h"
#include "kernels/partition.h"
#include "support/magnitude.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// The pixels `first`, `first + step` and so on of a result, as a convolution by some taps of the filter.
struct PhaseAxis {
  ConvAxis axis;
  int64_t first = 0, step = 1;
  int64_t first_tap = 0, tap_step = 1;
};

/// The input pixels that are equal modulo the stride get their gradients through the same taps, in reverse order.
std::vector<PhaseAxis> phases_along(const ConvAxis& axis, bool is_gradient) {
  if (!is_gradient) return {{.axis = axis}};
  std::vector<PhaseAxis> phases;
  for (int64_t first = 0; first < std::min(axis.stride, axis.input); ++first) {
    const int64_t lowest = (first + axis.pad) % axis.stride, taps = divide_up(axis.kernel - lowest, axis.stride);
    phases.push_back({.axis = {.input = axis.output,
                               .output = divide_up(axis.input - first, axis.stride),
                               .kernel = taps,
                               .pad = taps - 1 - (first + axis.pad) / axis.stride},
                      .first = first,
                      .step = axis.stride,
                      .first_tap = lowest + (taps - 1) * axis.stride,
                      .tap_step = -axis.stride});
  }
  return phases;
}

Microkernel microkernel_for(const ConvAxis& x, int64_t channels) {
  return depthwise_microkernel({.image_dtype = DType::F32,
                                .result_dtype = DType::F32,
                                .kernel_width = x.kernel,
                                .stride_x = x.stride,
                                .overlaps = channels >= float_lanes()},
                               Epilogue::none());
}

class DynamicDepthwise {
 public:
  DynamicDepthwise(const ConvShape& s, bool is_gradient)
      : channels_(s.input_channels),
        kernel_width_(s.x.kernel),
        taps_(s.y.kernel * s.x.kernel),
        height_(is_gradient ? s.y.input : s.y.output),
        width_(is_gradient ? s.x.input : s.x.output),
        phases_(phases_of(s, is_gradient)),
        strips_(phases_.front().shape),
        partition_({.rows = strips_.count(),
                    .max_block_rows = grain_for(work_per_strip()),
                    .work = strips_.count() * work_per_strip()}) {}

  size_t scratch_bytes() const { return taps_ * padded_channels() * sizeof(float); }

  void operator()(const Call& call) const {
    auto* packed = static_cast<float*>(call.scratch);
    for (const Phase& phase : phases_) packed = pack(phase, static_cast<const float*>(call.inputs[1]), packed);
    partition_.for_each([&](int64_t /*worker*/, const Partition::Task& task) {
      for (int64_t i = task.rows.begin; i < task.rows.end; ++i) compute(call, strips_[i]);
    });
  }

 private:
  struct Phase {
    PhaseAxis y, x;
    ConvShape shape;
    CompiledMicrokernel microkernel;
  };

  /// The first has the most pixels.
  static std::vector<Phase> phases_of(const ConvShape& s, bool is_gradient) {
    std::vector<Phase> phases;
    for (const PhaseAxis& y : phases_along(s.y, is_gradient)) {
      for (const PhaseAxis& x : phases_along(s.x, is_gradient)) {
        ConvShape shape = s;
        shape.y = y.axis;
        shape.x = x.axis;
        phases.push_back({y, x, shape, CompiledMicrokernel(microkernel_for(x.axis, s.input_channels))});
      }
    }
    return phases;
  }

  int64_t padded_channels() const { return round_up(channels_, float_lanes()); }
  int64_t work_per_strip() const { return strips_.max_pixels() * taps_ * channels_; }

  /// As `DepthwiseBuffers::filter`. Gives the end of what it wrote.
  float* pack(const Phase& phase, const float* filter, float* to) const {
    const int64_t lanes = float_lanes(), count = std::min(lanes, channels_);
    for (int64_t vector = 0; vector < channels_; vector += lanes) {
      const float* first = filter + std::min(vector, channels_ - count) * taps_;
      for (int64_t y = 0; y < phase.y.axis.kernel; ++y) {
        const float* line = first + (phase.y.first_tap + y * phase.y.tap_step) * kernel_width_ + phase.x.first_tap;
        for (int64_t x = 0; x < phase.x.axis.kernel; ++x, to += lanes) {
          for (int64_t lane = 0; lane < count; ++lane) to[lane] = line[lane * taps_ + x * phase.x.tap_step];
          std::fill(to + count, to + lanes, 0);
        }
      }
    }
    return to;
  }

  void compute(const Call& call, const Strip& largest) const {
    const auto* packed = static_cast<const float*>(call.scratch);
    for (const auto& [y, x, shape, microkernel] : phases_) {
      Strip strip = largest;
      strip.rows = std::min(strip.rows, y.axis.output - strip.row);
      strip.columns = std::min(strip.columns, x.axis.output - strip.column);
      if (strip.rows > 0 && strip.columns > 0) {
        const int64_t row = y.first + strip.row * y.step, column = x.first + strip.column * x.step;
        const float* image =
            static_cast<const float*>(call.inputs[0]) + strip.image * y.axis.input * x.axis.input * channels_;
        float* to =
            static_cast<float*>(call.outputs[0]) + ((strip.image * height_ + row) * width_ + column) * channels_;
        microkernel(DepthwiseBuffers{image, packed, {nullptr, {reinterpret_cast<std::byte*>(to)}}},
                    depthwise_sizes(shape, strip, y.step * width_, x.step));
      }
      packed += y.axis.kernel * x.axis.kernel * padded_channels();
    }
  }

  int64_t channels_, kernel_width_, taps_;
  /// Of the result.
  int64_t height_, width_;
  std::vector<Phase> phases_;
  Strips strips_;
  Partition partition_;
};

Kernel compile(const Site& site) {
  return [&op = site.root()](const Signature& s) -> Launch {
    const DynamicDepthwise conv(conv_shape(op, s), op.is(tensor::kConvInputGradientOp));
    // The microkernel multiplies the padding too, which a tap that is not finite would turn into NaN.
    const auto has_finite_filter = [count = element_count(s.input_shape(1))](const Call& call) {
      return are_all_finite(DType::F32, call.inputs[1], count);
    };
    return {.run = conv, .scratch_bytes = conv.scratch_bytes(), .is_right = has_finite_filter};
  };
}

Microkernels microkernels(const Site& site) {
  const Operation& op = site.root();
  const Shape filter = op.operand(1)->type().static_shape().value();
  const int64_t stride = op.attr(kStridesAttr).back();
  Microkernels all;
  for (const PhaseAxis& x : phases_along({.input = stride, .kernel = filter.back(), .stride = stride},
                                         op.is(tensor::kConvInputGradientOp))) {
    all.push_back(microkernel_for(x.axis, filter[0]));
  }
  return all;
}

}  // namespace

const Algorithm kDynamicDepthwise = {.compile = compile, .microkernels = microkernels};

}  // namespace pirogue::jit
