#include "dialects/autodiff/autodiff.h"

#include "dialects/autodiff/expand_gradients.h"
#include "dialects/autodiff/ops.h"
#include "dialects/cf/lists.h"
#include "pir/inference.h"

namespace pirogue::autodiff {
namespace {

void infer_gradient(Inference& c) {
  const int64_t count = c.attr(kOutputsAttr);
  if (count < 0 || count > std::ssize(c.operands()) / 2) {
    fail("{} operands cannot hold {} outputs", c.operand_count(), count);
  }
  for (int64_t i = 0; i < count; ++i) {
    const Type &output = c.operand(i).type, &seed = c.operand(count + i).type;
    const auto is_scalar = [](const Type& type) { return type.has_rank() && product(type.dims()) == 1; };
    const bool are_scalars = is_scalar(output) && is_scalar(seed) && output.dtype() == seed.dtype();
    if (!output.is_none() && !seed.is_none() && !are_scalars && !compatible(output, seed)) {
      fail("output {} is {}, and its gradient {}", i, output, seed);
    }
  }
  for (const Facts& input : c.operands().subspan(2 * count)) c.add_result(input.type);
}

void infer_same(Inference& c) { c.add_result(c.operand(0).type, c.operand(0).elements); }

Values pass_on(Builder&, const Operation&, const Values& gradients) { return gradients; }

Values ask(Builder& b, const Values& outputs, const Values& seeds, const Values& inputs, bool is_partial) {
  if (seeds.size() != outputs.size()) fail("{} outputs cannot have {} gradients", outputs.size(), seeds.size());
  Values operands = outputs;
  operands.insert(operands.end(), seeds.begin(), seeds.end());
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  return b.create(kGradientOp, operands, {{kOutputsAttr, std::ssize(outputs)}, {kPartialAttr, is_partial}}).results();
}

}  // namespace

bool is_differentiable(const Type& type) {
  return cf::is_list(type) ? is_differentiable(type.parameters()[0]) : type.is_tensor() && is_float(type.dtype());
}

Values gradient(Builder& b, const Values& outputs, const Values& seeds, const Values& inputs) {
  return ask(b, outputs, seeds, inputs, false);
}

Values partial_gradient(Builder& b, const Values& outputs, const Values& seeds, const Values& inputs) {
  return ask(b, outputs, seeds, inputs, true);
}

Value* stop_gradient(Builder& b, Value* x) { return b(kStopOp, {x}); }

Value* alias(Builder& b, Value* x) { return b(kAliasOp, {x}); }
Value* of_parameter(Builder& b, Value* gradient) { return b(kOfParameterOp, {gradient}); }

Request::Request(const Operation& op) {
  const int64_t count = op.attr(kOutputsAttr);
  const auto first = op.operands().begin();
  outputs = {first, first + count};
  seeds = {first + count, first + 2 * count};
  inputs = {first + 2 * count, op.operands().end()};
}

Dialect dialect() {
  return {.name = "autodiff",
          // The outputs, a seed for each, and the inputs.
          .ops = {{.name = kGradientOp,
                   .operands = {0, Arity::kAny},
                   .attrs = {{kOutputsAttr, 1}, {kPartialAttr, false}},
                   .infer = infer_gradient},
                  {.name = kStopOp, .operands = 1, .infer = infer_same},
                  {.name = kAliasOp, .operands = 1, .infer = infer_same, .gradient = pass_on},
                  {.name = kOfParameterOp, .operands = 1, .infer = infer_same, .gradient = pass_on}},
          .passes = {{"expand-gradients", "Replace each request for a gradient by the ops that compute it",
                      expand_gradients}}};
}

}  // namespace pirogue::autodiff
