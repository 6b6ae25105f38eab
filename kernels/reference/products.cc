// Matmul, and the ops that slide a window.

#include <cmath>

#include "dialects/tensor/matmul.h"
#include "dialects/tensor/window.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

template <class Wide>
void multiply(const tensor::MatmulShape& shape, const Signature& s, const Call& call) {
  using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
  const int64_t rows = shape.rows.value(), depth = shape.depth.value(), columns = shape.columns.value();
  Shape batch = *constant_values(shape.batch);
  const LoopNest batches(batch, {broadcast_strides(*constant_values(shape.left_batch), batch),
                                 broadcast_strides(*constant_values(shape.right_batch), batch)});
  const std::vector<Wide> lefts = widened<Wide>(s, call, 0), rights = widened<Wide>(s, call, 1);
  std::vector<Wide> result;
  for (int64_t item = 0; item < element_count(batch); ++item) {
    const auto matrix = [&](size_t side) {
      return batches.row_offset(side, item / batches.columns()) +
             item % batches.columns() * batches.column_stride(side);
    };
    const Wide *left = lefts.data() + matrix(0) * rows * depth, *right = rights.data() + matrix(1) * depth * columns;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        Wrapping sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += Wrapping(left[shape.left_transposed ? k * rows + i : i * depth + k]) *
                 Wrapping(right[shape.right_transposed ? j * depth + k : k * columns + j]);
        }
        result.push_back(static_cast<Wide>(sum));
      }
    }
  }
  store_result(s, call, result);
}

Run matmul(const Operation& op, const Signature& s) {
  return [s, shape = tensor::matmul_shape(op, s.inputs[0].type, s.inputs[1].type)](const Call& call) {
    is_float(s.output_dtype()) ? multiply<double>(shape, s, call) : multiply<int64_t>(shape, s, call);
  };
}

/// A place under the window: which pixel of the input, and which of the kernel.
struct Tap {
  int64_t pixel, weight;
};

/// A window with real sizes, seen as images of numbered pixels.
class Sliding {
 public:
  Sliding(const Operation& op, const Signature& s)
      : window_(tensor::window_of(op, s.inputs)), transposed_(op.is("tensor.conv_transpose")) {
    for (const tensor::WindowAxis& axis : window_.axes) {
      input_pixels_ *= axis.input.value();
      output_pixels_ *= axis.output.value();
    }
  }

  const tensor::Window& window() const { return window_; }

  /// Sets each element of the result to `compute(image, output channel, taps, padded area)`.
  template <class Compute>
  Floats map(const Compute& compute) const {
    const int64_t channels = window_.output_channels.value();
    Floats result(window_.batch.value() * channels * output_pixels_);
    for (int64_t pixel = 0; pixel < output_pixels_; ++pixel) {
      const auto [taps, padded_area] = taps_of(pixel);
      for (int64_t image = 0; image < window_.batch.value(); ++image) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          result[index(image, channel, pixel, channels, output_pixels_)] = compute(image, channel, taps, padded_area);
        }
      }
    }
    return result;
  }

  int64_t input_index(int64_t image, int64_t channel, int64_t pixel) const {
    return index(image, channel, pixel, window_.input_channels.value(), input_pixels_);
  }

 private:
  int64_t index(int64_t image, int64_t channel, int64_t pixel, int64_t channels, int64_t pixels) const {
    return image * channels * pixels + (window_.channels_last ? pixel * channels + channel : channel * pixels + pixel);
  }

  /// The taps that fall on the input, and how many fall on it or its padding.
  std::pair<std::vector<Tap>, int64_t> taps_of(int64_t output_pixel) const {
    std::vector<Tap> taps = {{0, 0}};
    int64_t padded_area = 1, rest = output_pixels_;
    for (const tensor::WindowAxis& axis : window_.axes) {
      rest /= axis.output.value();
      const int64_t out = output_pixel / rest % axis.output.value(), input = axis.input.value();
      std::vector<Tap> grown;
      int64_t padded = 0;
      for (int64_t k = 0; k < axis.kernel.value(); ++k) {
        const int64_t shift = k * axis.dilation - axis.pad_before.value();
        if (transposed_ && (out - shift) % axis.stride != 0) continue;
        const int64_t in = transposed_ ? (out - shift) / axis.stride : out * axis.stride + shift;
        if (in < input + axis.pad_before.value()) ++padded;
        if (in < 0 || in >= input) continue;
        for (const Tap& tap : taps) grown.push_back({tap.pixel * input + in, tap.weight * axis.kernel.value() + k});
      }
      taps = std::move(grown);
      padded_area *= padded;
    }
    return {taps, padded_area};
  }

  tensor::Window window_;
  bool transposed_;
  int64_t input_pixels_ = 1, output_pixels_ = 1;
};

Run convolve(const Operation& op, const Signature& s) {
  return [s, sliding = Sliding(op, s), groups = op.attr("groups").as_int(),
          transposed = op.is("tensor.conv_transpose")](const Call& call) {
    const Floats x = widened<double>(s, call, 0), filter = widened<double>(s, call, 1);
    const int64_t ins = sliding.window().input_channels.value() / groups,
                  outs = sliding.window().output_channels.value() / groups;
    const int64_t area = dense_strides(s.input_shape(1))[1];
    store_result(s, call, sliding.map([&](int64_t image, int64_t out, const std::vector<Tap>& taps, int64_t) {
      double sum = 0;
      for (int64_t i = 0; i < ins; ++i) {
        const int64_t in = out / outs * ins + i;
        const double* weights = &filter[(transposed ? in * outs + out % outs : out * ins + i) * area];
        for (const Tap& tap : taps) sum += x[sliding.input_index(image, in, tap.pixel)] * weights[tap.weight];
      }
      return sum;
    }));
  };
}

Run pool(const Operation& op, const Signature& s) {
  return [s, sliding = Sliding(op, s), is_max = op.attr("kind").as_string() == "max",
          count_pads = op.attr("count_pads").as_bool()](const Call& call) {
    const Floats x = widened<double>(s, call, 0);
    store_result(s, call,
                 sliding.map([&](int64_t image, int64_t channel, const std::vector<Tap>& taps, int64_t padded_area) {
                   double sum = 0, highest = std::numeric_limits<float>::lowest();
                   for (const Tap& tap : taps) {
                     const double value = x[sliding.input_index(image, channel, tap.pixel)];
                     sum += value;
                     highest = &tap == taps.data() ? value : std::max(highest, value);
                   }
                   return is_max ? highest : sum / static_cast<double>(count_pads ? padded_area : std::ssize(taps));
                 }));
  };
}

}  // namespace

Kernels product_kernels() {
  const std::vector<std::string> layouts = {std::string(tensor::kChannelsFirst), std::string(tensor::kChannelsLast)};
  return {plain<matmul>("tensor.matmul"), plain<convolve>("tensor.conv", layouts),
          plain<convolve>("tensor.conv_transpose", layouts), plain<pool>("tensor.pool", layouts)};
}

}  // namespace pirogue::reference
