#pragma once

#include <span>

#include "pir/operation.h"

namespace pirogue::tensor {

/// Values of the attribute `layout`, for any number of spatial axes.
inline constexpr std::string_view kChannelsFirst = "nchw";
inline constexpr std::string_view kChannelsLast = "nhwc";

/// How a convolution or a pooling slides along one spatial axis.
struct WindowAxis {
  Dim input, output, kernel, pad_before, pad_after;
  int64_t stride, dilation;

  Dim reach() const { return (kernel - 1) * dilation + 1; }
};

/// The geometry of `tensor.conv`, `tensor.conv_transpose` or `tensor.pool`, with automatic padding resolved.
struct Window {
  bool channels_last;
  Dim batch, input_channels, output_channels;
  std::vector<WindowAxis> axes;

  Dims input_dims() const;
  Dims output_dims() const;
};

/// For a gradient, that of the op which it is the gradient of.
Window window_of(const Operation& op, std::span<const Facts> operands);
/// Whether `op` is a `tensor.conv_transpose`, or a gradient of one.
bool is_transposed(const Operation& op);
/// How many of the first operands have the op's layout.
size_t image_operand_count(const Operation& op);
Dims filter_dims(const Operation& op, const Window& window);
/// An attribute with `count` values of at least `least`, each of which is `least` if it is empty.
Ints per_axis(const Operation& op, AttrKey<Ints> name, size_t count, int64_t least);

/// Whether a `tensor.conv` by a constant filter is pointwise: 1x1, with one group, unit strides and no padding.
bool keeps_pixels_apart(const Operation& op);

}  // namespace pirogue::tensor
