// Ops on 8-bit tensors: the operator form, and the dynamic form.

#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/quantization.h"
#include "translator/onnx/read/softmax.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/windows.h"

namespace pirogue::onnx::reading {
namespace {

/// A list of parameters, one for each row, becomes a column.
Term per_row(const Term& given) { return given.rank() == 1 ? given.unsqueeze({1}) : given; }
Term scale_in(const Call& c, size_t input) { return parameter(c[input]).cast(DType::F32); }

/// Scales the accumulators to the output's levels. `zero` is the input that holds the output's zero point.
Term requantized(const Call& c, const Term& acc, const Term& multiplier, size_t zero) {
  return tensor::quantize(acc.cast(DType::F32), multiplier, parameter(c[zero]), c[zero].dtype(),
                          {{kMultipliesAttr, true}});
}

Terms matmul_integer(Call& c) {
  return {c[0].apply(tensor::kIntegerMatmulOp, {c[1], per_row(zero_point(c, 2)), zero_point(c, 3)})};
}

Terms conv_integer(Call& c) { return {convolved(c, c[0], c[1], {as_scalar(zero_point(c, 2)), zero_point(c, 3)})}; }

Terms linear_matmul(Call& c) {
  const Term acc = c[0].apply(tensor::kIntegerMatmulOp, {c[3], per_row(zero_point(c, 2)), zero_point(c, 5)});
  return {requantized(c, acc, per_row(scale_in(c, 1)) * scale_in(c, 4) / scale_in(c, 6), 7)};
}

/// Applies a function of channels-first images.
Term channels_first(const Call& c, const Term& x, const std::function<Term(const Term&)>& function) {
  return c.flag("channels_last") ? function(x.move_axis(-1, 1)).move_axis(1, -1) : function(x);
}

Terms linear_conv(Call& c) {
  return {channels_first(c, c[0], [&](const Term& x) {
    Terms operands = {as_scalar(zero_point(c, 2)), zero_point(c, 5)};
    if (c.has(8)) operands.push_back(c[8]);
    const Term acc = convolved(c, x, c[3], operands);
    const Term multiplier = as_scalar(c[1]) * parameter(c[4]) / as_scalar(c[6]);
    return requantized(c, acc, multiplier.rank() == 0 ? multiplier : along_channels(multiplier.flatten(), acc), 7);
  })};
}

Terms gemm(Call& c) {
  const auto matrix = [&](size_t input, std::string_view flag) {
    return c.flag(flag) ? c[input].transpose({1, 0}) : c[input].with_rank(2);
  };
  Terms operands = {matrix(3, "transB"), as_scalar(zero_point(c, 2)), zero_point(c, 5)};
  const bool is_row = c.has(6) && c[6].rank() <= 1;
  if (is_row) operands.push_back(c[6]);
  Term acc = matrix(0, "transA").apply(tensor::kIntegerMatmulOp, operands);
  if (c.has(6) && !is_row) acc = acc + c[6];
  const Term scale = c.real("alpha", 1) * as_scalar(c[1]) * parameter(c[4]);
  if (!c.has(7) && !c.has(8)) return {acc.cast(DType::F32) * scale};
  return {requantized(c, acc, scale / as_scalar(c[7]), 8)};
}

Term biased(const Call& c, size_t input, const Term& y) { return c.has(input) ? y + y.like(c[input]) : y; }

Terms dynamic_quantize_matmul(Call& c) {
  return {biased(c, 4, dequantized_matmul(quantized_dynamically(c[0]), {c[1], parameter(c[2]), zero_point(c, 3)}))};
}

Terms matmul_integer_to_float(Call& c) {
  const Term y =
      dequantized_matmul({c[0], parameter(c[2]), zero_point(c, 4)}, {c[1], parameter(c[3]), zero_point(c, 5)});
  return {c[2].like(biased(c, 6, y))};
}

/// The real numbers of the input `first`, which its scale and its zero point follow.
Term real_input(const Call& c, size_t first) {
  return tensor::dequantize(c[first], as_scalar(c[first + 1]), as_scalar(zero_point(c, first + 2)));
}

/// The zero point follows the input `scale`. The input `like` has the output's dtype.
Terms quantized_output(const Call& c, const Term& y, size_t scale, size_t like = 0) {
  return {tensor::quantize(y, as_scalar(c[scale]), as_scalar(zero_point(c, scale + 1)), c[like].dtype())};
}

Terms add(Call& c) { return quantized_output(c, real_input(c, 0) + real_input(c, 3), 6); }
Terms mul(Call& c) { return quantized_output(c, real_input(c, 0) * real_input(c, 3), 6); }
Terms logistic(Call& c) { return quantized_output(c, sigmoid(real_input(c, 0)), 3); }
Terms where(Call& c) { return quantized_output(c, select(c[0], real_input(c, 1), real_input(c, 4)), 7, 1); }

Terms leaky_relu(Call& c) {
  return quantized_output(c, real_input(c, 0).apply(tensor::kPreluOp, {c.real("alpha", 0.01F)}), 3);
}

/// The standard op whose name follows `QLinear`, with the same attributes.
Terms pool(Call& c) {
  const Row& row = table().at({"", std::string_view(c.type()).substr(std::string_view("QLinear").size())});
  const auto pooled = [&](const Term& x) {
    Call standard = c.with_inputs({x});
    return row.translate(standard)[0];
  };
  return quantized_output(c, channels_first(c, real_input(c, 0), pooled), 3);
}

Terms concatenate(Call& c) {
  Terms parts = {real_input(c, 2)};
  for (size_t first = 5; first < c.input_count(); first += 3) parts.push_back(real_input(c, first));
  return quantized_output(c, concat(parts, c.integer("axis")), 0, 2);
}

// ONNX Runtime multiplies by the whole part of the inverse scale.
Terms linear_softmax(Call& c) {
  const Term x = real_input(c, 0);
  const int64_t axis = c.integer("axis", -1);
  const Term y = c.integer("opset") < 13 ? softmax(x.flatten(axis), -1).reshape({x.shape()}) : softmax(x, axis);
  return {requantized(c, y, floor(1 / as_scalar(c[3])), 4)};
}

}  // namespace

Rows quantized_layer_rows() {
  constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"MatMulInteger", matmul_integer, 4},
      {"ConvInteger", conv_integer, 4, kWindow},
      {"QLinearMatMul", linear_matmul, 8},
      {"QLinearConv", linear_conv, 9, kWindow},
      {"QLinearConv", linear_conv, 9, "auto_pad dilations group kernel_shape pads strides channels_last", kMicrosoft},
      {"QGemm", gemm, 9, "alpha transA transB", kMicrosoft},
      {"DynamicQuantizeMatMul", dynamic_quantize_matmul, 5, "", kMicrosoft},
      {"MatMulIntegerToFloat", matmul_integer_to_float, 7, "", kMicrosoft},
      {"QLinearAdd", add, 8, "", kMicrosoft},
      {"QLinearMul", mul, 8, "", kMicrosoft},
      {"QLinearSigmoid", logistic, 5, "", kMicrosoft},
      {"QLinearLeakyRelu", leaky_relu, 5, "alpha", kMicrosoft},
      {"QLinearWhere", where, 9, "", kMicrosoft},
      {"QLinearAveragePool", pool, 5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
       kMicrosoft},
      {"QLinearGlobalAveragePool", pool, 5, "channels_last", kMicrosoft},
      {"QLinearConcat", concatenate, kAny, "axis", kMicrosoft},
      {"QLinearSoftmax", linear_softmax, 5, "axis opset", kMicrosoft}};
}

}  // namespace pirogue::onnx::reading
