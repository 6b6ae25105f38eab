#include "executor/passes/updates.h"

#include <algorithm>
#include <unordered_set>

#include "dialects/cf/ops.h"
#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "dialects/kernel/residence.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "executor/analysis/timeline.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// Such a kernel cannot fail, and reads an element only to write the same element.
bool is_elementwise_on_fixed_shape(const Operation& op) {
  if (!op.is(kernel::kCallOp)) return false;
  const auto shape = op.result()->type().static_shape();
  return shape && std::ranges::all_of(kernel::ops_of(op), [&](const Operation* inner) {
           return inner->def().formula && inner->result()->type().static_shape() == shape &&
                  std::ranges::all_of(inner->operands(),
                                      [](const Value* each) { return each->type().static_shape().has_value(); });
         });
}

/// Copies an operand that is a variable's old value, since that is about to be overwritten; and checks a new value's
/// shape before the commit.
void guard_operand(Operation& user, size_t index) {
  Value* value = user.operand(index);
  Builder b(user);
  const Type& type = user.is(cf::kSetStateOp) ? user.operand(0)->type() : value->type();
  if (value->type() != type) value = b(tensor::kReshapeOp, {value, tensor::sizes(b, *type.static_shape())});
  const bool is_kept = user.is(cf::kSetStateOp) && value == user.operand(0);
  user.set_operand(index, owner_of(value)->producer(cf::kStateOp) && !is_kept ? b(kernel::kCopyOp, {value}) : value);
}

/// Lets a variable whose next value is a slice update of itself be updated in its own memory, before the commit.
void journal_slice_update(const Operation& set) {
  Operation* call = set.operand(1)->producer(kernel::kCallOp);
  Operation* update = call && !kernel::runs_on_device(*call) && !kernel::runs_on_device(*set.operand(0)->producer())
                          ? in_place_update(*call)
                          : nullptr;
  Value* variable = set.operand(0);
  if (!update || !update->is(tensor::kUpdateSliceOp) || update->operand(0) != variable ||
      kernel::ops_of(*call).size() > 1) {
    return;
  }
  const Ints &axes = update->attr(kAxesAttr), &steps = update->attr(kStepsAttr);
  if (axes.empty() || steps.back() < 0) return;
  const bool is_indexed = std::ranges::count(update->attr(kIndexedAttr), axes.back()) > 0;
  Builder b(*call);
  update->set_operand(0, b(kernel::kJournalOp, {variable, update->operand(2), update->operand(is_indexed ? 2 : 3)},
                           {{kAxisAttr, variable->type().axis(axes.back())}}));
}

}  // namespace

void sink_updates(Program& program) {
  for (Operation* op : program.body().snapshot()) {
    if (op->is(cf::kSetStateOp)) op->move_before(program.body().terminator());
  }
}

void order_updates(Program& program) {
  Block& body = program.body();
  std::vector<Operation*> sets = body.snapshot();
  std::erase_if(sets, [](const Operation* op) { return !op->is(cf::kSetStateOp); });
  if (sets.empty()) return;
  Operation& end = body.terminator();
  for (Operation* set : sets) {
    guard_operand(*set, 1);
    journal_slice_update(*set);
  }
  for (size_t i = 0; i < end.operands().size(); ++i) guard_operand(end, i);

  std::unordered_set<const Operation*> late(sets.begin(), sets.end());
  const auto is_read_late = [&](const Value* result) {
    return std::ranges::all_of(result->uses(),
                               [&](const Use& use) { return late.contains(body.ancestor_of(*use.user)); });
  };
  for (const Operation* op = end.previous(); op; op = op->previous()) {
    if (is_elementwise_on_fixed_shape(*op) && std::ranges::all_of(op->results(), is_read_late)) late.insert(op);
  }
  Builder b(end);
  b.set_origin({});
  b.create(kernel::kCommitOp, {});
  for (Operation* op : body.snapshot()) {
    if (late.contains(op) && !op->is(cf::kSetStateOp)) op->move_before(end);
  }
  sink_updates(program);
}

}  // namespace pirogue
