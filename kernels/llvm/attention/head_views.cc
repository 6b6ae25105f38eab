#include "kernels/llvm/attention/head_views.h"

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/loop_nest.h"

namespace pirogue::jit {
namespace {

bool keeps_last_axis(const Operation& op) {
  return op.is(tensor::kTransposeOp) && op.attr(kPermAttr).back() == std::ssize(op.attr(kPermAttr)) - 1;
}

/// Where it begins, if it is a slice that takes a fixed run from each row.
std::optional<int64_t> first_column(const Operation& op) {
  const Type& whole = op.operand(0)->type();
  if (!op.is(tensor::kSliceOp) || !whole.has_rank() || op.attr(kStepsAttr) != Ints{1}) return std::nullopt;
  const auto starts = tensor::known_elements(op.operand(1));
  const Dim& width = op.result()->type().dim(-1);
  const bool is_run = whole.axis(op.attr(kAxesAttr)[0]) == whole.rank() - 1 && width.is_constant() && width.value() > 0;
  return is_run && starts && starts->front() >= 0 ? std::optional(starts->front()) : std::nullopt;
}

/// Whether the last axes of a reshape's result hold just one row of its operand.
bool keeps_rows_apart(const Operation& reshape) {
  const Dims& dims = reshape.result()->type().dims();
  Dim count = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    count = count * dims[axis];
    if (provably_equal(count, reshape.operand(0)->type().dim(-1))) return true;
  }
  return false;
}

Ints permuted(const Ints& values, const Ints& perm) {
  Ints result;
  for (const int64_t axis : perm) result.push_back(values[axis]);
  return result;
}

}  // namespace

std::vector<Operation*> claim_with_views(Operation& attention) {
  std::vector<Operation*> ops = {&attention};
  const auto feeding = [&](const Value* value) {
    Operation* op = value->sole_user() ? value->producer() : nullptr;
    return op && &op->block() == &attention.block() && !op->operands().empty() ? op : nullptr;
  };
  for (size_t i = 0; i < 3; ++i) {
    Operation* op = feeding(attention.operand(i));
    for (; op && keeps_last_axis(*op); op = feeding(op->operand(0))) ops.push_back(op);
    Operation* slice = op && op->is(tensor::kReshapeOp) ? feeding(op->operand(0)) : op;
    if (!slice || !first_column(*slice) || !keeps_rows_apart(*op)) continue;
    ops.push_back(slice);
    if (slice != op) ops.push_back(op);
  }
  Operation* next = attention.result()->sole_user();
  if (next && &next->block() == &attention.block() && keeps_last_axis(*next)) ops.push_back(next);
  std::ranges::sort(ops, [](const Operation* a, const Operation* b) { return a->is_before(*b); });
  return ops;
}

Ints View::strides_at(size_t rank) const {
  Ints all(rank - shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) all.push_back(shape[axis] == 1 ? 0 : strides[axis]);
  return all;
}

View view_of_operand(const Site& site, const Signature& s, const Value* operand) {
  const Shape shape = s.values.at(operand).type.static_shape().value();
  if (const auto input = std::ranges::find(site.inputs, operand); input != site.inputs.end()) {
    return {static_cast<size_t>(input - site.inputs.begin()), 0, shape, dense_strides(shape)};
  }
  const Operation& op = *operand->producer();
  View view = view_of_operand(site, s, op.operand(0));
  if (op.is(tensor::kTransposeOp)) {
    view.strides = permuted(view.strides, op.attr(kPermAttr));
  } else if (op.is(tensor::kSliceOp)) {
    view.offset = first_column(op).value();
  } else {
    const int64_t width = view.shape.back(), step = view.shape.size() > 1 ? view.strides.rbegin()[1] : 0;
    view.strides = dense_strides(shape);
    for (int64_t& stride : view.strides) stride = stride < width ? stride : stride / width * step;
  }
  view.shape = shape;
  return view;
}

View view_of_result(const Site& site, const Signature& s, const Operation& attention) {
  View stored = {0, 0, s.output_shape(), dense_strides(s.output_shape())};
  if (site.ops.back() == &attention) return stored;
  const Ints back = tensor::inverse(site.ops.back()->attr(kPermAttr));
  return {0, 0, permuted(stored.shape, back), permuted(stored.strides, back)};
}

}  // namespace pirogue::jit
