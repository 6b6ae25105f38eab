#include "kernels/cuda/epilogue.h"

#include <algorithm>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/epilogue.h"
#include "dialects/tensor/ops.h"
#include "kernels/cuda/kernels.h"

namespace pirogue::cuda {
namespace {

/// What the libraries can apply, in the order in which they do.
enum class Stage : uint8_t { None, Bias, Residual, Gelu };

Stage stage_of(const tensor::Epilogue& epilogue, const Operation& op) {
  // The libraries read the bias where it is, and do not broadcast it.
  const Value* bias = epilogue.bias_of(op);
  if (bias && bias->constant()->size() == tensor::channels_of(epilogue.root()).value().count) return Stage::Bias;
  if (op.is(tensor::kAddOp) && provably_same_shape(op.operand(0)->type(), op.operand(1)->type())) {
    return Stage::Residual;
  }
  return op.is(tensor::kGeluOp) && op.attr(kApproximateAttr) ? Stage::Gelu : Stage::None;
}

}  // namespace

std::vector<Operation*> Epilogue::claim(Operation& root, Abilities abilities) {
  Stage last = Stage::None;
  const auto ops = tensor::Epilogue::match(root, [&](const tensor::Epilogue& so_far, const Operation& op) {
    const Stage stage = stage_of(so_far, op);
    if (!so_far.is_chained(op) || stage <= last || (stage == Stage::Gelu && !abilities.has_gelu)) return false;
    if (abilities.needs_bias && last == Stage::None && stage != Stage::Bias) return false;
    last = stage;
    return true;
  });
  const Operation* next = ops.back()->result()->sole_user();
  const bool fusion_follows = next && &next->block() == &root.block() && next->def().formula;
  return fusion_follows && last != Stage::Gelu ? std::vector{&root} : ops;
}

Epilogue::Epilogue(const Site& site) : root_result_(site.root().result()) {
  const tensor::Epilogue epilogue(site.ops);
  for (size_t i = 1; i < site.ops.size(); ++i) {
    const Stage stage = stage_of(epilogue, *site.ops[i]);
    has_gelu_ = stage == Stage::Gelu;
    if (has_gelu_) continue;
    const Value* added = tensor::other_operand(*site.ops[i], site.ops[i - 1]->result());
    (stage == Stage::Bias ? bias_ : residual_) = std::ranges::find(site.inputs, added) - site.inputs.begin();
  }
  if (site.ops.size() == 1) return;
  Site rest = {{site.ops.begin() + 1, site.ops.end()}, site.inputs, site.outputs};
  rest.inputs.push_back(site.root().result());
  generated_ = compile_fusion(rest);
}

bool Epilogue::fits(const Signature& signature) const {
  return !residual_ || signature.inputs[*residual_].type == signature.values.at(root_result_).type;
}

Launch Epilogue::after(Launch root, const Signature& signature) const {
  if (is_empty() || !root.run) return root;
  const Launch epilogue = generated_(signature);
  if (!epilogue.run) return {};
  const Type& result = signature.values.at(root_result_).type;
  const size_t bytes = whole_blocks(checked_byte_size(result.dtype(), result.static_shape().value()));
  root.scratch_bytes = bytes + std::max(root.scratch_bytes, epilogue.scratch_bytes);
  root.run = [bytes, run_root = std::move(root.run), run_epilogue = epilogue.run](const Call& call) {
    void* rest = static_cast<std::byte*>(call.scratch) + bytes;
    run_root({call.inputs, {&call.scratch, 1}, rest});
    std::vector<const void*> inputs(call.inputs.begin(), call.inputs.end());
    inputs.push_back(call.scratch);
    run_epilogue({inputs, call.outputs, rest});
  };
  return root;
}

}  // namespace pirogue::cuda
