// Paddle's own ops are symmetric, and only Paddle 2 runs them reliably. The rest is arithmetic on the same weights.

#include <algorithm>

#include "dialects/paddle/export/raising.h"
#include "dialects/paddle/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_quantization.h"
#include "dialects/tensor/quantization.h"
#include "pir/walk.h"

namespace pirogue::paddle {
namespace {

constexpr double kLargestLevel = 127;

/// Builds `quantize_linear` or `dequantize_linear` for 8 bits with the step sizes `steps`, if it can express the op.
std::optional<Term> linear(Raising& r, std::string_view type, const Term& x, const Weight* steps) {
  const auto granularity = tensor::granularity_of(r.op());
  const Weight* zeros = r.op().operand(2)->constant();
  if (r.era() != Era::Paddle2 || !granularity || granularity->kind == tensor::Granularity::kPerBlock ||
      granularity->axis > 1 || !steps || steps->dtype() != DType::F32 || !zeros ||
      std::ranges::any_of(zeros->floats(), std::identity())) {
    return std::nullopt;
  }
  Floats scales = steps->floats();
  for (double& scale : scales) scale *= kLargestLevel;
  if (!std::ranges::all_of(scales, [](double scale) { return scale > 1e-30 && scale < 1e30; })) return std::nullopt;
  const Shape shape = {std::ssize(scales)};
  return r.paddle(type,
                  {{"X", x},
                   {"Scale", tensor::constant(r, Tensor::of_floats(DType::F32, shape, scales))},
                   {"ZeroPoint", tensor::constant(r, Tensor::of_ints(DType::I32, shape, Ints(scales.size())))}},
                  {{"quant_axis", scales.size() == 1 ? -1 : granularity->axis}});
}

// Rounding the scale to Paddle's convention may round a near-tie the other way, so only pairs are written as such.
Terms quantize(Raising& r) {
  const auto is_dequantize = [](const Use& use) { return use.user->is(tensor::kDequantizeOp); };
  if (r.attr(kHalfToEvenAttr) && tensor::level_range(r.op()) == std::pair<int64_t, int64_t>(INT8_MIN, INT8_MAX) &&
      std::ranges::all_of(r.op().result()->uses(), is_dequantize)) {
    const Weight* steps = tensor::step_size(r.op());
    if (const auto levels = linear(r, "quantize_linear", r.operand(), steps)) return {levels->cast(r.attr(kToAttr))};
  }
  return {tensor::quantize_by_arithmetic(r, r.op())};
}

/// The float levels of a `quantize_linear` that `x` is a cast of, or else `x`.
Term uncast(const Term& x) {
  const Operation* cast = static_cast<Value*>(x)->producer();
  const bool is_cast = cast && (cast->is(kCastOp) || cast->is(tensor::kCastOp));
  return is_cast && cast->operand(0)->producer(kQuantizeLinearOp) ? x.with(cast->operand(0)) : x;
}

Terms dequantize(Raising& r) {
  if (r.operand().dtype() == DType::I8) {
    if (const auto real = linear(r, "dequantize_linear", uncast(r.operand()), r.op().operand(1)->constant())) {
      return {*real};
    }
  }
  return {tensor::dequantize_by_arithmetic(r, r.op())};
}

// Paddle has little arithmetic on 8 bits.
Terms unpack(Raising& r) {
  const Term bytes = r.operand().cast(DType::I32).unsqueeze({-1});
  const Term nibbles = tensor::concat({bytes % 16, bytes / 16}, -1).flatten(-2);
  return {(is_signed(r.attr(kToAttr)) ? (nibbles + 8) % 16 - 8 : nibbles).cast(r.attr(kToAttr))};
}

std::optional<Weight> folded(const Value* x) {
  if (x->constant()) return *x->constant();
  const Operation* op = x->producer();
  const auto shape = x->type().static_shape();
  if (!op || !shape || (!op->has(Trait::View) && !op->is(tensor::kCastOp))) return std::nullopt;
  const auto source = folded(op->operand(0));
  if (!source) return std::nullopt;
  if (source->dtype() == x->dtype()) return source->reshaped(*shape);
  // Per block there are many, which are smaller as they are.
  const bool is_list = std::ranges::count(*shape, 1) + 1 >= std::ssize(*shape);
  return is_list && is_float(x->dtype())
             ? std::optional<Weight>(Tensor::of_floats(x->dtype(), *shape, source->floats()))
             : std::nullopt;
}

}  // namespace

void fold_quantization_parameters(Block& body) {
  for (Operation* op : all_ops(body)) {
    if (!op->is(tensor::kQuantizeOp) && !op->is(tensor::kDequantizeOp)) continue;
    Builder b(*op);
    for (const size_t index : {1, 2}) {
      if (op->operand(index)->constant()) continue;
      if (const auto value = folded(op->operand(index))) op->set_operand(index, tensor::constant(b, *value));
    }
  }
}

RaisingRules quantization_rules() {
  return {{tensor::kQuantizeOp, quantize}, {tensor::kDequantizeOp, dequantize}, {tensor::kUnpackNibblesOp, unpack}};
}

}  // namespace pirogue::paddle
