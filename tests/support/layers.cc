#include "tests/support/layers.h"

#include "tests/support/op_case.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {

Tolerance sums_in(DType dtype) {
  return is_half(dtype) ? Tolerance{last_bit_of(dtype).relative, kReorderedSums.absolute} : kReorderedSums;
}

std::vector<NamedTensors> two_shapes(const std::string& text) {
  return {random_inputs(text, {{"N", 1}, {"H", 7}, {"W", 5}}, 1),
          random_inputs(text, {{"N", 3}, {"H", 6}, {"W", 19}}, 2)};
}

std::vector<NamedTensors> with_extremes(std::vector<NamedTensors> calls) {
  Tensor& x = calls.emplace_back(NamedTensors(calls.back())).begin()->second;
  Floats elements = x.floats();
  std::fill_n(elements.begin(), elements.size() / 16, -INFINITY);
  elements[elements.size() / 2] = INFINITY;
  for (size_t i = elements.size() * 3 / 4; i < elements.size(); i += 97) elements[i] = NAN;
  x = Tensor::of_floats(x.dtype(), x.shape(), elements);
  return calls;
}

std::string short_name_in(const std::string& op) {
  const size_t first = op.find('.') + 1;
  return op.substr(first, op.find(' ') - first);
}

std::string in_dtype(std::string text, DType dtype) {
  for (size_t at = 0; (at = text.find("f32", at)) != std::string::npos; ++at) text.replace(at, 3, name_of(dtype));
  return text;
}

std::vector<Layer> layers() {
  // clang-format off
  return {
    {"Conv", "tensor.conv {strides = [1, 1], pads = [1, 1, 1, 1]}", "f32[N, 3, H, W]", {19, 3, 3, 3}},
    {"Pointwise", "tensor.conv {strides = [1, 1]}", "f32[N, 17, H, W]", {33, 17, 1, 1}},
    {"UnevenPads", "tensor.conv {strides = [2, 1], pads = [0, 2, 1, 0]}", "f32[N, 5, H, W]", {7, 5, 3, 2}},
    {"SamePadding", "tensor.conv {strides = [2, 3], same_padding = true}", "f32[N, 5, H, W]", {7, 5, 3, 4}},
    {"Depthwise", "tensor.conv {strides = [2, 1], pads = [2, 2, 2, 2], groups = 19}", "f32[N, 19, H, W]", {19, 1, 5, 5}},
    {"DepthwiseTwice", "tensor.conv {strides = [1, 1], groups = 3}", "f32[N, 3, H, W]", {6, 1, 3, 3}},
    {"Grouped", "tensor.conv {strides = [1, 1], groups = 3}", "f32[N, 6, H, W]", {15, 2, 3, 3}},
    {"Dilated", "tensor.conv {strides = [1, 1], dilations = [2, 3], pads = [0, 0, 3, 3]}", "f32[N, 5, H, W]", {7, 5, 3, 3}},
    {"ChannelsLast", R"(tensor.conv {strides = [1, 1], layout = "nhwc"})", "f32[N, H, W, 5]", {7, 5, 3, 3}},
    {"Conv1d", "tensor.conv {strides = [2], pads = [1, 0]}", "f32[N, 5, W]", {7, 5, 3}},
    {"Conv3d", "tensor.conv {strides = [1, 2, 1]}", "f32[N, 3, 4, H, W]", {5, 3, 2, 3, 3}},
    {"Transposed", "tensor.conv_transpose {strides = [2, 2]}", "f32[N, 5, H, W]", {5, 19, 2, 2}},
    {"TransposedPadded", "tensor.conv_transpose {strides = [2, 3], pads = [1, 1, 2, 1], output_padding = [1, 1]}", "f32[N, 5, H, W]", {5, 3, 3, 4}},
    {"TransposedGrouped", "tensor.conv_transpose {strides = [2, 1], groups = 2, dilations = [1, 2]}", "f32[N, 6, H, W]", {6, 5, 3, 2}},
    {"Transposed1d", "tensor.conv_transpose {strides = [3]}", "f32[N, 5, W]", {5, 3, 2}},
    {"Transposed3d", "tensor.conv_transpose {strides = [2, 1, 2]}", "f32[N, 3, 2, H, W]", {3, 5, 2, 2, 3}},
    {"Matmul", "tensor.matmul", "f32[N, W, 37]", {37, 67}},
    {"MatmulLeftTransposed", "tensor.matmul {transpose_left = true}", "f32[N, 9, W]", {9, 7}},
    {"MatmulRightTransposed", "tensor.matmul {transpose_right = true}", "f32[W, 9]", {7, 9}},
    {"MatmulBroadcast", "tensor.matmul", "f32[N, 1, W, 9]", {5, 9, 7}},
    {"MatmulByVector", "tensor.matmul", "f32[N, W, 9]", {9}},
    {"MatmulOfVector", "tensor.matmul", "f32[9]", {3, 9, 7}},
  };
  // clang-format on
}

void check_with_constant_weights(const Layer& layer, const std::string& backend, DType dtype) {
  std::string call = layer.op + " ";
  call.insert(call.find(' '), " %x, %w");
  const std::string text =
      program_text("%x: " + in_dtype(layer.input, dtype),
                   constant_line("w", random_tensor(layer.weights, 1, dtype)) + "%y = " + call + "\ncf.return %y");
  expect_like_reference(text, fmt::format("{} {} {}", backend, dtype, short_name_in(layer.op)), two_shapes(text),
                        sums_in(dtype));
}

void check_with_weights_that_change(const Layer& layer, const std::string& backend) {
  const std::string text = one_op_text(layer.op, {layer.input, Type::of_shape(DType::F32, layer.weights).str()});
  std::vector<NamedTensors> calls = two_shapes(text);
  calls.push_back({{"a", calls[0].at("a")}, {"b", calls[1].at("b")}});
  expect_like_reference(text, backend + " f32 " + short_name_in(layer.op), calls, kReorderedSums);
}

std::vector<SingleOp> poolings() {
  // clang-format off
  return {
    {"MaxPool", R"(tensor.pool {kind = "max", kernel = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]})"},
    {"MaxPoolRoundingUp", R"(tensor.pool {kind = "max", kernel = [2, 2], strides = [2, 2], round_up = true})"},
    {"MeanPool", R"(tensor.pool {kind = "mean", kernel = [3, 2], strides = [2, 1], pads = [1, 1, 0, 1]})"},
    {"MeanPoolRoundingUp", R"(tensor.pool {kind = "mean", kernel = [3, 2], strides = [2, 2], round_up = true})"},
    {"MeanPoolCountingPads", R"(tensor.pool {kind = "mean", kernel = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], count_pads = true})"},
    {"SamePool", R"(tensor.pool {kind = "mean", kernel = [3, 3], strides = [2, 2], same_padding = true})"},
    {"Pool1d", R"(tensor.pool {kind = "max", kernel = [3], strides = [2]})", {"f32[N, 3, W]"}},
    {"MaxPool3d", R"(tensor.pool {kind = "max", kernel = [2, 3, 2], strides = [2, 1, 2], pads = [1, 1, 1, 1, 0, 0]})", {"f32[N, 3, 5, H, W]"}},
    {"Pool3d", R"(tensor.pool {kind = "mean", kernel = [2, 2, 3], strides = [1, 2, 2]})", {"f32[N, 3, 3, H, W]"}},
  };
  // clang-format on
}

}  // namespace pirogue::test
