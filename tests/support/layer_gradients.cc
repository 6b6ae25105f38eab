#include "tests/support/layer_gradients.h"

#include <gmock/gmock.h>

#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

std::string attributes_of(const std::string& op) { return op.substr(op.find('{')); }

/// Two shapes of %a and of any other input, each with a %dy of the shape that `forward` gives.
std::vector<NamedTensors> calls_with_gradients(const std::string& forward) {
  std::vector<NamedTensors> calls = two_shapes(forward);
  for (NamedTensors& inputs : calls) {
    const Tensor y = compile_plainly(forward).run(inputs)[0];
    inputs["dy"] = random_tensor(y.shape(), 7, y.dtype());
  }
  return calls;
}

/// The declaration of %dy, with a symbol for each size.
std::string gradient_input(const std::vector<NamedTensors>& calls) {
  const Tensor& dy = calls[0].at("dy");
  Dims dims;
  for (size_t axis = 0; axis < dy.shape().size(); ++axis) dims.push_back(Dim::symbol(fmt::format("Y{}", axis)));
  return "%dy: " + Type::of(dy).with_dims(dims).str();
}

/// A program of the gradient `op` of `layer`, for one call: it is given the sizes of what it is the gradient for.
std::string gradient_text(const Layer& layer, const std::string& op, const NamedTensors& call,
                          bool has_constant_filter) {
  const bool is_of_filter = op == "conv_filter_gradient",
             is_last = !is_of_filter && layer.op.find("nhwc") != std::string::npos;
  const Shape& shape = call.at(is_of_filter ? "b" : "a").shape();
  const Ints sizes(shape.begin() + (is_last ? 1 : 2), shape.end() - (is_last ? 1 : 0));
  std::string attributes = attributes_of(layer.op), inputs = "%dy: " + Type::of(call.at("dy")).str();
  if (layer.op.starts_with("tensor.conv_transpose")) attributes.insert(1, "transposed = true, ");
  const Tensor& other = call.at(is_of_filter ? "a" : "b");
  if (!has_constant_filter) inputs += ", %other: " + Type::of(other).str();
  return program_text(inputs,
                      (has_constant_filter ? constant_line("other", other) : "") +
                          constant_line("sizes", i64({std::ssize(sizes)}, sizes)) +
                          fmt::format("%out = tensor.{} %dy, %other, %sizes {}\ncf.return %out", op, attributes));
}

std::vector<NamedTensors> calls_of(const Layer& layer, DType dtype) {
  return calls_with_gradients(
      one_op_text(layer.op, {in_dtype(layer.input, dtype), Type::of_shape(dtype, layer.weights).str()}));
}

}  // namespace

std::vector<Layer> convolutions() {
  std::vector<Layer> all = layers();
  std::erase_if(all, [](const Layer& layer) { return !layer.op.starts_with("tensor.conv"); });
  // clang-format off
  all.insert(all.end(), {
    {"PixelsLeftOver", "tensor.conv {strides = [3, 4]}", "f32[N, 16, H, W]", {32, 16, 2, 2}},
    {"StridedPointwise", "tensor.conv {strides = [2, 2]}", "f32[N, 16, H, W]", {24, 16, 1, 1}},
    {"StridedPointwiseOfFewChannels", "tensor.conv {strides = [2, 3]}", "f32[N, 3, 10, 18]", {8, 3, 1, 1}},
    {"StridedAndDilated", "tensor.conv {strides = [2, 2], dilations = [2, 2], pads = [2, 2, 2, 2]}", "f32[N, 8, H, W]", {8, 8, 3, 3}},
    {"GroupedWithUnevenPads", "tensor.conv {strides = [1, 1], groups = 2, pads = [2, 0, 0, 1]}", "f32[N, 6, H, W]", {4, 3, 3, 2}},
    {"TransposedPastItsPads", "tensor.conv_transpose {strides = [2, 3], output_padding = [1, 2]}", "f32[N, 8, H, W]", {8, 16, 3, 2}},
    {"TransposedDepthwise", "tensor.conv_transpose {strides = [2, 2], pads = [1, 1, 1, 1], groups = 8}", "f32[N, 8, H, W]", {8, 1, 4, 4}},
  });
  // clang-format on
  return all;
}

void check_convolution_gradients(const Layer& layer, const std::string& backend, DType dtype) {
  // A filter's gradient is a sum over every pixel.
  const Tolerance tolerance = {sums_in(dtype).relative, 1e-4};
  for (const NamedTensors& call : calls_of(layer, dtype)) {
    for (const auto& [op, name] : {std::pair{"conv_input_gradient", "b"}, {"conv_filter_gradient", "a"}}) {
      SCOPED_TRACE(op);
      const Tensor &dy = call.at("dy"), &other = call.at(name);
      expect_like_reference(
          gradient_text(layer, op, call, false), fmt::format("{} {} {}", backend, dtype, op),
          {{{"dy", dy}, {"other", other}}, {{"dy", dy}, {"other", random_tensor(other.shape(), 9, dtype)}}}, tolerance);
    }
  }
}

