#include "kernels/llvm/conv/conv_shape.h"

#include <algorithm>
#include <array>

#include "dialects/tensor/window.h"

namespace pirogue::jit {

ConvShape conv_shape(const Operation& op, const Signature& signature) {
  std::vector<Facts> operands;
  for (const Value* operand : op.operands()) operands.push_back(signature.values.at(operand));
  const tensor::Window window = tensor::window_of(op, operands);
  std::array<ConvAxis, 3> axes;
  std::ranges::transform(window.axes, axes.end() - window.axes.size(), [](const tensor::WindowAxis& axis) {
    return ConvAxis{.input = axis.input.value(),
                    .output = axis.output.value(),
                    .kernel = axis.kernel.value(),
                    .stride = axis.stride,
                    .dilation = axis.dilation,
                    .pad = axis.pad_before.value()};
  });
  return {.batch = window.batch.value(),
          .input_channels = window.input_channels.value(),
          .output_channels = window.output_channels.value(),
          .z = axes[0],
          .y = axes[1],
          .x = axes[2]};
}

ConvShape upright(ConvShape shape) {
  if (shape.y.is_trivial()) std::swap(shape.y, shape.x);
  return shape;
}

}  // namespace pirogue::jit
