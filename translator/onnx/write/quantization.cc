// Quantised ops. What ONNX's own ops cannot express becomes arithmetic, on weights that keep their size.

#include "dialects/tensor/quantization.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_quantization.h"
#include "dialects/tensor/window.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

using tensor::Granularity;
using tensor::Term;
using tensor::Terms;

/// Adds blocks, and integers of 4 and 16 bits.
constexpr int64_t kBlocksOpset = 21;

const Value* under_views(const Value* x) {
  while (x->producer() && x->producer()->has(Trait::View)) x = x->producer()->operand(0);
  return x;
}

bool is_constant_within(const Value* x, double low, double high) {
  const auto fits = [&](double each) { return each >= low && each <= high && each == std::floor(each); };
  return x->constant() && std::ranges::all_of(x->constant()->floats(), fits);
}

/// Whether `dtype` holds a zero point exactly.
bool fits_in(DType dtype, const Value* zero) {
  zero = under_views(zero);
  if (zero->dtype() == dtype) return true;
  if (const Operation* cast = zero->producer(tensor::kCastOp)) {
    return size_of(zero->dtype()) >= sizeof(float) && fits_in(dtype, cast->operand(0));
  }
  const double count = std::ldexp(1, 8 * static_cast<int>(size_of(dtype))), low = is_signed(dtype) ? -count / 2 : 0;
  return is_constant_within(zero, low, low + count - 1);
}

bool has_one_element(const Value* x) { return x->type().has_rank() && product(x->type().dims()) == 1; }

/// Whether a QuantizeLinear or a DequantizeLinear takes the scale and the zero point of `op`.
bool has_linear_parameters(const Operation& op, DType levels, int64_t opset) {
  const auto granularity = tensor::granularity_of(op);
  if (!granularity || op.operand(1)->dtype() != DType::F32) return false;
  if (opset < kBlocksOpset && (granularity->kind == Granularity::kPerBlock || size_of(levels) == 2)) return false;
  if (levels == DType::I32) return is_constant_within(op.operand(2), 0, 0);
  return size_of(levels) <= 2 && fits_in(levels, op.operand(2));
}

/// Whether the DequantizeLinear nodes that use a `tensor.unpack_nibbles` can take 4 bits.
bool stays_packed(const Operation& unpack, int64_t opset) {
  const DType dtype = unpack.attr(kToAttr);
  const double low = is_signed(dtype) ? -8 : 0;
  return std::ranges::all_of(unpack.result()->uses(), [&](const Use& use) {
    return use.user->is(tensor::kDequantizeOp) && has_linear_parameters(*use.user, dtype, opset) &&
           is_constant_within(use.user->operand(2), low, low + 15);
  });
}

/// Two values to a byte, with each row starting on a new one.
Tensor packed_rows(const Ints& values, int64_t rows) {
  const int64_t length = rows == 0 ? 0 : std::ssize(values) / rows, width = (length + 1) / 2;
  Ints bytes(rows * width);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < length; ++i) bytes[row * width + i / 2] |= (values[row * length + i] & 15) << (i % 2 * 4);
  }
  return Tensor::of_ints(DType::U8, {rows, width}, bytes);
}

/// A constant in `dtype` and `shape`. One element is repeated.
Tensor filled_from(const Weight& given, DType dtype, const Shape& shape) {
  const Floats elements = given.floats();
  return Tensor::of_floats(dtype, shape, elements.size() == 1 ? Floats(element_count(shape), elements[0]) : elements);
}

/// The same, for an operand that need not be a constant.
Wire parameter(const Writing& c, size_t index, DType dtype, const Shape& shape) {
  if (const Weight* given = c.op.operand(index)->constant()) return c.w.constant(filled_from(*given, dtype, shape));
  Wire x = c[index].cast(dtype);
  if (c.type(index).static_shape() == shape) return x;
  return has_one_element(c.op.operand(index)) ? x.reshape({}).apply("Expand", {c.w.integers(shape)}) : x.reshape(shape);
}

Attributes attributes_for(const Writing& c, const Granularity& granularity) {
  if (granularity.kind == Granularity::kPerTensor) return {};
  if (granularity.kind == Granularity::kPerAxis) return {{"axis", granularity.axis}};
  return {{"axis", granularity.axis}, {"block_size", c.type().dim(granularity.axis).value()}};
}

Terms legalize_quantize(const Legalizing& c) {
  const DType to = c.attr(kToAttr);
  if (!c.attr(kHalfToEvenAttr) || !has_linear_parameters(c.op, to, c.opset)) {
    return {tensor::quantize_by_arithmetic(c.b, c.op)};
  }
  if (!c.attr(kMultipliesAttr)) return {};
  // Runtimes recognise a pair by its one scale. Dividing by it may round a near-tie the other way.
  const Attributes range = {{kRangeAttr, c.attr(kRangeAttr)}};
  if (const Weight* scale = tensor::step_size(c.op)) {
    return {tensor::quantize(c[0], {c.b, tensor::constant(c.b, *scale)}, c[2], to, range)};
  }
  return {tensor::quantize(c[0] * c[1], 1, c[2], to, range)};
}

