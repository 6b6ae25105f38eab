#include "kernels/vulkan/epilogue.h"

#include <algorithm>

#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/tensor/channels.h"
#include "kernels/fused/fused_kernel.h"
#include "kernels/vulkan/glsl_writer.h"

namespace pirogue::vulkan {
namespace {

/// With the layer. Each may need a binding.
constexpr size_t kMaxOpCount = 9;

bool is_number(const Value* value) { return value->constant() && value->constant()->size() == 1; }

bool continues(const Operation& op, const Value* last, const Operation& layer) {
  const auto fits = [&](const Value* operand) {
    return operand->dtype() == last->dtype() && (operand == last || tensor::is_per_channel_constant(operand, layer) ||
                                                 provably_same_shape(operand->type(), last->type()));
  };
  return &op.block() == &layer.block() && op.def().formula && op.result()->dtype() == last->dtype() &&
         std::ranges::all_of(op.operands(), fits);
}

}  // namespace

std::vector<Operation*> Epilogue::claim(Operation& layer) {
  std::vector<Operation*> ops = {&layer};
  while (ops.size() < kMaxOpCount) {
    Operation* next = ops.back()->result()->sole_user();
    if (!next || !continues(*next, ops.back()->result(), layer)) break;
    ops.push_back(next);
  }
  return ops;
}

// Numbers are read from buffers too, so that layers which differ only in those share a shader.
Epilogue::Epilogue(const Site& site) : site_(site) {
  for (size_t i = site.root().operands().size(); i < site.inputs.size(); ++i) {
    const Value* input = site.inputs[i];
    inputs_.push_back(i);
    extents_.push_back(is_number(input)                                      ? Extent::All
                       : tensor::is_per_channel_constant(input, site.root()) ? Extent::EachChannel
                                                                             : Extent::EachElement);
  }
}

bool Epilogue::fits(const Signature& signature) const {
  const Shape result = signature.values.at(site_.root().result()).type.static_shape().value();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (extents_[i] == Extent::EachElement && signature.input_shape(inputs_[i]) != result) return false;
  }
  return element_count(signature.output_shape()) == element_count(result);
}

void Epilogue::add_to(Shader& shader) const {
  const auto context = fused::loop_context();
  Program loops(*context);
  Builder b(loops.body());
  Value* y = loops.add_input("y", Type::scalar(DType::F32));
  Value *at = loops.add_input("at", Type::scalar(DType::I64)),
        *channel = loops.add_input("channel", Type::scalar(DType::I64));
  const DType dtype = site_.outputs[0]->dtype();
  const auto add_buffer = [&](const std::string& name, bool is_written) {
    shader.buffers.push_back({name, dtype, is_written});
    return loops.add_input(name, Type::unranked(dtype));
  };
  size_t next = 0;
  const auto read_next = [&] {
    const Extent extent = extents_[next];
    Value* buffer = add_buffer(fmt::format("epilogue{}", next++), false);
    Value* index = extent == Extent::All ? expr::index(b, 0) : extent == Extent::EachChannel ? channel : at;
    return expr::Scalar(b, b(expr::kLoadOp, {buffer, index})).widened().value();
  };
  for (size_t i = 1; i < site_.ops.size(); ++i) {
    const Operation& op = *site_.ops[i];
    Values operands;
    const Value* before = site_.ops[i - 1]->result();
    for (const Value* operand : op.operands()) operands.push_back(operand == before ? y : read_next());
    y = expr::Scalar(b, op.def().formula(b, op, operands)).cast(DType::F32).value();
  }
  b.create(expr::kStoreOp, {add_buffer("result", true), at, expr::Scalar(b, y).cast(dtype).value()});
  b.create(expr::kYieldOp, {});
  write_function(shader, "void finish(float y, int at, int channel)", {}, loops);
}

}  // namespace pirogue::vulkan
