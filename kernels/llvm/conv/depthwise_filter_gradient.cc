// The gradient of a depthwise filter. Each block of pixels has sums of its own, which are then added up in f64. So the
// result does not depend on the number of threads, and its rounding does not grow with the batch.

#include <array>

#include "dialects/attributes.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/conv/conv_shape.h"
#include "kernels/llvm/conv/tap_sums_microkernel.h"
#include "support/magnitude.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// A block's sums are in f32. It has so many rows, of one image or of several, and so many columns.
constexpr int64_t kBlockRows = 32, kBlockColumns = 256;
/// The microkernel reads these once for each line of the filter, so they must stay in L1.
constexpr int64_t kBandRows = 8;

/// Part `index` of `length`, cut into so many that are nearly equal.
Range part_of(int64_t length, int64_t parts, int64_t index) {
  return {length * index / parts, length * (index + 1) / parts};
}

std::vector<Range> rows_inside(const ConvAxis& y) {
  std::vector<Range> rows;
  for (int64_t line = 0; line < y.kernel; ++line) {
    const auto first_at = [&](int64_t row) { return divide_up(std::max<int64_t>(row + y.pad - line, 0), y.stride); };
    rows.push_back({first_at(0), first_at(y.input)});
  }
  return rows;
}

class DepthwiseFilterGradient {
 public:
  explicit DepthwiseFilterGradient(const ConvShape& shape) : s_(shape) {}

  size_t scratch_bytes() const { return blocks_ * block_floats() * sizeof(float); }

  void operator()(const Call& call) const {
    partition_.for_each([&](int64_t /*worker*/, const Partition::Task& task) {
      const Range channels = {task.panels.begin * lanes_, task.panels.end * lanes_};
      for (int64_t block = task.rows.begin; block < task.rows.end; ++block) sum_block(call, block, channels);
    });
    parallel_for(padded_channels_ / lanes_, grain_for(blocks_ * taps_ * lanes_), [&](int64_t vector, int64_t end) {
      for (; vector < end; ++vector) add_blocks(call, vector * lanes_);
    });
  }

 private:
  int64_t block_floats() const { return taps_ * padded_channels_; }

  void sum_block(const Call& call, int64_t block, Range channels) const {
    const Range images = part_of(s_.batch, image_parts_, block / column_parts_ / row_parts_);
    const Range rows = part_of(s_.y.output, row_parts_, block / column_parts_ % row_parts_);
    const Range columns = part_of(s_.x.output, column_parts_, block % column_parts_);
    float* sums = static_cast<float*>(call.scratch) + block * block_floats();
    for (int64_t tap = 0; tap < taps_; ++tap) {
      std::fill_n(sums + tap * padded_channels_ + channels.begin, channels.size(), 0);
    }
    const auto first_image = [&](size_t input, int64_t pixels) {
      return static_cast<const float*>(call.inputs[input]) + images.begin * pixels * channels_;
    };
    const TapSumsBuffers buffers = {.dy = first_image(0, s_.pixels()),
                                    .x = first_image(1, s_.y.input * s_.x.input),
                                    .rows_inside = rows_inside_.data(),
                                    .totals = sums};
    for (int64_t row = rows.begin; row < rows.end; row += kBandRows) {
      microkernel_(buffers, TapSumsSizes{.channels = channels_,
                                         .padded_channels = padded_channels_,
                                         .first_channel = channels.begin,
                                         .end_channel = channels.end,
                                         .x_height = s_.y.input,
                                         .x_width = s_.x.input,
                                         .dy_height = s_.y.output,
                                         .dy_width = s_.x.output,
                                         .kernel_height = s_.y.kernel,
                                         .stride_y = s_.y.stride,
                                         .pad_top = s_.y.pad,
                                         .pad_left = s_.x.pad,
                                         .images = images.size(),
                                         .first_row = row,
                                         .end_row = std::min(row + kBandRows, rows.end),
                                         .first_column = columns.begin,
                                         .end_column = columns.end});
    }
  }

  /// For one vector of channels.
  void add_blocks(const Call& call, int64_t first) const {
    const int64_t count = std::min(lanes_, channels_ - first), repeated = channels_ < lanes_ ? 0 : lanes_ - count;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      std::array<double, kCacheLine / sizeof(float)> totals{};
      const float* sums = static_cast<const float*>(call.scratch) + tap * padded_channels_ + first + repeated;
      for (int64_t block = 0; block < blocks_; ++block, sums += block_floats()) {
        for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
      }
      float* to = static_cast<float*>(call.outputs[0]) + first * taps_ + tap;
      for (int64_t i = 0; i < count; ++i) to[i * taps_] = static_cast<float>(totals[i]);
    }
  }

  ConvShape s_;
  int64_t lanes_ = float_lanes(), channels_ = s_.input_channels, padded_channels_ = round_up(channels_, lanes_);
  int64_t taps_ = s_.y.kernel * s_.x.kernel;
  int64_t image_parts_ = divide_up(s_.batch, std::max<int64_t>(kBlockRows / s_.y.output, 1));
  int64_t row_parts_ = divide_up(s_.y.output, kBlockRows), column_parts_ = divide_up(s_.x.output, kBlockColumns);
  int64_t blocks_ = image_parts_ * row_parts_ * column_parts_;
  std::vector<Range> rows_inside_ = rows_inside(s_.y);
  Partition partition_{
      {.rows = blocks_, .panels = padded_channels_ / lanes_, .work = s_.batch * s_.pixels() * block_floats()}};
  CompiledMicrokernel microkernel_{tap_sums_microkernel({s_.x.kernel, s_.x.stride, channels_ >= lanes_})};
};

Kernel compile(const Site& site) {
  return [&op = site.root()](const Signature& s) -> Launch {
    if (element_count(s.input_shape(0)) == 0) return {};
    const DepthwiseFilterGradient gradient(conv_shape(op, s));
    // The microkernel multiplies the padding too, which an element that is not finite turns into NaN.
    const auto is_finite = [count = element_count(s.output_shape())](const Call& call) {
      return are_all_finite(DType::F32, call.outputs[0], count);
    };
    return {.run = gradient, .scratch_bytes = gradient.scratch_bytes(), .is_right = is_finite};
  };
}

Microkernels microkernels(const Site& site) {
  const Operation& op = site.root();
  const Shape filter = op.result()->type().static_shape().value();
  return {tap_sums_microkernel({filter.back(), op.attr(kStridesAttr).back(), filter[0] >= float_lanes()})};
}

}  // namespace

const Algorithm kDepthwiseFilterGradient = {.compile = compile, .microkernels = microkernels};

}  // namespace pirogue::jit