Wires quantize(const Writing& c) {
  const Granularity granularity = tensor::granularity_of(c.op).value();
  const DType to = c.attr(kToAttr);
  const Wires inputs = {c[0], parameter(c, 1, DType::F32, granularity.shape), parameter(c, 2, to, granularity.shape)};
  const Wire levels = c.w.node("QuantizeLinear", inputs, attributes_for(c, granularity), {to})[0];
  const auto [low, high] = tensor::level_range(c.op);
  if (high - low + 1 == int64_t{1} << (8 * size_of(to))) return {levels};
  const Wire x = tensor::is_8_bits(to) ? levels : levels.computable();
  return {x.apply("Clip", {x.number(static_cast<double>(low)), x.number(static_cast<double>(high))}).cast(to)};
}

/// ONNX Runtime would fuse such weights with their matmul, and round its float activations to 8 bits.
bool is_only_quantized_operand(const Use& use) {
  return use.user->is(tensor::kMatmulOp) && use.index == 1 &&
         !under_views(use.user->operand(0))->producer(tensor::kDequantizeOp);
}

Terms legalize_dequantize(const Legalizing& c) {
  if (!has_linear_parameters(c.op, c[0].dtype(), c.opset) ||
      std::ranges::any_of(c.op.result()->uses(), is_only_quantized_operand)) {
    return {tensor::dequantize_by_arithmetic(c.b, c.op)};
  }
  // Reshape the packed constant instead, since runtimes cannot reshape 4 bits.
  const Operation* unpack = under_views(c[0])->producer(tensor::kUnpackNibblesOp);
  auto shape = c[0].type().static_shape();
  if (!unpack || unpack->result() == c.op.operand(0) || !unpack->operand(0)->constant() || !shape || shape->empty() ||
      shape->back() % 2 != 0) {
    return {};
  }
  shape->back() /= 2;
  const Term bytes(c.b, tensor::constant(c.b, unpack->operand(0)->constant()->reshaped(*shape)));
  return {tensor::dequantize(bytes.apply(tensor::kUnpackNibblesOp, {}, unpack->attrs()), c[1], c[2])};
}

Wires dequantize(const Writing& c) {
  const Granularity granularity = tensor::granularity_of(c.op).value();
  const Operation* unpack = c.op.operand(0)->producer(tensor::kUnpackNibblesOp);
  Wires inputs = {c[0], parameter(c, 1, DType::F32, granularity.shape)};
  if (unpack && stays_packed(*unpack, c.w.opset())) {
    const Ints zeros = filled_from(*c.op.operand(2)->constant(), DType::I8, granularity.shape).ints();
    inputs.push_back(c.w.packed_constant(packed_rows(zeros, 1), c[0].dtype, granularity.shape));
  } else {
    inputs.push_back(parameter(c, 2, c[0].dtype, granularity.shape));
  }
  return c.w.node("DequantizeLinear", inputs, attributes_for(c, granularity), {DType::F32});
}

Terms expanded(const Legalizing& c) { return tensor::terms_of(c.b, c.op.def().expand(c.b, c.op)); }

Terms legalize_unpack(const Legalizing& c) {
  return c.opset >= kBlocksOpset && c.op.operand(0)->constant() ? Terms() : expanded(c);
}

Wires unpack(const Writing& c) {
  const DType to = c.attr(kToAttr);
  const Wire packed = c.w.packed_constant(c.op.operand(0)->constant()->load(), to, c.result().static_shape().value());
  return {stays_packed(c.op, c.w.opset()) ? packed : packed.apply("Cast", {}, {{"to", to}})};
}

/// ONNX Runtime takes one zero point for the activations, and does not multiply i8 by u8.
bool has_integer_node(const Legalizing& c) {
  using enum tensor::IntegerOperand;
  const DType x = c[kActivations].dtype(), weights = c[kWeights].dtype();
  return (x == DType::U8 || weights == DType::I8) && has_one_element(c[kActivationZero]) &&
         fits_in(x, c[kActivationZero]) && fits_in(weights, c[kWeightZero]) && c[kWeightZero].type().static_shape();
}

Terms legalize_integer_matmul(const Legalizing& c) {
  return has_integer_node(c) && (has_one_element(c[tensor::kWeightZero]) || c[tensor::kWeightZero].rank() == 1)
             ? Terms()
             : expanded(c);
}

Terms legalize_integer_conv(const Legalizing& c) {
  const Ints& dilations = c.attr(kDilationsAttr);
  const bool is_dilated = std::ranges::any_of(dilations, [](int64_t each) { return each != 1; });
  const bool is_plain = c.attr(kLayoutAttr) == tensor::kChannelsFirst && (!is_dilated || !c.attr(kSamePaddingAttr));
  return is_plain && has_integer_node(c) ? Terms() : expanded(c);
}

