#include "dialects/autodiff/list_gradients.h"

#include "dialects/cf/cf.h"
#include "dialects/cf/ops.h"
#include "dialects/tensor/flow.h"
#include "dialects/tensor/gradient.h"

namespace pirogue::autodiff {
namespace {

using tensor::cond;
using tensor::Term;
using tensor::Terms;

Term length_of(const Term& list) { return list.with(list.builder()(cf::kListLengthOp, {list})); }
Term index_in(Builder& b, const Operation& op, size_t operand) {
  return Term(b, op.operand(operand)).reshape({}).cast(DType::I64);
}

/// A gradient may be shorter than its list, so a negative index is counted from the end of that.
Term place_of(Builder& b, const Operation& op) {
  const Term index = index_in(b, op, 1);
  const auto known = tensor::known_elements(index);
  return known && known->front() >= 0 ? index : select(index < 0, index + length_of({b, op.operand(0)}), index);
}

Term added(const Term& list, const Term& index, const Term& item) {
  Builder& b = list.builder();
  const Term old = list.with(b(cf::kListReadOp, {list, index, tensor::zeros_like(item)}));
  return list.with(b(cf::kListWriteOp, {list, index, old + item}));
}

/// `state` after `step(i, state)` for each i below `count`.
Terms for_each_place(const Term& count, Terms state, const std::function<Terms(const Term&, const Terms&)>& step) {
  state.push_back(count.like(0));
  const auto trip = [&](const Terms& before) {
    Terms after = step(before.back(), before);
    after.push_back(before.back() + 1);
    return after;
  };
  return while_loop([&](const Terms& now) { return now.back() < count; }, trip, state);
}

/// Adds each item i of `other` to the item `first + i * step` of `sum`.
Value* add_items(const Term& sum, const Term& other, const Term& first, int64_t step) {
  Builder& b = sum.builder();
  if (other.type().parameters()[0].is_none()) return sum;
  return for_each_place(length_of(other), {sum}, [&](const Term& i, const Terms& state) {
    const auto add = [&] { return Terms{added(state[0], first + i * step, i.with(b(cf::kListReadOp, {other, i})))}; };
    return cond(i.with(b(cf::kListHasOp, {other, i})), add, [&] { return Terms{state[0]}; });
  })[0];
}

}  // namespace

Value* add_lists(Builder& b, Value* sum, Value* other) { return add_items({b, sum}, {b, other}, 0, 1); }

Value* add_to_item(Builder& b, const Operation& read, Value* sum, Value* gradient) {
  const Term list(b, sum);
  const auto add = [&] { return Terms{added(list, place_of(b, read), {b, gradient})}; };
  if (read.operands().size() == 2) return add()[0];
  return cond({b, b(cf::kListHasOp, {read.operand(0), read.operand(1)})}, add, [&] { return Terms{list}; })[0];
}

Value* fallback_gradient(Builder& b, const Operation& read, Value* gradient) {
  const auto none = [&] { return Terms{tensor::zeros_like({b, read.operand(2)})}; };
  return cond({b, b(cf::kListHasOp, {read.operand(0), read.operand(1)})}, none,
              [&] { return Terms{{b, gradient}}; })[0];
}

Value* add_to_parts(Builder& b, const Operation& concat, Value* sum, Value* gradient) {
  const int64_t axis = concat.attr(kAxisAttr);
  const Term sizes(b, concat.result(1)), whole(b, gradient);
  return for_each_place(sizes.size(0), {{b, sum}, sizes.integer(0)}, [&](const Term& i, const Terms& state) {
    const Term end = state[1] + sizes.take(i);
    const Term part = concat.attr(kStackAttr) ? whole.take(i, axis) : whole.slice(axis, state[1], end);
    return Terms{added(state[0], i, part), end};
  })[0];
}

Value* before_slice(Builder& b, const Operation& slice, Value* gradient) {
  const int64_t step = slice.attr(kStepAttr), lowest = step > 0 ? 0 : -1;
  const Term start = index_in(b, slice, 1), length = length_of({b, slice.operand(0)});
  const Term first = clamp(select(start < 0, start + length, start), lowest, length + lowest);
  // A list that only loses its end, as a stack does, keeps its gradient as it is.
  if (step == 1 && tensor::known_elements(start) == Ints{0}) return gradient;
  return add_items({b, b(cf::kListNewOp, {})}, {b, gradient}, first, step);
}

Value* without_item(Builder& b, const Operation& write, Value* gradient) {
  return b(cf::kListUnsetOp, {gradient, place_of(b, write)});
}

Value* item_gradient(Builder& b, const Operation& write, Value* gradient) {
  return b(cf::kListReadOp, {gradient, place_of(b, write), tensor::zeros_like({b, write.operand(2)})});
}

}  // namespace pirogue::autodiff
