#include "kernels/llvm/attention/head_views.h"

#include <algorithm>

#include "dialects/tensor/masked_attention.h"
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

size_t input_index(const Site& site, const Value* value) {
  return std::ranges::find(site.inputs, value) - site.inputs.begin();
}

Ints permuted(const Ints& values, const Ints& perm) {
  Ints result;
  for (const int64_t axis : perm) result.push_back(values[axis]);
  return result;
}

}  // namespace

std::vector<Operation*> claim_with_views(Operation& layer) {
  std::vector<Operation*> ops = {&layer};
  const auto feeding = [&](const Value* value) {
    Operation* op = value->sole_user() ? value->producer() : nullptr;
    return op && &op->block() == &layer.block() && !op->operands().empty() ? op : nullptr;
  };
  using enum tensor::masked::Operand;
  const bool is_gradient = layer.is(tensor::kMaskedAttentionGradientOp);
  const Ints viewed = layer.is(tensor::kRopeOp) ? Ints{0}
                      : is_gradient             ? Ints{kQueries, kKeys, kValues, kResult, kResultGradient}
                                                : Ints{0, 1, 2};
  for (const int64_t i : viewed) {
    Operation* op = feeding(layer.operand(i));
    for (; op && keeps_last_axis(*op); op = feeding(op->operand(0))) ops.push_back(op);
    Operation* slice = op && op->is(tensor::kReshapeOp) ? feeding(op->operand(0)) : op;
    if (!slice || !first_column(*slice) || !keeps_rows_apart(*op)) continue;
    ops.push_back(slice);
    if (slice != op) ops.push_back(op);
  }
  Operation* next = layer.result()->sole_user();
  // The call stands where its last op did, which must be before whatever reads a log-sum-exp.
  const auto is_earlier = [&](const Use& use) { return layer.block().ancestor_of(*use.user)->is_before(*next); };
  if (next && !is_gradient && &next->block() == &layer.block() && keeps_last_axis(*next) &&
      std::ranges::none_of(layer.results().back()->uses(), is_earlier)) {
    ops.push_back(next);
  }
  std::ranges::sort(ops, [](const Operation* a, const Operation* b) { return a->is_before(*b); });
  return ops;
}

View View::broadcast(size_t rank) const {
  View wide = {input, offset, Shape(rank, 1), Ints(rank)};
  for (size_t axis = 0, to = rank - shape.size(); axis < shape.size(); ++axis, ++to) {
    if (shape[axis] == 1) continue;
    wide.shape[to] = shape[axis];
    wide.strides[to] = strides[axis];
    wide.pitches[to] = pitches[axis];
  }
  return wide;
}

int64_t View::offset_of(const Shape& batch, int64_t index, const Call& call) const {
  int64_t sum = offset;
  for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) sum += index % batch[axis] * stride(axis, call);
  return sum;
}

View view_of_operand(const Site& site, const Signature& s, const Value* operand, const Ints& growing_axes) {
  const Shape shape = s.values.at(operand).type.static_shape().value();
  if (const size_t input = input_index(site, operand); input < site.inputs.size()) {
    const int64_t growing = growing_axes.empty() ? -1 : growing_axes[input];
    Shape unit = shape;
    if (growing >= 0) unit[growing] = 1;
    View view = {input, 0, shape, dense_strides(unit)};
    for (int64_t axis = 0; axis < growing; ++axis) std::swap(view.strides[axis], view.pitches[axis]);
    return view;
  }
  const Operation& op = *operand->producer();
  View view = view_of_operand(site, s, op.operand(0), growing_axes);
  if (op.is(tensor::kTransposeOp)) {
    view.strides = permuted(view.strides, op.attr(kPermAttr));
    view.pitches = permuted(view.pitches, op.attr(kPermAttr));
  } else if (op.is(tensor::kSliceOp)) {
    view.offset = first_column(op).value();
  } else {
    const int64_t width = view.shape.back(), step = view.shape.size() > 1 ? view.strides.rbegin()[1] : 0;
    view.strides = dense_strides(shape);
    for (int64_t& stride : view.strides) stride = stride < width ? stride : stride / width * step;
    view.pitches.assign(shape.size(), 0);
  }
  view.shape = shape;
  return view;
}

View view_of_result(const Site& site, const Signature& s, const Operation& layer) {
  const size_t output = std::ranges::find(site.outputs, site.ops.back()->result()) - site.outputs.begin();
  View stored = {output, 0, s.output_shape(output), dense_strides(s.output_shape(output))};
  if (site.ops.back() == &layer) return stored;
  const Ints back = tensor::inverse(site.ops.back()->attr(kPermAttr));
  return {output, 0, permuted(stored.shape, back), permuted(stored.strides, back)};
}

bool trace_axis(const Site& site, const Value* operand, int64_t axis, Ints& axes) {
  if (!operand->type().has_rank() || operand->type().rank() < -axis) return false;
  axis = operand->type().axis(axis);
  for (; input_index(site, operand) == site.inputs.size(); operand = operand->producer()->operand(0)) {
    if (!operand->producer(tensor::kTransposeOp)) return false;
    axis = operand->producer()->attr(kPermAttr)[axis];
  }
  axes[input_index(site, operand)] = axis;
  return operand->type().has_rank() && std::ranges::count(site.inputs, operand) == 1;
}

}  // namespace pirogue::jit
