#include "dialects/tensor/transforms/fold_scales.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

/// The weights of `layer`, with what feeds each output channel multiplied by its entry of `scales`. This is not left to
/// `fold-constants`, whose general kernels would take a fifth of a model's time to load.
///
/// Nothing if a channel's weights would overflow, or lose digits to underflow; or if a scale is so large that the terms
/// of a sum could overflow long before the sum does.
template <class Float>
std::optional<Tensor> scaled_weights(const Operation& layer, const Floats& scales) {
  using Limits = std::numeric_limits<Float>;
  constexpr double kMaxScale = 0x1p16;
  const Tensor weights = layer.operand(1)->constant()->load();
  const Shape& shape = weights.shape();
  const bool is_transposed = layer.is(kConvTransposeOp);
  const bool channels_lead = !is_transposed && (layer.is(kConvOp) || layer.attr(kTransposeRightAttr));
  const int64_t groups = is_transposed ? layer.attr(kGroupsAttr) : 1;
  const int64_t rows = channels_lead ? 1 : shape[0], channels = shape[channels_lead ? 0 : 1];
  const int64_t run = element_count(std::span(shape).subspan(channels_lead ? 1 : 2));
  Tensor scaled(weights.dtype(), shape);
  const auto* from = reinterpret_cast<const Float*>(weights.data());
  auto* to = reinterpret_cast<Float*>(scaled.data());
  std::vector<Float> largest(scales.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t channel = 0; channel < channels; ++channel, from += run) {
      const int64_t output = row / (rows / groups) * channels + channel;
      const auto scale = static_cast<Float>(scales[output]);
      to = std::transform(from, from + run, to, [=](Float weight) { return weight * scale; });
      largest[output] = std::transform_reduce(
          from, from + run, largest[output], [](Float a, Float b) { return std::max(a, b); },
          [](Float weight) { return std::abs(weight); });
    }
  }
  for (size_t i = 0; i < scales.size(); ++i) {
    const double scale = std::abs(scales[i]), most = largest[i] * scale;
    if (scale == 0) continue;
    const bool underflows = scale < 1 && largest[i] > 0 && most < Limits::min() / Limits::epsilon();
    if (underflows || most > Limits::max() || scale < Limits::min() || scale > kMaxScale) return std::nullopt;
  }
  return scaled;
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
    if ((!user->is(kMulOp) && !user->is(kAddOp)) || &user->block() != &layer.block()) break;
    Value* amount = other_operand(*user, current);
    if (!is_per_channel_constant(amount, layer) || !is_safe_amount(amount->constant()->load())) break;
    steps.push_back({user, amount});
    current = user->result();
  }
  return steps;
}

/// The product of the multiplications for each channel; empty if there is none.
Floats scales_of(const Operation& layer, const std::vector<Step>& steps) {
  Floats scales;
  for (const auto& [op, amount] : steps) {
    if (!op->is(kMulOp)) continue;
    const Floats factors = amount->constant()->floats();
    scales.resize(channels_of(layer)->count, 1);
    for (size_t i = 0; i < scales.size(); ++i) scales[i] *= factors[i % factors.size()];
  }
  return scales;
}

bool may_bias_overflow(const std::vector<Step>& steps) {
  double bound = 0;
  for (const auto& [op, amount] : steps) {
    double most = 0;
    for (const double x : amount->constant()->floats()) most = std::max(most, std::abs(x));
    bound = op->is(kMulOp) ? bound * most : bound + most;
    if (bound > std::numeric_limits<float>::max()) return true;
  }
  return false;
}

void fold_into(Operation& layer, const std::vector<Step>& steps) {
  if (may_bias_overflow(steps)) return;
  Rewriter b(*steps.back().op);
  b.set_origin(layer.describe());
  Values operands = layer.operands();
  if (const Floats scales = scales_of(layer, steps); !scales.empty()) {
    const auto weights =
        (operands[1]->dtype() == DType::F32 ? scaled_weights<float> : scaled_weights<double>)(layer, scales);
    if (!weights) return;
    operands[1] = constant(b, *weights);
  }
  Value* bias = nullptr;
  for (const auto& [op, amount] : steps) {
    bias = bias ? b(op->name(), {bias, amount}) : op->is(kAddOp) ? amount : nullptr;
  }
  Value* result = b(layer.name(), operands, layer.attrs());
  b.replace(bias ? b(kAddOp, {result, bias}) : result);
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
    const bool is_folded = steps.empty() || (steps.size() == 1 && steps[0].op->is(kAddOp));
    if (!is_folded && steps.back().op->is_used()) fold_into(*layer, steps);
  }
}

}  // namespace pirogue::tensor
