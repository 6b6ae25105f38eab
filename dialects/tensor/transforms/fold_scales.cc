#include "dialects/tensor/transforms/fold_scales.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/tensor.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

/// `weights`, with what feeds each output channel multiplied by its entry of `scale`, which has rank 1.
Value* scale_weights(Builder& b, const Operation& layer, Value* scale) {
  Value* weights = layer.operand(1);
  const Shape& shape = weights->constant()->shape();
  if (layer.is("tensor.conv_transpose")) {
    const int64_t groups = layer.attr("groups").as_int();
    Value* grouped = b("tensor.reshape", {weights, sizes(b, {groups, shape[0] / groups, shape[1], -1})});
    Value* each = b("tensor.broadcast", {scale, sizes(b, {groups * shape[1]})});
    Value* scaled = b("tensor.mul", {grouped, b("tensor.reshape", {each, sizes(b, {groups, 1, shape[1], 1})})});
    return b("tensor.reshape", {scaled, sizes(b, shape)});
  }
  const bool channels_lead = layer.is("tensor.conv") || layer.attr("transpose_right").as_bool();
  return b("tensor.mul", {weights, along_axis(b, scale, channels_lead ? 0 : 1, std::ssize(shape))});
}

/// One multiplication or addition by a constant.
struct Step {
  Operation* op;
  Value* amount;
};

// An infinite scale would turn zero weights into NaN; half types would round the weights a second time.
bool is_safe_amount(const Tensor& amount) {
  return !is_half(amount.dtype()) && is_float(amount.dtype()) &&
         std::ranges::all_of(amount.floats(), [](double x) { return std::isfinite(x); });
}

std::vector<Step> steps_after(const Operation& layer) {
  std::vector<Step> steps;
  const Value* current = layer.result();
  while (Operation* user = current->sole_user()) {
    if ((!user->is("tensor.mul") && !user->is("tensor.add")) || &user->block() != &layer.block()) break;
    Value* amount = other_operand(*user, current);
    if (!is_per_channel_constant(amount, layer) || !is_safe_amount(*amount->constant())) break;
    steps.push_back({user, amount});
    current = user->result();
  }
  return steps;
}

void fold_into(Operation& layer, const std::vector<Step>& steps) {
  Rewriter b(*steps.back().op);
  b.set_origin(layer.describe());
  Value *scale = nullptr, *bias = nullptr;
  for (const auto& [op, amount] : steps) {
    if (bias) bias = b(op->name(), {bias, amount});
    if (op->is("tensor.mul")) {
      scale = scale ? b("tensor.mul", {scale, amount}) : amount;
    } else if (!bias) {
      bias = amount;
    }
  }
  Values operands = layer.operands();
  if (scale) operands[1] = scale_weights(b, layer, b("tensor.flatten", {scale}));
  Value* result = b(layer.name(), operands, layer.attrs());
  b.replace(bias ? b("tensor.add", {result, bias}) : result);
}

}  // namespace

void fold_scales(Program& program) {
  std::vector<Operation*> layers;
  for_each_open_block(program.body(), [&](Block& block) {
    for (Operation& op : block) {
      if (channels_of(op) && op.operand(1)->constant()) layers.push_back(&op);
    }
  });
  for (Operation* layer : layers) {
    const std::vector<Step> steps = steps_after(*layer);
    const bool is_folded = steps.empty() || (steps.size() == 1 && steps[0].op->is("tensor.add"));
    if (!is_folded && steps.back().op->is_used()) fold_into(*layer, steps);
  }
}

}  // namespace pirogue::tensor
