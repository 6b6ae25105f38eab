#include "executor/passes/fold_constants.h"

#include "dialects/tensor/tensor.h"
#include "kernels/evaluate.h"
#include "pir/inference.h"
#include "pir/rewriter.h"

namespace pirogue {
namespace {

/// How many elements folding one op may add to a program.
constexpr int64_t kMaxGrowth = 1 << 14;

std::optional<std::vector<Tensor>> try_to_fold(const Operation& op, const KernelRegistry& registry) {
  if (op.has(Trait::Constant | Trait::Effect | Trait::Terminator) || !op.is_used()) return std::nullopt;
  std::vector<Tensor> operands;
  int64_t budget = kMaxGrowth;
  for (const Value* operand : op.operands()) {
    if (!operand->constant()) return std::nullopt;
    budget += operands.emplace_back(*operand->constant()).size();
  }
  if (!can_evaluate(registry, op)) return std::nullopt;
  try {
    for (const Facts& result : infer(op)) {
      const Dim size = product(result.type.dims());
      if (!size.is_constant() || size.value() > budget) return std::nullopt;
      budget -= size.value();
    }
    return evaluate(registry, op, operands);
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
    for (const Tensor& result : *results) constants.push_back(tensor::constant(b, result));
    return b.replace(constants);
  });
}

}  // namespace pirogue