void check_gradient_by_constant_filter(const Layer& layer, const std::string& backend) {
  const NamedTensors call = calls_of(layer, DType::F32).back();
  expect_like_reference(gradient_text(layer, "conv_input_gradient", call, true), backend + " f32 conv_input_gradient",
                        {{{"dy", call.at("dy")}}}, kReorderedSums);
}

void check_pooling_gradient(const SingleOp& pooling, const std::string& backend, DType dtype) {
  const std::string type = in_dtype(pooling.operands[0], dtype);
  std::vector<NamedTensors> calls = calls_with_gradients(one_op_text(pooling.op, {type}));
  for (NamedTensors& inputs : calls) {
    Floats x = inputs.at("a").floats();
    for (double& element : x) element = std::round(element);
    inputs["a"] = Tensor::of_floats(dtype, inputs.at("a").shape(), x);
  }
  const std::string text =
      program_text(fmt::format("{}, %a: {}", gradient_input(calls), type),
                   fmt::format("%out = tensor.pool_gradient %dy, %a {}\ncf.return %out", attributes_of(pooling.op)));
  expect_like_reference(text, fmt::format("{} {} pool_gradient", backend, dtype), with_extremes(calls), sums_in(dtype));
}

std::string descent_text() {
  const auto variable = [](const std::string& name, const Shape& shape) {
    std::string line = constant_line(name, random_tensor(shape, shape[0]));
    const std::string head = "tensor.constant {";
    return line.replace(line.find(head), head.size(), fmt::format("cf.state {{name = \"{}\", ", name));
  };
  return program_text("%x: f32[N, 3, 8, 8]",
                      variable("first", {16, 3, 3, 3}) + variable("second", {16, 2, 2, 2}) +
                          constant_line("rate", f32({}, {1e-4})) + constant_line("two", i64({2}, {2, 2})) +
                          constant_line("three", i64({2}, {3, 3})) + constant_line("four", i64({2}, {4, 4})) + R"(
    %wide = tensor.conv %x, %first {strides = [1, 1], pads = [1, 1, 1, 1]}
    %narrow = tensor.pool %wide {kind = "max", kernel = [2, 2], strides = [2, 2]}
    %y = tensor.conv_transpose %narrow, %second {strides = [2, 2]}
    %squares = tensor.mul %y, %y
    %loss = tensor.reduce %squares {kind = "mean"}
    %of_second = tensor.conv_filter_gradient %y, %narrow, %two {strides = [2, 2], transposed = true}
    %of_narrow = tensor.conv_input_gradient %y, %second, %four {strides = [2, 2], transposed = true}
    %of_wide = tensor.pool_gradient %of_narrow, %wide {kind = "max", kernel = [2, 2], strides = [2, 2]}
    %of_first = tensor.conv_filter_gradient %of_wide, %x, %three {strides = [1, 1], pads = [1, 1, 1, 1]}
    %first_step = tensor.mul %of_first, %rate
    %second_step = tensor.mul %of_second, %rate
    %next_first = tensor.sub %first, %first_step
    %next_second = tensor.sub %second, %second_step
    cf.set_state %first, %next_first
    cf.set_state %second, %next_second
    cf.return %loss)");
}

void check_descent(const Strings& backends) {
  const std::string text = descent_text();
  const NamedTensors inputs = random_inputs(text, {{"N", 5}});
  const Executable model = compile(text, backends, {.threads = 3}), plain = compile_plainly(text);
  std::vector<std::vector<Tensor>> losses;
  NamedTensors half_way;
  for (int step = 0; step < 6; ++step) {
    if (step == 3) half_way = model.state();
    losses.push_back(model.run(inputs));
    EXPECT_THAT(losses.back(), AreCloseTo(plain.run(inputs), kReorderedSums)) << "step " << step;
  }
  EXPECT_LT(losses.back()[0].floats()[0], losses.front()[0].floats()[0] / 2);

  const Executable resumed = compile(text, backends, {.threads = 3});
  resumed.set_state(half_way);
  for (int step = 3; step < 6; ++step) EXPECT_THAT(resumed.run(inputs), AreCloseTo(losses[step], kExact));
  for (const auto& [name, value] : model.state()) {
    EXPECT_THAT(value, IsCloseTo(plain.state().at(name), kReorderedSums)) << name;
    EXPECT_THAT(resumed.state().at(name), IsCloseTo(value, kExact)) << name;
  }
}

}  // namespace pirogue::test
