#include "kernels/onednn/epilogue.h"

#include <algorithm>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/epilogue.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "support/halves.h"

namespace pirogue::onednn {
namespace {

using Step = Epilogue::Step;
using enum dnnl::algorithm;

constexpr size_t kMaxEpilogueOps = 8;

/// The value of a constant of rank 0.
std::optional<float> number_in(const Value* operand) {
  const auto number =
      operand->constant() && operand->type().rank() == 0 ? tensor::constant_number(operand) : std::nullopt;
  return number ? std::optional(static_cast<float>(*number)) : std::nullopt;
}

std::optional<Step> arithmetic_step(const Operation& op, const Value* x) {
  const Value* other = tensor::other_operand(op, x);
  if (const auto number = number_in(other)) {
    return op.is(tensor::kMulOp) ? Step{eltwise_linear, *number, 0} : Step{eltwise_linear, 1, *number};
  }
  if (op.is(tensor::kAddOp) && provably_same_shape(other->type(), x->type())) {
    return Step{.algorithm = binary_add, .residual = other};
  }
  return std::nullopt;
}

/// What `op` does to `x`, as a post-op.
std::optional<Step> step_for(const Operation& op, const Value* x) {
  const auto attr = [&](std::string_view name) { return static_cast<float>(op.attr(name).as_float()); };
  if (op.is(tensor::kAddOp) || op.is(tensor::kMulOp)) return arithmetic_step(op, x);
  if (op.operands().empty() || op.operand(0) != x) return std::nullopt;
  // oneDNN's ReLU, clamp and sigmoids turn NaN into a number, and its exact GELU overflows. A fusion applies those.
  if (op.is(tensor::kTanhOp)) return Step{eltwise_tanh};
  if (op.is(tensor::kSiluOp)) return Step{eltwise_swish, 1};
  if (op.is(tensor::kGeluOp) && op.attr(kApproximateAttr)) return Step{eltwise_gelu_tanh};
  if (op.is(tensor::kHardSwishOp)) return Step{eltwise_hardswish, attr(kSlopeAttr), attr(kOffsetAttr)};
  if (op.is(tensor::kPreluOp)) {
    if (const auto slope = number_in(op.operand(1)); slope && *slope != 0) return Step{eltwise_relu, *slope};
  }
  return std::nullopt;
}

Tensor bias_for_each_channel(const Tensor& bias, int64_t channels) {
  return bias.size() == channels ? in_f32(bias)
                                 : Tensor::of_floats(DType::F32, {channels}, Floats(channels, bias.floats()[0]));
}

}  // namespace

std::vector<Operation*> Epilogue::claim(Operation& root) {
  return tensor::Epilogue::match(root, [](const tensor::Epilogue& so_far, const Operation& op) {
    return so_far.ops().size() < kMaxEpilogueOps && so_far.is_chained(op) &&
           (so_far.bias_of(op) || step_for(op, so_far.result()));
  });
}

Epilogue::Epilogue(const Site& site) {
  const tensor::Epilogue epilogue(site.ops);
  for (size_t i = 1; i < site.ops.size(); ++i) {
    const Operation& op = *site.ops[i];
    if (const Value* bias = epilogue.bias_of(op)) {
      bias_ = bias_for_each_channel(bias->constant()->load(), tensor::channels_of(site.root()).value().count);
      continue;
    }
    Step step = step_for(op, site.ops[i - 1]->result()).value();
    step.input = std::ranges::find(site.inputs, step.residual) - site.inputs.begin();
    if (step.algorithm == eltwise_linear && step.alpha == 1 && !steps_.empty() &&
        steps_.back().algorithm == eltwise_linear && steps_.back().beta == 0) {
      steps_.back().beta = step.beta;
    } else {
      steps_.push_back(step);
    }
  }
}

bool Epilogue::fits(const Signature& signature) const {
  return std::ranges::all_of(steps_, [&](const Step& step) {
    return !step.residual || signature.input_shape(step.input) == signature.output_shape();
  });
}

dnnl::primitive_attr Epilogue::attributes(const Desc& result) const {
  dnnl::post_ops post_ops;
  for (const Step& step : steps_) {
    step.residual ? post_ops.append_binary(step.algorithm, result)
                  : post_ops.append_eltwise(step.algorithm, step.alpha, step.beta);
  }
  dnnl::primitive_attr attributes = base_attributes();
  attributes.set_post_ops(post_ops);
  return attributes;
}

void Epilogue::bind(BoundPrimitive& primitive, const Desc& bias, const Desc& result, int64_t first) const {
  if (has_bias()) primitive.fixed(DNNL_ARG_BIAS, dnnl::memory(bias, cpu_engine(), bias_.data()));
  for (int i = 0; i < std::ssize(steps_); ++i) {
    if (steps_[i].residual) {
      primitive.input(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1, result, steps_[i].input, first);
    }
  }
}

}  // namespace pirogue::onednn
