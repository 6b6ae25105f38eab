#include "translator/onnx/write/qdq_convolutions.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_quantization.h"
#include "dialects/tensor/quantization.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::onnx {
namespace {

/// The only user of `x`, if it is such an op and `x` is its first operand.
Operation* followed_by(const Value* x, OpName name) {
  Operation* user = x->sole_user();
  return user && user->is(name) && user->operand(0) == x ? user : nullptr;
}

/// Element `index` of a list that may have one element for all.
double at(const Floats& elements, size_t index) { return elements[index % elements.size()]; }

void fold_integer_bias(Operation& sum) {
  const Value* bias = sum.operand(1);
  while (bias->producer() && bias->producer()->has(Trait::View)) bias = bias->producer()->operand(0);
  const Operation* op = bias->producer(tensor::kDequantizeOp);
  const auto shape = sum.operand(1)->type().static_shape();
  if (!op || !shape || !std::ranges::all_of(op->operands(), &Value::constant)) return;
  if (op->operand(0)->dtype() != DType::I32 || bias->type().rank() != 1 || !tensor::granularity_of(*op)) return;
  const Floats scales = op->operand(1)->constant()->floats(), zeros = op->operand(2)->constant()->floats();
  Floats elements = op->operand(0)->constant()->floats();
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = (elements[i] - at(zeros, i)) * at(scales, i);
  Builder b(sum);
  sum.set_operand(1, tensor::constant(b, Tensor::of_floats(DType::F32, *shape, elements)));
}

/// Folds a multiplication by a constant per channel into the scales of the filter.
void fold_factor(Operation& conv, Operation& product) {
  // ONNX Runtime rounds the bias to i32, in units of the product of the two scales.
  constexpr double kMaxBias = 0x1p30;
  const Operation& weights = *conv.operand(1)->producer();
  const auto granularity = tensor::granularity_of(weights);
  const auto input_scale = tensor::constant_number(conv.operand(0)->producer()->operand(1));
  if (!granularity || granularity->kind == tensor::Granularity::kPerBlock || granularity->axis != 0 || !input_scale ||
      !weights.operand(1)->constant() || !conv.operand(1)->sole_user() ||
      !tensor::is_per_channel_constant(product.operand(1), conv)) {
    return;
  }
  const Operation* sum = followed_by(product.result(), tensor::kAddOp);
  const Floats biases =
      sum && tensor::is_per_channel_constant(sum->operand(1), conv) ? sum->operand(1)->constant()->floats() : Floats{0};
  const Floats given = weights.operand(1)->constant()->floats(), factors = product.operand(1)->constant()->floats();
  Shape shape(conv.attr(kStridesAttr).size() + 2, 1);
  shape[0] = tensor::channels_of(conv).value().count;
  Floats scales(shape[0]);
  for (size_t i = 0; i < scales.size(); ++i) {
    scales[i] = round_to(DType::F32, at(given, i) * at(factors, i));
    if (!std::isfinite(scales[i]) || std::abs(at(biases, i)) >= kMaxBias * std::abs(scales[i] * *input_scale)) return;
  }
  Builder b(conv);
  Value* scale = tensor::constant(b, Tensor::of_floats(DType::F32, shape, scales));
  conv.set_operand(1, b(tensor::kDequantizeOp, {weights.operand(0), scale, weights.operand(2)}));
  Rewriter(product).replace(conv.result());
}

/// Runtimes absorb a ReLU only if the zero point is the lowest level, which 0 is in u8.
void make_unsigned(Operation& quantize) {
  const auto [low, high] = tensor::level_range(quantize);
  const std::vector<Use> uses = quantize.result()->uses();
  const auto is_symmetric = [](const Use& use) {
    return use.user->is(tensor::kDequantizeOp) && tensor::constant_number(use.user->operand(2)) == 0;
  };
  if (quantize.attr(kToAttr) != DType::I8 || low > 0 || high < 0 || tensor::constant_number(quantize.operand(2)) != 0 ||
      tensor::constant_number(quantize.operand(1)).value_or(0) <= 0 || !std::ranges::all_of(uses, is_symmetric)) {
    return;
  }
  Attributes attributes = quantize.attrs();
  attributes.insert(attributes.end(), {{kToAttr, DType::U8}, {kRangeAttr, Ints{0, high}}});
  Value* levels = Builder(quantize)(tensor::kQuantizeOp, quantize.operands(), attributes);
  for (const Use& use : uses) use.user->set_operand(use.index, levels);
}

bool is_qdq_convolution(const Operation& op) {
  return op.is(tensor::kConvOp) && op.result()->dtype() == DType::F32 && tensor::channels_of(op) &&
         op.operand(0)->producer(tensor::kDequantizeOp) && op.operand(1)->producer(tensor::kDequantizeOp);
}

}  // namespace

void arrange_qdq_convolutions(Block& body) {
  std::vector<Operation*> convolutions = all_ops(body);
  std::erase_if(convolutions, [](const Operation* op) { return !is_qdq_convolution(*op); });
  for (Operation* conv : convolutions) {
    if (Operation* product = followed_by(conv->result(), tensor::kMulOp)) fold_factor(*conv, *product);
    Operation* sum = followed_by(conv->result(), tensor::kAddOp);
    if (sum) fold_integer_bias(*sum);
    const Operation* relu = followed_by((sum ? sum : conv)->result(), tensor::kReluOp);
    if (Operation* quantize = relu ? followed_by(relu->result(), tensor::kQuantizeOp) : nullptr) {
      make_unsigned(*quantize);
    }
  }
}

}  // namespace pirogue::onnx
