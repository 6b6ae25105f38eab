#include "dialects/autodiff/sweep.h"

#include <algorithm>

#include "dialects/autodiff/list_gradients.h"
#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"
#include "pir/op_view.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::autodiff {
namespace {

using tensor::Term;

/// The op, if `value` is a part that it writes into zeros.
const Operation* written_into_zeros(const Value* value, std::string_view name) {
  const Operation* write = value->producer(name);
  return write && tensor::is_zeros(write->operand(0)) ? write : nullptr;
}

/// Accumulates a sparse gradient in place. Otherwise a loop that reads one row a trip would touch all rows on each.
Value* sum_of(Builder& b, Value* sum, Value* part) {
  if (cf::is_list(sum->type())) return add_lists(b, sum, part);
  const Operation* scatter = written_into_zeros(part, tensor::kScatterOp);
  if (scatter && scatter->attr(kKindAttr) == Reduction::Sum) {
    return b(tensor::kScatterOp, {sum, scatter->operand(1), scatter->operand(2)}, scatter->attrs());
  }
  const Operation* update = written_into_zeros(part, tensor::kUpdateSliceOp);
  if (!update || !update->attr(kIndexedAttr).empty() ||
      update->operand(1)->type().has_rank() != update->result()->type().has_rank() ||
      (update->operand(1)->type().has_rank() && update->operand(1)->type().rank() != update->result()->type().rank())) {
    return b(tensor::kAddOp, {sum, part});
  }
  Value *starts = update->operand(2), *ends = update->operand(3);
  Value* old = b(tensor::kSliceOp, {sum, starts, ends},
                 {{kAxesAttr, update->attr(kAxesAttr)}, {kStepsAttr, update->attr(kStepsAttr)}});
  return b(tensor::kUpdateSliceOp, {sum, b(tensor::kAddOp, {old, update->operand(1)}), starts, ends}, update->attrs());
}

Values gradient_of_formula(Builder& b, const Operation& op, const Values& result_gradients) {
  Values inputs;
  for (Value* operand : op.operands()) inputs.push_back(alias(b, operand));
  return partial_gradient(b, op.def().gradient_formula(b, op, inputs), result_gradients, inputs);
}

}  // namespace

bool Sweep::knows(const Operation& op) {
  return op.def().gradient || op.def().gradient_formula || op.has(Trait::Branch | Trait::Loop) || cf::reads_list(op);
}

Values Sweep::active(Values values) const {
  std::erase_if(values, [&](const Value* value) { return !activity_.has(value); });
  return values;
}

Value* Sweep::zeros(Value* like) {
  return cf::is_list(like->type()) ? b_(cf::kListNewOp, {}) : tensor::zeros_like({b_, like});
}

void Sweep::add(Value* value, Value* gradient) {
  if (!gradient || gradient->type().is_none() || !activity_.has(value)) return;
  const Type& type = value->type();
  if (type.is_tensor() && type.has_rank() && !gradient->type().has_rank()) {
    gradient = Term(b_, gradient).with_rank(type.rank());
  }
  const auto [entry, is_first] = sums_.emplace(value, gradient);
  if (!is_first) entry->second = sum_of(b_, entry->second, gradient);
}

// Paddle's eras differ on whether a loss has rank 0.
void Sweep::seed(Value* output, Value* gradient) {
  const Type &wanted = output->type(), &given = gradient->type();
  const bool is_other_scalar = wanted.has_rank() && given.has_rank() && wanted.rank() != given.rank();
  add(output, is_other_scalar ? Term(b_, gradient).reshape({Term(b_, output).shape()}) : gradient);
}

void Sweep::pass(Operation& op) {
  if (std::ranges::none_of(op.results(), [&](const Value* result) { return sums_.contains(result); })) return;
  const std::string origin = "the gradient of " + op.describe();
  b_.set_origin(origin);
  with_location(origin, [&] {
    if (op.has(Trait::Branch)) return pass_branch(op);
    if (op.has(Trait::Loop)) return pass_loop(op);
    cf::reads_list(op) ? pass_list_op(op) : pass_plain(op);
  });
}

void Sweep::pass_block(const Block& block) {
  for (Operation* op = block.terminator().previous(); op; op = op->previous()) {
    if (activity_.has(*op)) pass(*op);
  }
}

