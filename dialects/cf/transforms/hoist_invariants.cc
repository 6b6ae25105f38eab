#include "dialects/cf/transforms/hoist_invariants.h"

#include <algorithm>

#include "dialects/cf/cf.h"
#include "dialects/cf/ops.h"
#include "pir/walk.h"

namespace pirogue::cf {
namespace {

/// A list is left where it is: each trip would need its own copy.
bool is_invariant(const Operation& op) {
  return !op.has(Trait::Terminator) && !has_effect(op) && std::ranges::none_of(op.results(), is_list, &Value::type) &&
         std::ranges::count(values_read(op), &op.block(), &Value::block) == 0;
}

/// The result of a branch or a loop may be unset.
bool is_surely_set(const Value* value) {
  const Operation* producer = value->producer();
  return producer ? !producer->has(Trait::Branch | Trait::Loop) && !producer->is(kUnsetOp) : !value->block()->parent();
}

/// Whether the op may be speculated.
bool cannot_fail(const Operation& op) {
  if (!std::ranges::all_of(op.operands(), is_surely_set)) return false;
  if (op.operands().empty() || (op.has(Trait::Measures) && !op.is(kListHasOp))) return true;
  if (!op.has(Trait::Elementwise | Trait::View)) return false;
  const Type& result = op.result()->type();
  if (op.has(Trait::View)) {
    return op.operand(0)->type().static_shape() && result.static_shape() &&
           std::ranges::all_of(op.operands().begin() + 1, op.operands().end(), &Value::constant);
  }
  return op.operands().size() == 1 || std::ranges::all_of(op.operands(), [&](const Value* operand) {
           return provably_same_shape(operand->type(), result) ||
                  (operand->type().has_rank() && product(operand->type().dims()) == 1);
         });
}

void guard_by_condition(Operation& loop) {
  Builder outer(loop);
  Operation& guard = outer.start(kIfOp, {loop.operand(0)});
  for (Value* result : loop.results()) {
    Value* joined = guard.add_result(result->facts());
    joined->set_name(result->name());
    result->replace_uses_with(joined);
  }
  Builder then(guard.region(0));
  loop.set_operand(0, loop.context().materialize_constant(then, Tensor::of_ints(DType::Bool, {}, {1})));
  loop.move_to_end(guard.region(0));
  then.create(kYieldOp, loop.results());
  Builder(guard.region(1)).create(kYieldOp, Values(loop.operands().begin() + 1, loop.operands().end()));
}

void hoist_from(Operation& loop) {
  const auto hoist = [&](bool (*may_move)(const Operation&)) {
    for (Operation* op : loop.region().snapshot()) {
      if (is_invariant(*op) && may_move(*op)) op->move_before(loop);
    }
  };
  hoist(cannot_fail);
  const Weight* starts = loop.operand(0)->constant();
  if (std::ranges::none_of(loop.region(), is_invariant) || (starts && !starts->ints()[0])) return;
  if (!starts) guard_by_condition(loop);
  hoist([](const Operation&) { return true; });
}

}  // namespace

void hoist_invariants(Block& block) {
  for (Operation* loop : ops_with(Trait::Loop, block)) hoist_from(*loop);
}

}  // namespace pirogue::cf
