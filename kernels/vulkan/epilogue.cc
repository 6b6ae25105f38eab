#include "kernels/vulkan/epilogue.h"

#include <algorithm>

#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/tensor/channels.h"
#include "kernels/fused/fused_kernel.h"
#include "kernels/vulkan/glsl_writer.h"

namespace pirogue::vulkan {
namespace {

using enum tensor::Epilogue::OperandKind;

/// Each may need a binding.
constexpr size_t kMaxEpilogueOps = 8;

}  // namespace

std::vector<Operation*> Epilogue::claim(Operation& root) {
  return tensor::Epilogue::match(root, [&](const tensor::Epilogue& so_far, const Operation& op) {
    const auto is_supported = [&](const Value* operand) {
      const auto kind = so_far.kind_of(operand);
      return kind == Internal || kind == Full || tensor::is_per_channel_constant(operand, root);
    };
    return so_far.ops().size() < kMaxEpilogueOps && so_far.is_chained(op) &&
           std::ranges::all_of(op.operands(), is_supported);
  });
}

Epilogue::Epilogue(const Site& site) : epilogue_(site.ops) {
  for (const Value* operand : epilogue_.operands()) {
    inputs_.push_back(std::ranges::find(site.inputs, operand) - site.inputs.begin());
  }
}

bool Epilogue::fits(const Signature& signature) const {
  const Type& result = signature.values.at(epilogue_.root().result()).type;
  return std::ranges::all_of(epilogue_.operands(), [&](const Value* operand) {
    return epilogue_.kind_of(operand) != Full || signature.values.at(operand).type == result;
  });
}

// Scalars are read from buffers too, so that kernels which differ only in those share a shader.
void Epilogue::add_to(Shader& shader) const {
  const auto context = fused::loop_context();
  Program loops(*context);
  Builder b(loops.body());
  Value* y = loops.add_input("y", Type::scalar(DType::F32));
  Value *at = loops.add_input("at", Type::scalar(DType::I64)),
        *channel = loops.add_input("channel", Type::scalar(DType::I64));
  const DType dtype = epilogue_.result()->dtype();
  const auto add_buffer = [&](const std::string& name, bool is_written) {
    shader.buffers.push_back({name, dtype, is_written});
    return loops.add_input(name, Type::unranked(dtype));
  };
  Values elements;
  for (const Value* operand : epilogue_.operands()) {
    const auto kind = epilogue_.kind_of(operand);
    Value* buffer = add_buffer(fmt::format("epilogue{}", elements.size()), false);
    Value* index = kind == Scalar ? expr::index(b, 0) : kind == PerChannel ? channel : at;
    elements.push_back(expr::Scalar(b, b(expr::kLoadOp, {buffer, index})).widened().value());
  }
  const expr::Scalar result(b, epilogue_.build_formula(b, y, elements));
  b.create(expr::kStoreOp, {add_buffer("result", true), at, result.cast(dtype).value()});
  b.create(expr::kYieldOp, {});
  write_function(shader, "void finish(float y, int at, int channel)", {}, loops);
}

}  // namespace pirogue::vulkan
