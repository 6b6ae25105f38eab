#include "kernels/cuda/epilogue.h"

#include <algorithm>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/ops.h"
#include "kernels/cuda/kernels.h"

namespace pirogue::cuda {
namespace {

bool is_bias(const Operation& op, const Operation& layer) {
  if (!op.is(tensor::kAddOp) || std::ranges::count(op.operands(), layer.result()) != 1) return false;
  const Value* bias = tensor::other_operand(op, layer.result());
  return tensor::is_per_channel_constant(bias, layer) && bias->constant()->size() == tensor::channels_of(layer)->count;
}

bool is_residual(const Operation& op) {
  return op.is(tensor::kAddOp) && provably_same_shape(op.operand(0)->type(), op.operand(1)->type());
}

bool is_tanh_gelu(const Operation& op) { return op.is(tensor::kGeluOp) && op.attr(kApproximateAttr); }

}  // namespace

std::vector<Operation*> Epilogue::claim(Operation& layer, Abilities abilities) {
  std::vector<Operation*> ops = {&layer};
  const auto take_if = [&](const auto& fits) {
    Operation* next = ops.back()->result()->sole_user();
    if (!next || &next->block() != &layer.block() || !fits(*next)) return false;
    ops.push_back(next);
    return true;
  };
  if (!take_if([&](const Operation& op) { return is_bias(op, layer); }) && abilities.needs_bias) return ops;
  take_if(is_residual);
  if (abilities.has_gelu && take_if(is_tanh_gelu)) return ops;
  return take_if([](const Operation& op) { return op.def().formula != nullptr; }) ? std::vector{&layer} : ops;
}

Epilogue::Epilogue(const Site& site) : layer_result_(site.root().result()) {
  for (size_t i = 1; i < site.ops.size(); ++i) {
    const Operation& op = *site.ops[i];
    has_gelu_ = is_tanh_gelu(op);
    if (has_gelu_) continue;
    const Value* added = tensor::other_operand(op, site.ops[i - 1]->result());
    (is_bias(op, site.root()) ? bias_ : residual_) = std::ranges::find(site.inputs, added) - site.inputs.begin();
  }
  if (site.ops.size() == 1) return;
  Site rest = {{site.ops.begin() + 1, site.ops.end()}, site.inputs, site.outputs};
  rest.inputs.push_back(site.root().result());
  generated_ = compile_fusion(rest);
}

bool Epilogue::fits(const Signature& signature) const {
  return !residual_ || signature.inputs[*residual_].type == signature.values.at(layer_result_).type;
}

Launch Epilogue::after(Launch layer, const Signature& signature) const {
  if (is_empty() || !layer.run) return layer;
  const Launch epilogue = generated_(signature);
  if (!epilogue.run) return {};
  const Type& result = signature.values.at(layer_result_).type;
  const size_t bytes = whole_blocks(checked_byte_size(result.dtype(), result.static_shape().value()));
  layer.scratch_bytes = bytes + std::max(layer.scratch_bytes, epilogue.scratch_bytes);
  layer.run = [bytes, run_layer = std::move(layer.run), run_epilogue = epilogue.run](const Call& call) {
    void* rest = static_cast<std::byte*>(call.scratch) + bytes;
    run_layer({call.inputs, {&call.scratch, 1}, rest});
    std::vector<const void*> inputs(call.inputs.begin(), call.inputs.end());
    inputs.push_back(call.scratch);
    run_epilogue({inputs, call.outputs, rest});
  };
  return layer;
}

}  // namespace pirogue::cuda
