#include "dialects/tensor/transforms/layouts.h"

#include <algorithm>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/window.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

const Ints* permutation_of(const Value* value) {
  const auto transpose = TransposeOp::producer_of(value);
  return transpose && transpose.input()->type().has_rank() ? &transpose.perm() : nullptr;
}

/// Whether the inverse of the transpose `perm` is free on `value`: it cancels, is already there, or folds.
bool is_free_to_undo(const Value* value, const Ints& perm) {
  if (const Ints* own = permutation_of(value)) return *own == perm;
  const auto undoes = [&](const Use& use) {
    const auto transpose = TransposeOp::dyn_cast(use.user);
    return transpose && transpose.perm() == inverse(perm);
  };
  if (value->type().has_rank() && std::ranges::any_of(value->uses(), undoes)) return true;
  const Type& type = value->type();
  return type.has_rank() && type.rank() <= std::ssize(perm) && (value->constant() || product(type.dims()) == 1);
}

Value* undo(Builder& b, Value* value, const Ints& perm) {
  if (permutation_of(value)) return TransposeOp::producer_of(value).input();
  if (product(value->type().dims()) == 1) return value;
  const Ints leading = iota(0, std::ssize(perm) - value->type().rank());
  return transpose(b, unsqueeze(b, value, leading), inverse(perm));
}

Attributes with_axes_undone(const Operation& op, const Ints& perm) {
  const auto before = [&](int64_t axis) { return perm[op.result()->type().axis(axis)]; };
  Attributes attributes = op.attrs();
  for (auto& [name, value] : attributes) {
    if (name == std::string_view(kAxisAttr)) value = before(value.as_int());
    if (name != std::string_view(kAxesAttr)) continue;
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

bool transpose_to_view(Rewriter& b, TransposeOp transpose) {
  Value* x = transpose.input();
  if (!x->type().has_rank()) return false;
  const Ints& perm = transpose.perm();
  Ints others, ones_before, ones_after;
  for (int64_t i = 0; i < std::ssize(perm); ++i) {
    const bool is_one = x->type().dim(perm[i]) == 1;
    (is_one ? ones_before : others).push_back(perm[i]);
    if (is_one) ones_after.push_back(i);
  }
  return std::ranges::is_sorted(others) && b.replace(unsqueeze(b, squeeze(b, x, ones_before), ones_after));
}

}  // namespace

void make_channels_last(Program& program, const std::function<bool(const Operation&)>& prefers) {
  const auto has_layout = [](const OpDef& def) {
    return std::ranges::count(def.attrs, std::string_view(kLayoutAttr), &AttrDef::name) > 0;
  };
  const auto convert = [&](Rewriter& b, const Operation& op) {
    if (op.attr(kLayoutAttr) != kChannelsFirst || !prefers(op)) return false;
    Ints perm = iota(0, op.result()->type().rank());
    std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
    Values operands = op.operands();
    for (size_t i = 0; i < image_operand_count(op); ++i) operands[i] = transpose(b, operands[i], perm);
    Attributes attributes = op.attrs();
    attributes.push_back({kLayoutAttr, kChannelsLast});
    Value* result = b(op.name(), operands, attributes);
    return b.replace(op.is(kConvFilterGradientOp) ? result : transpose(b, result, inverse(perm)));
  };
  apply_patterns(program.body(), {RootedPattern(has_layout, convert)});
}

void sink_transposes(Program& program) {
  const auto merge = [](Rewriter& b, Operation& op) { return op.def().simplify(b, op); };
  apply_patterns(program.body(), {{kTransposeOp, merge}, {Trait::Elementwise | Trait::AlongAxes, sink_below}});
  apply_patterns(program.body(), {transpose_to_view});
}

}  // namespace pirogue::tensor
