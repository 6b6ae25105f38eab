// Convolutions.

#include <algorithm>

#include "dialects/tensor/margins.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/patches.h"
#include "translator/onnx/read/activations.h"
#include "translator/onnx/read/cases.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/windows.h"

namespace pirogue::onnx::reading {
namespace {

Term biased(const Call& c, size_t input, const Term& y) {
  return c.has(input) ? y + along_channels(y.like(c[input]), y) : y;
}

Terms conv(Call& c) { return {biased(c, 2, convolved(c, c[0], c[1]))}; }

// The fourth input is added before the activation.
Terms fused_conv(Call& c) {
  const Term y = c.has(3) ? conv(c)[0] + c[3] : conv(c)[0];
  if (!c.has("activation")) return {y};
  const std::string_view type =
      c.choice("activation", {"Relu", "Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "HardSigmoid", "Clip"});
  const Strings names = type == "Clip"          ? Strings{"min", "max"}
                        : type == "HardSigmoid" ? Strings{"alpha", "beta"}
                        : type == "LeakyRelu"   ? Strings{"alpha"}
                                                : Strings();
  Parameters parameters;
  for (size_t i = 0; i < names.size(); ++i) {
    const Floats& given = c.attr("activation_params", kReals).reals;
    if (given.size() != names.size()) c.refuse("activation_params");
    parameters.emplace_back(names[i], given[i]);
  }
  return {activated(c, y, type, parameters)};
}

Terms conv_transpose(Call& c) {
  const Term x = c[0];
  const Window window(c, kernel_of(c, c[1]));
  const int64_t count = window.count();
  const Ints extra = per_axis(c, kOutputPaddingAttr, count, 0);
  const auto spread = [&](const Ints& pads, const Ints& output_padding) {
    return x.apply(tensor::kConvTransposeOp, {c[1]},
                   {{kGroupsAttr, c.positive("group", 1)},
                    {kStridesAttr, window.strides},
                    {kDilationsAttr, window.dilations},
                    {kPadsAttr, pads},
                    {kOutputPaddingAttr, output_padding}});
  };
  Ints wanted = c.integers("output_shape");
  if (wanted.empty() && !window.is_same()) return {biased(c, 2, spread(window.paired_pads(), extra))};
  if (std::ssize(wanted) == count + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && std::ssize(wanted) != count) c.refuse("output_shape");
  const Term whole = spread({}, {});
  Terms before = {0, 0}, after = {0, 0};
  for (int64_t axis = 0; axis < count; ++axis) {
    const Term size = whole.size(2 + axis);
    const Term output = wanted.empty() ? x.size(2 + axis) * window.strides[axis] : x.integer(wanted[axis]);
    const Term total = max(size + extra[axis] - output, 0);
    const Term cut = window.auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    before.push_back(0 - cut);
    after.push_back(output + cut - size);
  }
  return {biased(c, 2, pad_with(whole, x.list(before), x.list(after), x.like(0)))};
}

Terms deform_conv(Call& c) {
  const Window window(c, kernel_of(c, c[1]));
  if (window.count() != 2) c.refuse_because("kernel_shape must have two axes");
  const Term x = c[0].with_rank(4).as_real();
  const Term y = deformed_conv(x, x.like(c[1]), window.places(x.sizes(2)), c[2], c.optional(4),
                               c.positive("offset_group", 1), c.positive("group", 1));
  return {c[0].like(biased(c, 3, y))};
}

Terms causal_conv_with_state(Call& c) {
  const Term x = c[0].with_rank(3), filter = c[1].widened(), length = x.size(2);
  const int64_t dilation = c.positive("dilation", 1);
  const Term taps = filter.size(2), memory = (taps - 1) * dilation;
  const Term all = concat({c.has(3) ? c[3] : x.filled({x.shape(0, 2), memory}, 0), x}, 2);
  const Term indices = (x.iota(taps) * dilation).unsqueeze({1}) + x.places(2);
  const Term y = biased(
      c, 2, (all.widened().take(indices, 2) * filter.transpose({0, 2, 1})).reduce(Reduction::Sum, {2}).squeeze({2}));
  return {x.like(c.choice("activation", {"none", "silu", "swish"}) == "none" ? y : y.apply(tensor::kSiluOp)),
          all.from(2, length)};
}

Terms col2im(Call& c) {
  constexpr int64_t kMaxAxes = 8;
  const Term x = c[0].with_rank(3);
  return by_last_size(c.translator(), c[1].flatten(), 1, kMaxAxes, [&](const Term& image, int64_t count) {
    Terms sizes, block;
    for (int64_t axis = 0; axis < count; ++axis) {
      sizes.push_back(image.at(axis));
      block.push_back(c[2].at(axis));
    }
    return Terms{sum_patches(x, pixel_table(sizes, Window(c, block).places(sizes)), sizes)};
  });
}

}  // namespace

Rows convolution_rows() {
  return {{"Conv", conv, 3, "auto_pad dilations group kernel_shape pads strides"},
          {"FusedConv", fused_conv, 4,
           "auto_pad dilations group kernel_shape pads strides activation activation_params", kMicrosoft},
          {"ConvTranspose", conv_transpose, 3,
           "auto_pad dilations group kernel_shape pads strides output_padding output_shape"},
          {"DeformConv", deform_conv, 5, "dilations group kernel_shape offset_group pads strides"},
          {"CausalConvWithState", causal_conv_with_state, 4, "activation dilation"},
          {"Col2Im", col2im, 3, "dilations pads strides"}};
}

}  // namespace pirogue::onnx::reading
