#include "dialects/autodiff/recomputation.h"

#include <algorithm>

#include "dialects/autodiff/ops.h"
#include "dialects/cf/ops.h"
#include "dialects/tensor/ops.h"

namespace pirogue::autodiff {
namespace {

/// Element-wise ops are fused into their readers, but a long chain would be done once for each of those.
constexpr int kMaxChainLength = 4;

class Planner {
 public:
  explicit Planner(const Block& block) : block_(block), is_loop_(block.parent() && block.parent()->has(Trait::Loop)) {}

  void visit(const Operation& op) {
    const auto is_invariant = [&](const Value* value) {
      return value->block() != &block_ || invariant_.contains(value);
    };
    const bool may_repeat = op.regions().empty() && !op.has(Trait::Effect) && op.def().dialect() != cf::kDialect;
    if (!may_repeat || !(is_loop_ || is_cheap(op)) || !std::ranges::all_of(op.operands(), is_invariant)) return;
    invariant_.insert(op.results().begin(), op.results().end());
  }

  void provide(Value* value) {
    if (is_available(value)) return;
    const Operation* op = value->producer();
    // A view of a value is no better to keep than that value.
    if (!op || !(can_repeat(value, kMaxChainLength) || op->has(Trait::View))) {
      available_.insert(value);
      return plan_.saved.push_back(value);
    }
    for (Value* operand : op->operands()) provide(operand);
    available_.insert(op->results().begin(), op->results().end());
    plan_.repeated.push_back(op);
  }

  Recomputation take() { return std::move(plan_); }

 private:
  static bool is_cheap(const Operation& op) {
    return op.has(Trait::Constant | Trait::View | Trait::Elementwise | Trait::Measures) ||
           op.is(tensor::kBroadcastOp) || op.is(tensor::kTransposeOp) || op.is(kStopOp);
  }
  bool is_available(const Value* value) const { return value->block() != &block_ || available_.contains(value); }

  bool can_repeat(const Value* value, int depth) const {
    if (is_available(value) || invariant_.contains(value)) return true;
    const Operation* op = value->producer();
    return op && depth > 0 && is_cheap(*op) && !op->has(Trait::Measures) &&
           std::ranges::all_of(op->operands(), [&](const Value* operand) { return can_repeat(operand, depth - 1); });
  }

  const Block& block_;
  bool is_loop_;
  std::unordered_set<const Value*> invariant_, available_;
  Recomputation plan_;
};

}  // namespace

Recomputation plan_recomputation(const Block& block, const std::unordered_set<const Value*>& needed) {
  Planner planner(block);
  const auto provide = [&](const Values& values) {
    for (Value* value : values) {
      if (needed.contains(value)) planner.provide(value);
    }
  };
  provide(block.arguments());
  for (const Operation& op : block) {
    planner.visit(op);
    provide(op.results());
  }
  return planner.take();
}

}  // namespace pirogue::autodiff
