#include "pir/cleanup.h"

#include <map>
#include <unordered_set>

#include "pir/op_view.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// An op's definition, interned attributes and operands.
using Expression = std::vector<const void*>;
using Expressions = std::map<Expression, Operation*>;

Expression expression_of(const Operation& op) {
  Expression expression = {&op.def()};
  for (const auto& [name, value] : op.attrs()) expression.push_back(value.identity());
  expression.insert(expression.end(), op.operands().begin(), op.operands().end());
  return expression;
}

void merge_equal_ops(Block& block, Expressions& available) {
  std::vector<Expressions::iterator> added;
  for (Operation* op : block.snapshot()) {
    if (op->has(Trait::Effect | Trait::Terminator | Trait::Sealed)) continue;
    for (const auto& region : op->regions()) merge_equal_ops(*region, available);
    if (!op->regions().empty()) continue;
    const auto [entry, is_new] = available.emplace(expression_of(*op), op);
    if (is_new) {
      added.push_back(entry);
      continue;
    }
    for (Value* result : op->results()) result->replace_uses_with(entry->second->result(result->index()));
    op->erase();
  }
  for (const auto& entry : added) available.erase(entry);
}

class Liveness {
 public:
  explicit Liveness(Block& root) {
    mark_live(root.terminator());
    walk(root, [&](const Operation& op) {
      if (op.has(Trait::Effect)) mark_live(op);
    });
    while (!worklist_.empty()) {
      const Value* value = worklist_.back();
      worklist_.pop_back();
      propagate(*value);
    }
  }

  bool is_live(const Operation& op) const { return op.has(Trait::Terminator) || ops_.contains(&op); }
  bool is_live(const Value* value) const { return values_.contains(value); }

 private:
  void mark_live(const Value* value) {
    if (values_.insert(value).second) worklist_.push_back(value);
  }

  void mark_live(const Operation& op) {
    if (!ops_.insert(&op).second) return;
    if (const auto loop = LoopOp::dyn_cast(&op)) {
      mark_live(loop.initial_condition());
      mark_live(loop.next_condition());
    } else {
      for (const Value* value : op.has(Trait::Branch) ? op.operands() : values_read(op)) mark_live(value);
    }
    if (op.parent()) mark_live(*op.parent());
  }

  void propagate(const Value& value) {
    const Operation* owner = value.producer() ? value.producer() : value.block()->parent();
    if (!owner) return;
    mark_live(*owner);
    const size_t index = value.index();
    if (owner->has(Trait::Branch)) {
      for (const auto& region : owner->regions()) mark_live(region->terminator().operand(index));
    } else if (const auto loop = LoopOp::dyn_cast(owner)) {
      mark_live(loop.result(index));
      mark_live(loop.initial(index));
      mark_live(loop.next(index));
    }
  }

  std::unordered_set<const Operation*> ops_;
  std::unordered_set<const Value*> values_;
  std::vector<const Value*> worklist_;
};

/// Drops the trailing operands of `source` that stand for dead results of `op`.
void drop_dead_operands(Operation& source, const Operation& op, const Liveness& liveness) {
  Values kept = source.operands();
  const size_t first = kept.size() - op.results().size();
  kept.resize(first);
  for (const Value* result : op.results()) {
    if (liveness.is_live(result)) kept.push_back(source.operand(first + result->index()));
  }
  source.set_operands(std::move(kept));
}

// Backwards, so that the users of a value are gone before it is.
void remove_dead(Block& block, const Liveness& liveness) {
  const std::vector<Operation*> ops = block.snapshot();
  for (size_t i = ops.size(); i-- > 0;) {
    Operation& op = *ops[i];
    if (!liveness.is_live(op)) {
      op.erase();
      continue;
    }
    if (!op.has(Trait::Branch | Trait::Loop)) continue;
    if (op.has(Trait::Loop)) drop_dead_operands(op, op, liveness);
    for (const auto& region : op.regions()) {
      drop_dead_operands(region->terminator(), op, liveness);
      remove_dead(*region, liveness);
    }
    for (size_t index = op.results().size(); index-- > 0;) {
      if (liveness.is_live(op.result(index))) continue;
      if (op.has(Trait::Loop)) op.region().erase_argument(index);
      op.erase_result(index);
    }
  }
}

}  // namespace

void simplify(Block& block) {
  const auto is_root = [](const OpDef& def) { return def.simplify != nullptr; };
  apply_patterns(block, {RootedPattern(is_root, [](Rewriter& b, Operation& op) { return op.def().simplify(b, op); })});
}

void eliminate_common_subexpressions(Block& block) {
  Expressions available;
  merge_equal_ops(block, available);
}

void eliminate_dead_code(Block& block) { remove_dead(block, Liveness(block)); }

}  // namespace pirogue