void Sweep::pass_plain(Operation& op) {
  Values result_gradients;
  for (Value* result : op.results()) {
    result_gradients.push_back(is_differentiable(result->type()) ? total(result) : nullptr);
  }
  const Values gradients = (op.def().gradient ? op.def().gradient : gradient_of_formula)(b_, op, result_gradients);
  if (gradients.size() > op.operands().size()) {
    fail("gives {} values for {} operands", gradients.size(), op.operands().size());
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i] && activity_.has(op.operand(i)) && !compatible(gradients[i]->type(), op.operand(i)->type())) {
      fail("gives {} for an operand of {}", gradients[i]->type(), op.operand(i)->type());
    }
    add(op.operand(i), gradients[i]);
  }
}

// A read adds to the sum so far, so that a loop of reads takes time in proportion to its trips.
void Sweep::pass_list_op(Operation& op) {
  Value *list = op.operand(0), *gradient = total(op.result());
  if (op.is(cf::kListReadOp)) {
    if (activity_.has(list)) sums_[list] = add_to_item(b_, op, total(list), gradient);
    if (op.operands().size() > 2) add(op.operand(2), fallback_gradient(b_, op, gradient));
  } else if (op.is(cf::kListConcatOp)) {
    sums_[list] = add_to_parts(b_, op, total(list), gradient);
  } else if (op.is(cf::kListSliceOp)) {
    add(list, before_slice(b_, op, gradient));
  } else {
    if (op.is(cf::kListWriteOp)) add(op.operand(2), item_gradient(b_, op, gradient));
    add(list, without_item(b_, op, gradient));
  }
}

// The sums of what the regions capture go through both branches, so that the branch which does not read one adds
// nothing.
void Sweep::pass_branch(Operation& op) {
  const Values captured = active(captured_values(op));
  Operation& backward = b_.start(cf::kIfOp, op.operands());
  for (size_t i = 0; i < op.regions().size(); ++i) {
    Block& region = op.region(i);
    const Entered entered(b_, backward.region(i));
    Sweep inner(b_, activity_, tapes_);
    for (const Value* value : captured) {
      if (sums_.contains(value)) inner.sums_[value] = sums_.at(value);
    }
    for (const Value* result : op.results()) {
      if (sums_.contains(result)) inner.add(region.terminator().operand(result->index()), sums_.at(result));
    }
    const Tapes::Visits visits = tapes_.count_visits(region);
    inner.pass_block(region);
    Values totals;
    for (Value* value : captured) totals.push_back(inner.total(value));
    b_.create(cf::kYieldOp, totals);
    tapes_.pair(region, backward.region(i), visits.before);
  }
  for (Value* sum : Builder::finish(backward).results()) sums_[captured[sum->index()]] = sum;
}

// The backward loop counts the forward trips down. It carries the gradients of the carries, and the sums of what the
// body captures.
void Sweep::pass_loop(Operation& op) {
  const auto loop = LoopOp::cast(op);
  Block& body = loop.body();
  const Values carries = active(loop.carries()), captured = active(captured_values(op));
  const Tapes::Visits visits = tapes_.count_visits(body);
  const Term first(b_, visits.before), end(b_, visits.after);
  Values operands = {first < end, end};
  for (const Value* carry : carries) operands.push_back(total(op.result(carry->index())));
  for (Value* value : captured) operands.push_back(total(value));

  Operation& backward = b_.start(cf::kWhileOp, operands);
  {
    Block& block = backward.region();
    const Entered entered(b_, block);
    const Term visit = Term(b_, block.add_argument(end.type())) - 1;
    Sweep inner(b_, activity_, tapes_);
    Values incoming;
    for (const Value* carry : carries) incoming.push_back(block.add_argument(carry->type()));
    for (const Value* value : captured) inner.sums_[value] = block.add_argument(value->type());
    for (size_t i = 0; i < carries.size(); ++i) {
      inner.add(loop.next(carries[i]->index()), incoming[i]);
    }
    inner.pass_block(body);

    Values next = {first < visit, visit};
    for (const Values* values : {&carries, &captured}) {
      for (Value* value : *values) next.push_back(inner.total(value));
    }
    b_.create(cf::kYieldOp, next);
    tapes_.pair(body, block, visit);
  }
  const Values& results = Builder::finish(backward).results();
  for (size_t i = 0; i < captured.size(); ++i) sums_[captured[i]] = results[1 + carries.size() + i];
  for (size_t i = 0; i < carries.size(); ++i) add(loop.initial(carries[i]->index()), results[1 + i]);
}

}  // namespace pirogue::autodiff
