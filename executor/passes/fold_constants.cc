#include "executor/passes/fold_constants.h"

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/evaluate.h"
#include "pir/inference.h"
#include "pir/rewriter.h"

namespace pirogue {
namespace {

/// How many bytes folding one op may add to a program.
constexpr int64_t kMaxGrowth = 128 << 10;

std::optional<std::vector<Weight>> try_to_fold(const Operation& op, const KernelRegistry& registry) {
  if (op.has(Trait::Constant | Trait::Effect | Trait::Terminator) || !op.is_used()) return std::nullopt;
  // Weights stay quantised until it is known which kernels take them as they are.
  if (op.is(tensor::kDequantizeOp)) return std::nullopt;
  int64_t budget = kMaxGrowth;
  for (const Value* operand : op.operands()) {
    if (!operand->constant()) return std::nullopt;
    budget += static_cast<int64_t>(operand->constant()->byte_size());
  }
  if (!can_evaluate(registry, op)) return std::nullopt;
  try {
    const std::vector<Facts> results = infer(op);
    // A view shares its operand's elements, wherever they are.
    if (op.has(Trait::View) && results[0].type.static_shape()) {
      return std::vector{op.operand(0)->constant()->reshaped(*results[0].type.static_shape())};
    }
    for (const Facts& result : results) {
      const Dim bytes = product(result.type.dims()) * static_cast<int64_t>(size_of(result.type.dtype()));
      if (!bytes.is_constant() || bytes.value() > budget) return std::nullopt;
      budget -= bytes.value();
    }
    std::vector<Tensor> operands;
    for (const Value* operand : op.operands()) operands.push_back(operand->constant()->load());
    const std::vector<Tensor> tensors = evaluate(registry, op, operands);
    return std::vector<Weight>(tensors.begin(), tensors.end());
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void fold_constants(Program& program, const KernelRegistry& registry) {
  rewrite(program.body(), [&](Rewriter& b, const Operation& op) {
    const auto results = try_to_fold(op, registry);
    if (!results) return false;
    Values constants;
    for (const Weight& result : *results) constants.push_back(tensor::constant(b, result));
    return b.replace(constants);
  });
}

}  // namespace pirogue
