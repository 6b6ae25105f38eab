#include "dialects/tensor/transforms/fold_scales.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/epilogue.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/rewriter.h"
#include "pir/walk.h"
#include "support/halves.h"
#include "support/magnitude.h"

namespace pirogue::tensor {
namespace {

/// The weights of `root`, with each output channel multiplied by its entry of `scales`. This is not left to
/// `fold-constants`, whose general kernels would take a fifth of a model's time to load.
///
/// Empty if a channel's weights would overflow, or lose digits to underflow; or if a scale is so large that the terms
/// of a sum could overflow long before the sum does; or if a matmul's weights would no longer fit a half type.
template <class Float>
std::optional<Tensor> scaled_weights(const Operation& root, const Floats& scales) {
  using Limits = std::numeric_limits<Float>;
  constexpr double kMaxScale = 0x1p16, kMinExact = Limits::min() / Limits::epsilon();
  const Tensor weights = root.operand(1)->constant()->load();
  const Shape& shape = weights.shape();
  const bool is_transposed = root.is(kConvTransposeOp);
  const bool channels_lead = !is_transposed && (root.is(kConvOp) || root.attr(kTransposeRightAttr));
  const int64_t groups = is_transposed ? root.attr(kGroupsAttr) : 1;
  const int64_t rows = channels_lead ? 1 : shape[0], channels = shape[channels_lead ? 0 : 1];
  const int64_t run = element_count(std::span(shape).subspan(channels_lead ? 1 : 2));
  Tensor scaled(weights.dtype(), shape);
  const auto* from = reinterpret_cast<const Float*>(weights.data());
  auto* to = reinterpret_cast<Float*>(scaled.data());
  // Of each channel. Its scan stops at the first weight that is safe from underflow.
  std::vector<Float> largest(scales.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t channel = 0; channel < channels; ++channel, from += run) {
      const int64_t output = row / (rows / groups) * channels + channel;
      const auto scale = static_cast<Float>(scales[output]);
      to = std::transform(from, from + run, to, [=](Float weight) { return weight * scale; });
      if (largest[output] * std::abs(scale) < kMinExact) {
        largest[output] = std::max(largest[output], largest_magnitude(from, run));
      }
    }
  }
  for (size_t i = 0; i < scales.size(); ++i) {
    const double scale = std::abs(scales[i]);
    const bool underflows = scale < 1 && largest[i] > 0 && largest[i] * scale < kMinExact;
    if (scale != 0 && (underflows || scale < Limits::min() || scale > kMaxScale)) return std::nullopt;
  }
  if (!std::isfinite(largest_magnitude(to - scaled.size(), scaled.size()))) return std::nullopt;
  if (root.is(kMatmulOp) && is_half(narrowest_exact_dtype(weights)) && !is_half(narrowest_exact_dtype(scaled)) &&
      weights.byte_size() >= kMinNarrowedBytes) {
    return std::nullopt;
  }
  return scaled;
}

/// One multiplication or addition by a per-channel constant.
struct Step {
  Operation* op;
  Value* amount;
  Floats elements;
};

// An infinite scale would turn zero weights into NaN.
std::vector<Step> steps_after(Operation& root) {
  std::vector<Step> steps;
  const auto ops = Epilogue::match(root, [&](const Epilogue& so_far, const Operation& op) {
    if ((!op.is(kMulOp) && !op.is(kAddOp)) || !so_far.is_chained(op)) return false;
    Value* amount = other_operand(op, so_far.result());
    if (!is_per_channel_constant(amount, root)) return false;
    steps.push_back({op.result()->producer(), amount, amount->constant()->floats()});
    return std::ranges::all_of(steps.back().elements, [](double x) { return std::isfinite(x); });
  });
  steps.resize(ops.size() - 1);
  return steps;
}

/// The product of the multiplications for each channel; empty if there is none.
Floats scales_of(const Operation& root, const std::vector<Step>& steps) {
  Floats scales;
  for (const Step& step : steps) {
    if (!step.op->is(kMulOp)) continue;
    scales.resize(channels_of(root).value().count, 1);
    for (size_t i = 0; i < scales.size(); ++i) scales[i] *= step.elements[i % step.elements.size()];
  }
  return scales;
}

bool may_bias_overflow(const std::vector<Step>& steps) {
  double bound = 0;
  for (const Step& step : steps) {
    const double largest = largest_magnitude(step.elements.data(), std::ssize(step.elements));
    bound = step.op->is(kMulOp) ? bound * largest : bound + largest;
    if (bound > std::numeric_limits<float>::max()) return true;
  }
  return false;
}

void fold_into(Operation& root, const std::vector<Step>& steps) {
  if (may_bias_overflow(steps)) return;
  Rewriter b(*steps.back().op);
  b.set_origin(root.describe());
  Values operands = root.operands();
  if (const Floats scales = scales_of(root, steps); !scales.empty()) {
    // The scaled copy of a large weight that has other users would be held beside it.
    constexpr size_t kMaxCopiedBytes = size_t{256} << 10;
    if (!operands[1]->sole_user() && operands[1]->constant()->byte_size() > kMaxCopiedBytes) return;
    const auto weights =
        (operands[1]->dtype() == DType::F32 ? scaled_weights<float> : scaled_weights<double>)(root, scales);
    if (!weights) return;
    operands[1] = constant(b, *weights);
  }
  Value* bias = nullptr;
  for (const Step& step : steps) {
    bias = bias ? b(step.op->name(), {bias, step.amount}) : step.op->is(kAddOp) ? step.amount : nullptr;
  }
  Value* result = b(root.name(), operands, root.attrs());
  b.replace(bias ? b(kAddOp, {result, bias}) : result);
}

}  // namespace

void fold_scales(Program& program) {
  std::vector<Operation*> roots;
  for_each_open_block(program.body(), [&](Block& block) {
    for (Operation& op : block) {
      if (!channels_of(op) || !op.operand(1)->constant()) continue;
      // Half types would round the weights a second time.
      if (const DType dtype = op.operand(1)->dtype(); is_float(dtype) && !is_half(dtype)) roots.push_back(&op);
    }
  });
  for (Operation* root : roots) {
    const std::vector<Step> steps = steps_after(*root);
    const bool is_folded = steps.empty() || (steps.size() == 1 && steps[0].op->is(kAddOp));
    if (!is_folded && steps.back().op->is_used()) fold_into(*root, steps);
  }
}

}  // namespace pirogue::tensor
