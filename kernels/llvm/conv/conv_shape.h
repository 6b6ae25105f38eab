#pragma once

#include "kernels/kernel.h"

namespace pirogue::jit {

struct ConvAxis {
  int64_t input = 1, output = 1, kernel = 1, stride = 1, dilation = 1;
  /// Before the input.
  int64_t pad = 0;

  /// How much of the padded input so many neighbouring outputs read.
  int64_t span(int64_t outputs) const { return (outputs - 1) * stride + (kernel - 1) * dilation + 1; }
  bool is_padded() const { return pad > 0 || span(output) > input; }
  bool is_trivial() const { return input == 1 && output == 1 && kernel == 1 && pad == 0; }
};

/// The sizes of a channels-last convolution or pooling. A spatial axis that it lacks has size 1.
struct ConvShape {
  int64_t batch, input_channels, output_channels;
  ConvAxis z, y, x;

  /// Of one image of the result.
  int64_t pixels() const { return z.output * y.output * x.output; }
};

ConvShape conv_shape(const Operation& op, const Signature& signature);
/// An image of one line as a column, so that a block of its pixels needs only some of its lines.
ConvShape upright(ConvShape shape);

}  // namespace pirogue::jit
