#include "dialects/tensor/epilogue.h"

#include <algorithm>

#include "dialects/expr/elements.h"
#include "dialects/tensor/channels.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"

namespace pirogue::tensor {
namespace {

using Ops = std::vector<Operation*>;

bool contains(const Ops& ops, const Operation* op) { return std::ranges::count(ops, op) > 0; }

/// The first user of `ops` that is not among them. Null if there is none, or if a user is in another block.
Operation* next_user(const Ops& ops) {
  Operation* next = nullptr;
  for (const Operation* op : ops) {
    for (const Use& use : op->result()->uses()) {
      if (&use.user->block() != &op->block()) return nullptr;
      if (!contains(ops, use.user) && (!next || use.user->is_before(*next))) next = use.user;
    }
  }
  return next;
}

bool has_single_result(const Ops& ops) {
  return std::all_of(ops.begin(), ops.end() - 1, [&](const Operation* op) {
    return std::ranges::all_of(op->result()->uses(), [&](const Use& use) { return contains(ops, use.user); });
  });
}

bool is_integer_layer(const Operation& op) { return op.is(kIntegerMatmulOp) || op.is(kIntegerConvOp); }

/// An op after the root that only `op` uses, and that comes along with it: the comparison of a select, as in
/// the gradient of a ReLU, or the dequantisation of a residual.
Operation* private_operand(const Operation& op, const Ops& ops) {
  for (const Value* operand : op.operands()) {
    Operation* side = operand->sole_user() ? operand->producer() : nullptr;
    if (!side || &side->block() != &ops.back()->block() || contains(ops, side)) continue;
    if (!(op.is(kSelectOp) ? ops.back() : ops.front())->is_before(*side)) continue;
    if (op.is(kSelectOp) ? operand == op.operand(0) : side->is(kDequantizeOp) && is_integer_layer(*ops.front())) {
      return side;
    }
  }
  return nullptr;
}

}  // namespace

Ops Epilogue::match(Operation& root, const Predicate& accepts) {
  Ops ops = {&root}, matched = ops;
  Epilogue epilogue(ops);
  const auto try_append = [&](Operation& op) {
    const auto is_readable = [&](const Value* operand) { return epilogue.kind_of(operand).has_value(); };
    if (!op.def().formula || !std::ranges::all_of(op.operands(), is_readable) || !accepts(epilogue, op)) return false;
    ops.push_back(&op);
    epilogue.ops_.push_back(&op);
    return true;
  };
  while (Operation* next = next_user(ops)) {
    Operation* side = private_operand(*next, ops);
    if ((side && !try_append(*side)) || !try_append(*next)) break;
    if (next->result()->dtype() != root.result()->dtype() && (!next->is(kQuantizeOp) || !is_integer_layer(root))) break;
    if (has_single_result(ops)) matched = ops;
  }
  return matched;
}

Epilogue::Epilogue(std::span<const Operation* const> ops)
    : root_(ops.front()),
      ops_(ops.begin() + 1,
           std::find_if(ops.begin() + 1, ops.end(), [](const Operation* op) { return !op->def().formula; })) {}

std::vector<const Value*> Epilogue::operands() const {
  std::vector<const Value*> values;
  for (const Operation* op : ops_) {
    for (const Value* value : op->operands()) {
      if (kind_of(value) != OperandKind::Internal && std::ranges::count(values, value) == 0) values.push_back(value);
    }
  }
  std::ranges::stable_partition(values, [&](const Value* value) { return kind_of(value) != OperandKind::Full; });
  return values;
}

std::optional<Epilogue::OperandKind> Epilogue::kind_of(const Value* value) const {
  if (value->producer() == root_ || std::ranges::count(ops_, value->producer()) > 0) return OperandKind::Internal;
  const Type &type = value->type(), &result = root_->result()->type();
  if (is_integer_layer(*root_)) {
    if (is_8_bits(type.dtype()) && provably_same_shape(type, result)) return OperandKind::Full;
    if (type == Type::tensor(DType::F32, {})) return OperandKind::Scalar;
  }
  if (type.dtype() != result.dtype()) return std::nullopt;
  if (is_per_channel_constant(value, *root_)) {
    return value->constant()->size() == 1 ? OperandKind::Scalar : OperandKind::PerChannel;
  }
  if (provably_same_shape(type, result)) return OperandKind::Full;
  if (value->constant()) return type.rank() == 0 ? std::optional(OperandKind::Scalar) : std::nullopt;
  const auto channels = channels_of(*root_);
  const bool is_channel_vector =
      channels && channels->axis == -1 && type == Type::tensor(DType::F32, {channels->count});
  return is_channel_vector ? std::optional(OperandKind::PerChannel) : std::nullopt;
}

const Value* Epilogue::bias_of(const Operation& op) const {
  if (!op.is(kAddOp) || root_->result()->sole_user() != &op) return nullptr;
  const Value* added = other_operand(op, root_->result());
  return is_per_channel_constant(added, *root_) ? added : nullptr;
}

Value* Epilogue::build_formula(Builder& b, Value* accumulator, const Values& elements) const {
  ValueMap element_of;
  element_of.set(root_->result(), accumulator);
  size_t next = 0;
  for (const Value* operand : operands()) element_of.set(operand, elements.at(next++));
  Value* last = accumulator;
  for (const Operation* op : ops_) {
    last = expr::apply_formula(b, *op, element_of(op->operands()), wide(op->result()->dtype()));
    element_of.set(op->result(), last);
  }
  return last;
}

}  // namespace pirogue::tensor