/// Adds the bias, which has `trailing` axes after its own.
Wires finished(const Writing& c, const Wire& acc, size_t trailing) {
  if (c.operands.size() <= tensor::kIntegerBias) return {acc.cast(c.attr(kToAttr))};
  Ints shape(trailing + 1, 1);
  shape[0] = -1;
  return {
      (acc + (trailing == 0 ? c[tensor::kIntegerBias] : c[tensor::kIntegerBias].reshape(shape))).cast(c.attr(kToAttr))};
}

Wires integer_matmul(const Writing& c) {
  using enum tensor::IntegerOperand;
  const Shape columns =
      has_one_element(c.op.operand(kWeightZero)) ? Shape() : c.type(kWeightZero).static_shape().value();
  const Wires inputs = {c[kActivations], c[kWeights], parameter(c, kActivationZero, c[kActivations].dtype, {}),
                        parameter(c, kWeightZero, c[kWeights].dtype, columns)};
  return finished(c, c.w.node("MatMulInteger", inputs, {}, {DType::I32})[0], 0);
}

Wires integer_conv(const Writing& c) {
  using enum tensor::IntegerOperand;
  const size_t axes = c.attr(kStridesAttr).size();
  const Wire zero = parameter(c, kActivationZero, c[kActivations].dtype, {});
  const auto convolved = [&](const Wire& filter, const Wire& filter_zero) {
    return c.w.node("ConvInteger", {c[kActivations], filter, zero, filter_zero}, convolution_attributes(c),
                    {DType::I32})[0];
  };
  const Wire& filter = c[kWeights];
  const Value* filter_zero = c.op.operand(kWeightZero);
  if (has_one_element(filter_zero)) {
    return finished(c, convolved(filter, parameter(c, kWeightZero, filter.dtype, {})), axes);
  }
  const Wire acc = convolved(filter, filter.number(0));
  if (is_constant_within(filter_zero, 0, 0)) return finished(c, acc, axes);
  // ONNX Runtime takes no zero point per channel, so subtract each one times the sum of the window.
  Ints shape(axes + 1, 1);
  shape[0] = -1;
  const Wire sums = convolved(filter.number(1).apply("Expand", {filter.shape()}), filter.number(0));
  return finished(c, acc - sums * c[kWeightZero].reshape(shape), axes);
}

/// The zero points of a `tensor.quantized_matmul`, packed as its weights are, if they are known.
std::optional<Tensor> packed_zeros(const Operation& matmul) {
  const auto [n, blocks, block_size, bits] = tensor::block_shape(matmul);
  const Value* zeros = matmul.operand(3);
  if (is_constant_within(zeros, 0, (1 << bits) - 1)) {
    return bits == 8 ? zeros->constant()->load() : packed_rows(zeros->constant()->ints(), n);
  }
  const Operation* slice = zeros->producer(tensor::kSliceOp);
  if (slice && tensor::known_elements(slice->operand(1)) == Ints{0} && slice->attr(kStepsAttr) == Ints{1}) {
    zeros = slice->operand(0);
  }
  const Operation* unpack = zeros->producer(tensor::kUnpackNibblesOp);
  const Weight* bytes = unpack && bits == 4 ? unpack->operand(0)->constant() : nullptr;
  return bytes && bytes->shape() == Shape{n, (blocks + 1) / 2} ? std::optional(bytes->load()) : std::nullopt;
}

Terms legalize_quantized_matmul(const Legalizing& c) {
  const bool has_k = c[0].type().has_rank() && c[0].type().dim(-1).is_constant();
  return has_k && (c.op.operands().size() == 3 || packed_zeros(c.op)) ? Terms() : expanded(c);
}

Wires quantized_matmul(const Writing& c) {
  const auto [n, blocks, block_size, bits] = tensor::block_shape(c.op);
  Wires inputs = c.operands;
  if (inputs.size() > 3) inputs[3] = c.w.constant(packed_zeros(c.op).value());
  return c.w.node("com.microsoft.MatMulNBits", inputs,
                  {{"K", c.type().dim(-1).value()},
                   {"N", n},
                   {"bits", bits},
                   {"block_size", block_size},
                   {"accuracy_level", c.attr(kInt8ActivationsAttr) ? 4 : 0}},
                  {DType::F32});
}

}  // namespace

Legalizations quantization_legalizations() {
  return {{tensor::kQuantizeOp, legalize_quantize},        {tensor::kDequantizeOp, legalize_dequantize},
          {tensor::kUnpackNibblesOp, legalize_unpack},     {tensor::kIntegerMatmulOp, legalize_integer_matmul},
          {tensor::kIntegerConvOp, legalize_integer_conv}, {tensor::kQuantizedMatmulOp, legalize_quantized_matmul}};
}

Rules quantization_rules() {
  return {{tensor::kQuantizeOp, quantize},        {tensor::kDequantizeOp, dequantize},
          {tensor::kUnpackNibblesOp, unpack},     {tensor::kIntegerMatmulOp, integer_matmul},
          {tensor::kIntegerConvOp, integer_conv}, {tensor::kQuantizedMatmulOp, quantized_matmul}};
}

}  // namespace pirogue::onnx
