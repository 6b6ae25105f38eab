#include "dialects/tensor/transforms/layouts.h"

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/window.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

const Ints* permutation_of(const Value* value) {
  const Operation* producer = value->producer(kTransposeOp);
  return producer && producer->operand(0)->type().has_rank() ? &producer->attr(kPermAttr) : nullptr;
}

/// Whether `value` can be had as it was before the transpose `perm`, at no cost when the program runs.
bool is_free_to_undo(const Value* value, const Ints& perm) {
  if (const Ints* own = permutation_of(value)) return *own == perm;
  const auto undoes = [&](const Use& use) {
    return use.user->is(kTransposeOp) && use.user->attr(kPermAttr) == inverse(perm);
  };
  if (value->type().has_rank() && std::ranges::any_of(value->uses(), undoes)) return true;
  const Type& type = value->type();
  return type.has_rank() && type.rank() <= std::ssize(perm) && (value->constant() || product(type.dims()) == 1);
}

Value* undo(Builder& b, Value* value, const Ints& perm) {
  if (permutation_of(value)) return value->producer()->operand(0);
  if (product(value->type().dims()) == 1) return value;
  const Ints leading = iota(0, std::ssize(perm) - value->type().rank());
  return transpose(b, unsqueeze(b, value, leading), inverse(perm));
}

Attributes with_axes_undone(const Operation& op, const Ints& perm) {
  const auto before = [&](int64_t axis) { return perm[op.result()->type().axis(axis)]; };
  Attributes attributes = op.attrs();
  for (auto& [name, value] : attributes) {
    if (name == "axis") value = before(value.as_int());
    if (name != "axes") continue;
    Ints axes = value.as_ints();
    std::ranges::transform(axes, axes.begin(), before);
    value = axes;
  }
  return attributes;
}

bool sink_below(Rewriter& b, const Operation& op) {
  const auto transposed = std::ranges::find_if(op.operands(), permutation_of);
  if (transposed == op.operands().end() || op.def().is_size_operand(transposed - op.operands().begin())) return false;
  const Ints perm = *permutation_of(*transposed);
  Values operands = op.operands();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!op.def().is_size_operand(i) && !is_free_to_undo(operands[i], perm)) return false;
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!op.def().is_size_operand(i)) operands[i] = undo(b, operands[i], perm);
  }
  Values results = b.create(op.name(), operands, with_axes_undone(op, perm)).results();
  for (Value*& result : results) result = transpose(b, result, perm);
  return b.replace(results);
}

bool transpose_to_view(Rewriter& b, const Operation& op) {
  if (!op.is(kTransposeOp) || !op.operand(0)->type().has_rank()) return false;
  const Ints& perm = op.attr(kPermAttr);
  Ints others, ones_before, ones_after;
  for (int64_t i = 0; i < std::ssize(perm); ++i) {
    const bool is_one = op.operand(0)->type().dim(perm[i]) == 1;
    (is_one ? ones_before : others).push_back(perm[i]);
    if (is_one) ones_after.push_back(i);
  }
  return std::ranges::is_sorted(others) && b.replace(unsqueeze(b, squeeze(b, op.operand(0), ones_before), ones_after));
}

}  // namespace

void make_channels_last(Program& program, const std::function<bool(const Operation&)>& prefers) {
  rewrite(program.body(), [&](Rewriter& b, const Operation& op) {
    if (!op.has_attr(kLayoutAttr) || op.attr(kLayoutAttr) != kChannelsFirst || !prefers(op)) return false;
    Ints perm = iota(0, op.result()->type().rank());
    std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
    Values operands = op.operands();
    for (size_t i = 0; i < image_operand_count(op); ++i) operands[i] = transpose(b, operands[i], perm);
    Attributes attributes = op.attrs();
    attributes.push_back({kLayoutAttr, kChannelsLast});
    Value* result = b(op.name(), operands, attributes);
    return b.replace(op.is(kConvFilterGradientOp) ? result : transpose(b, result, inverse(perm)));
  });
}

void sink_transposes(Program& program) {
  rewrite(program.body(), [](Rewriter& b, Operation& op) {
    if (op.is(kTransposeOp)) return op.def().simplify(b, op);
    return op.has(Trait::Elementwise | Trait::AlongAxes) && sink_below(b, op);
  });
  rewrite(program.body(), transpose_to_view);
}

}  // namespace pirogue::tensor
