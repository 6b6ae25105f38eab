#include "dialects/tensor/window.h"

#include <algorithm>

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/op_views.h"
#include "pir/guards.h"

namespace pirogue::tensor {
namespace {

constexpr int64_t kLargestParameter = 1 << 24;

Type with_rank(const Type& type, int64_t rank) {
  if (!type.has_rank()) return type.with_dims(Dims(rank, Dim::unknown()));
  if (type.rank() != rank) fail("expected a tensor of rank {}, found {}", rank, type);
  return type;
}

/// All but the output sizes.
Window slide(const Operation& op, const Type& x, const Dims& kernel) {
  const size_t count = kernel.size();
  const Ints strides = per_axis(op, kStridesAttr, count, 1), dilations = per_axis(op, kDilationsAttr, count, 1);
  const Ints pads = per_axis(op, kPadsAttr, 2 * count, 0);
  Window window{.channels_last = op.attr(kLayoutAttr) == kChannelsLast, .batch = x.dim(0)};
  window.input_channels = window.output_channels = x.dim(window.channels_last ? -1 : 1);
  for (size_t i = 0; i < count; ++i) {
    WindowAxis axis{x.dims()[i + (window.channels_last ? 1 : 2)],
                    0,
                    kernel[i],
                    pads[2 * i],
                    pads[2 * i + 1],
                    strides[i],
                    dilations[i]};
    if (axis.input == 0 || axis.kernel == 0) fail("cannot slide a window of {} over {}", bracketed(kernel), x);
    if (op.attr(kSamePaddingAttr)) {
      const Dim total = max((ceil_div(axis.input, axis.stride) - 1) * axis.stride + axis.reach() - axis.input, 0);
      axis.pad_before = total / 2;
      axis.pad_after = total - axis.pad_before;
    }
    window.axes.push_back(axis);
  }
  return window;
}

// As in Paddle, a window that overhangs the whole input by less than a stride still gives one output.
void count_positions(Window& window, const Operation& op, bool round_up) {
  for (WindowAxis& axis : window.axes) {
    const Dim overhang = axis.reach() - axis.pad_before - axis.pad_after;
    const Dim slack = axis.input - overhang;
    if (provably_exceeds(1 - axis.stride, slack)) {
      fail("a window of {} does not fit a size of {}", axis.reach(), axis.input);
    }
    if (round_up) {
      axis.output = ceil_div(slack, axis.stride) + 1;
    } else if (op.attr(kSamePaddingAttr)) {
      axis.output = ceil_div(axis.input, axis.stride);
    } else {
      axis.output = (axis.stride == 1 || provably_less(overhang, 2) ? slack : max(slack, 0)) / axis.stride + 1;
    }
  }
}

void count_transposed_positions(Window& window, const Operation& op, const Dims& wanted) {
  const size_t count = window.axes.size();
  const Ints extra = per_axis(op, kOutputPaddingAttr, count, 0);
  for (size_t i = 0; i < count; ++i) {
    WindowAxis& axis = window.axes[i];
    const Dim least = (axis.input - 1) * axis.stride + axis.reach() - axis.pad_before - axis.pad_after;
    axis.output = wanted.empty() ? least + extra[i] : wanted[i];
    if (!wanted.empty() && (provably_exceeds(least, wanted[i]) ||
                            provably_exceeds(wanted[i], least + std::max(axis.stride - 1, extra[i])))) {
      fail("an output size of {} is not among {} and the next {}", wanted[i], least, axis.stride - 1);
    }
  }
}

/// `wanted` is empty, or the output sizes of one that is transposed.
Window convolution_window(const Operation& op, const Type& x, const Type& filter, const Dims& wanted) {
  Window window = slide(op, x, Dims(filter.dims().begin() + 2, filter.dims().end()));
  const int64_t groups = op.attr(kGroupsAttr);
  const bool transposed = is_transposed(op);
  if (groups < 1 || provably_different(filter.dim(0) / groups * groups, filter.dim(0))) {
    fail("the filter {} cannot form {} groups", filter, groups);
  }
  const Dim taken = transposed ? filter.dim(0) : filter.dim(1) * groups;
  if (provably_different(window.input_channels, taken)) {
    fail("the filter {} takes {} channels, found {}", filter, taken, x);
  }
  window.output_channels = transposed ? filter.dim(1) * groups : filter.dim(0);
  if (transposed) {
    count_transposed_positions(window, op, wanted);
  } else {
    count_positions(window, op, false);
  }
  return window;
}

Dims image_dims(const Window& window, const Dim& channels, Dim WindowAxis::* size) {
  Dims dims = {window.batch};
  for (const WindowAxis& axis : window.axes) dims.push_back(axis.*size);
  dims.insert(window.channels_last ? dims.end() : dims.begin() + 1, channels);
  return dims;
}

/// Works out the operands of the convolution that `op` is a gradient of.
Window forward_window(const Operation& op, std::span<const Facts> operands, int64_t count) {
  const Type dy = with_rank(operands[0].type, count + 2), other = with_rank(operands[1].type, count + 2);
  const bool is_last = op.attr(kLayoutAttr) == kChannelsLast;
  const int64_t groups = std::max<int64_t>(op.attr(kGroupsAttr), 1), channel_axis = is_last ? -1 : 1;
  const Dims pixels(dy.dims().end() - count - is_last, dy.dims().end() - is_last);
  Dims sizes = exactly_sizes(Inference(op, operands), 2, count);
  if (op.is(kConvInputGradientOp)) {
    sizes.insert(is_last ? sizes.end() : sizes.begin(), is_transposed(op) ? other.dim(0) : other.dim(1) * groups);
    sizes.insert(sizes.begin(), dy.dim(0));
    return convolution_window(op, dy.with_dims(sizes), other, pixels);
  }
  const Dim &ins = other.dim(channel_axis), &outs = dy.dim(channel_axis);
  sizes.insert(sizes.begin(), {is_transposed(op) ? ins : outs, (is_transposed(op) ? outs : ins) / groups});
  return convolution_window(op, other, dy.with_dims(sizes), pixels);
}

}  // namespace

Ints per_axis(const Operation& op, AttrKey<Ints> name, size_t count, int64_t least) {
  Ints values = op.has_attr(name) ? op.attr(name) : Ints{};
  if (values.empty()) values.assign(count, least);
  const auto fits = [&](int64_t value) { return value >= least && value <= kLargestParameter; };
  if (values.size() != count || !std::ranges::all_of(values, fits)) {
    fail("{} must be {} values from {} to {}, found {}", std::string_view(name), count, least, kLargestParameter,
         bracketed(values));
  }
  return values;
}

Dims Window::input_dims() const { return image_dims(*this, input_channels, &WindowAxis::input); }
Dims Window::output_dims() const { return image_dims(*this, output_channels, &WindowAxis::output); }

bool is_transposed(const Operation& op) {
  return op.is(kConvTransposeOp) || (op.has_attr(kTransposedAttr) && op.attr(kTransposedAttr));
}

size_t image_operand_count(const Operation& op) {
  return op.is(kConvFilterGradientOp) || op.is(kPoolGradientOp) ? 2 : 1;
}

Dims filter_dims(const Operation& op, const Window& window) {
  Dims dims = {window.output_channels, window.input_channels};
  if (is_transposed(op)) std::swap(dims[0], dims[1]);
  dims[1] = dims[1] / op.attr(kGroupsAttr);
  for (const WindowAxis& axis : window.axes) dims.push_back(axis.kernel);
  return dims;
}

Window window_of(const Operation& op, std::span<const Facts> operands) {
  const int64_t count = std::ssize(op.attr(kStridesAttr));
  if (count < 1 || count > 3) fail("takes 1 to 3 spatial axes, but has {} strides", count);
  if (op.has_attr(kTransposedAttr)) return forward_window(op, operands, count);
  const Type x = with_rank(operands[image_operand_count(op) - 1].type, count + 2);
  if (op.has_attr(kGroupsAttr)) {
    const Dims wanted =
        op.is(kConvTransposeOp) && operands.size() > 2 ? exactly_sizes(Inference(op, operands), 2, count) : Dims{};
    return convolution_window(op, x, with_rank(operands[1].type, count + 2), wanted);
  }
  const Ints kernel = per_axis(op, kKernelAttr, count, 1);
  Window window = slide(op, x, Dims(kernel.begin(), kernel.end()));
  count_positions(window, op, op.attr(kRoundUpAttr));
  return window;
}

bool keeps_pixels_apart(const Operation& op) {
  const auto conv = ConvOp::cast(op);
  const auto all_are = [](std::span<const int64_t> values, int64_t wanted) {
    return std::ranges::count(values, wanted) == std::ssize(values);
  };
  return conv.groups() == 1 && all_are(std::span(conv.filter()->constant()->shape()).subspan(2), 1) &&
         all_are(conv.strides(), 1) && all_are(conv.pads(), 0);
}

}  // namespace pirogue::tensor
