// The ops that slide a window, and their gradients.

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/combiner.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

/// One filter tap: its input pixel, and its index in the filter.
struct Tap {
  int64_t pixel, weight;
};

/// A window with concrete sizes, over images with flattened pixel indices.
class SlidingWindow {
 public:
  SlidingWindow(const Operation& op, const Signature& s)
      : window_(tensor::window_of(op, s.inputs)), transposed_(tensor::is_transposed(op)) {
    for (const tensor::WindowAxis& axis : window_.axes) {
      input_pixels_ *= axis.input.value();
      output_pixels_ *= axis.output.value();
    }
  }

  const tensor::Window& window() const { return window_; }

  bool is_transposed() const { return transposed_; }

  /// Calls `visit(offset, image, channel, taps, padded area)` for each output element.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const int64_t channels = window_.output_channels.value();
    for (int64_t pixel = 0; pixel < output_pixels_; ++pixel) {
      const auto [taps, padded_area] = taps_of(pixel);
      for (int64_t image = 0; image < window_.batch.value(); ++image) {
        poll_limits();
        for (int64_t channel = 0; channel < channels; ++channel) {
          visit(index(image, channel, pixel, channels, output_pixels_), image, channel, taps, padded_area);
        }
      }
    }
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
    // Row-major order, which breaks ties between equal maxima.
    std::ranges::sort(taps, {}, &Tap::weight);
    return {taps, padded_area};
  }

  tensor::Window window_;
  bool transposed_;
  int64_t input_pixels_ = 1, output_pixels_ = 1;
};

/// Calls `visit(x, filter, y)` with the three offsets of each multiply-add in a convolution.
template <class Visit>
void for_each_multiply_add(const SlidingWindow& sliding, int64_t groups, const Visit& visit) {
  const tensor::Window& window = sliding.window();
  const int64_t ins = window.input_channels.value() / groups, outs = window.output_channels.value() / groups;
  int64_t area = 1;
  for (const tensor::WindowAxis& axis : window.axes) area *= axis.kernel.value();
  sliding.for_each([&](int64_t y, int64_t image, int64_t out, const std::vector<Tap>& taps, int64_t) {
    for (int64_t i = 0; i < ins; ++i) {
      const int64_t in = out / outs * ins + i,
                    weights = (sliding.is_transposed() ? in * outs + out % outs : out * ins + i) * area;
      for (const Tap& tap : taps) visit(sliding.input_index(image, in, tap.pixel), weights + tap.weight, y);
    }
  });
}

Run convolve(const Operation& op, const Signature& s) {
  return [&op, s, sliding = SlidingWindow(op, s), groups = op.attr(kGroupsAttr)](const Call& call) {
    const Array<double> a = widened<double>(s, call, 0), b = widened<double>(s, call, 1),
                        acc(element_count(s.output_shape()));
    if (op.is(tensor::kConvInputGradientOp)) {
      for_each_multiply_add(sliding, groups, [&](int64_t x, int64_t filter, int64_t y) { acc[x] += a[y] * b[filter]; });
    } else if (op.is(tensor::kConvFilterGradientOp)) {
      for_each_multiply_add(sliding, groups, [&](int64_t x, int64_t filter, int64_t y) { acc[filter] += a[y] * b[x]; });
    } else {
      for_each_multiply_add(sliding, groups, [&](int64_t x, int64_t filter, int64_t y) { acc[y] += a[x] * b[filter]; });
    }
    store_result(s, call, acc);
  };
}

Run pool(const Operation& op, const Signature& s) {
  return [s, sliding = SlidingWindow(op, s), is_max = op.attr(kKindAttr) == Reduction::Max,
          count_pads = op.attr(kCountPadsAttr), is_gradient = op.is(tensor::kPoolGradientOp)](const Call& call) {
    const Array<double> x = widened<double>(s, call, is_gradient),
                        dy = is_gradient ? widened<double>(s, call, 0) : Array<double>();
    const Array<double> result(element_count(s.output_shape()));
    sliding.for_each([&](int64_t y, int64_t image, int64_t channel, const std::vector<Tap>& taps, int64_t padded_area) {
      const auto offset = [&](const Tap& tap) { return sliding.input_index(image, channel, tap.pixel); };
      const auto count = static_cast<double>(count_pads ? padded_area : std::ssize(taps));
      const Tap* highest = taps.data();
      for (const Tap& tap : taps) highest = is_higher(x[offset(tap)], x[offset(*highest)]) ? &tap : highest;
      if (is_gradient && is_max) {
        if (!taps.empty()) result[offset(*highest)] += dy[y];
      } else if (is_gradient) {
        for (const Tap& tap : taps) result[offset(tap)] += dy[y] / count;
      } else if (is_max) {
        result[y] = taps.empty() ? std::numeric_limits<float>::lowest() : x[offset(*highest)];
      } else {
        for (const Tap& tap : taps) result[y] += x[offset(tap)];
        result[y] /= count;
      }
    });
    store_result(s, call, result);
  };
}

}  // namespace

Kernels window_kernels() {
  const std::vector<std::string> layouts = {std::string(tensor::kChannelsFirst), std::string(tensor::kChannelsLast)};
  Kernels kernels = {plain<pool>(tensor::kPoolOp, layouts), plain<pool>(tensor::kPoolGradientOp, layouts)};
  for (const OpName op :
       {tensor::kConvOp, tensor::kConvTransposeOp, tensor::kConvInputGradientOp, tensor::kConvFilterGradientOp}) {
    kernels.push_back(plain<convolve>(op, layouts));
  }
  return kernels;
}

}  // namespace pirogue::reference
