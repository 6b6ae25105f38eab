#include "dialects/tensor/transforms/hoist_selections.h"

#include <algorithm>

#include "dialects/tensor/margins.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

/// The first or the last index of an axis, which is counted from the back. An empty axis has neither.
struct Selection {
  int64_t axis;
  bool is_last;

  bool operator==(const Selection&) const = default;

  Value* of(Builder& b, Value* x) const {
    return b(kSliceOp, {x, sizes(b, {is_last ? -1 : 0}), sizes(b, {is_last ? INT64_MAX : 1})}, every_step({axis}));
  }
};

/// What `use` reads of its value, if it would read the same of that alone.
std::optional<Selection> selection_by(const Use& use, const Type& type) {
  const Operation& op = *use.user;
  if (use.index != 0 || (!op.is(kGatherOp) && !op.is(kSliceOp))) return std::nullopt;
  const auto first = known_elements(op.operand(1));
  if (first != Ints{0} && first != Ints{-1}) return std::nullopt;
  const bool is_last = first->front() < 0;
  if (op.is(kGatherOp)) {
    if (is_last && !op.attr(kNegativeWrapsAttr)) return std::nullopt;
    return Selection{type.axis(op.attr(kAxisAttr)) - type.rank(), is_last};
  }
  const auto end = known_elements(op.operand(2));
  if (!end || op.attr(kStepsAttr) != Ints{1} || (is_last ? end->front() != INT64_MAX : end->front() != 1)) {
    return std::nullopt;
  }
  return Selection{type.axis(op.attr(kAxesAttr)[0]) - type.rank(), is_last};
}

/// How many of the first operands of `op` have a row for each row of its result, or one for all.
size_t operands_with_rows(const Operation& op) {
  if (op.has(Trait::Elementwise)) return op.operands().size();
  if (op.is(kLayerNormOp) || op.is(kRmsNormOp)) {
    return op.operand(1)->constant() && op.operands().back()->constant() && op.operand(1)->type().rank() <= 1 &&
           op.operands().back()->type().rank() <= 1;
  }
  return op.is(kMatmulOp) && !op.attr(kTransposeLeftAttr) && op.operand(1)->constant() &&
         op.operand(1)->type().rank() == 2;
}

void hoist_above(Operation& op) {
  const size_t count = op.results().size() == 1 && op.is_used() ? operands_with_rows(op) : 0;
  if (count == 0) return;
  const Type& type = op.result()->type();
  if (!type.has_rank() || type.rank() < 2 || !is_float(type.dtype())) return;
  const auto& uses = op.result()->uses();
  const auto selection = selection_by(*uses.begin(), type);
  if (!selection || selection->axis == -1 || type.dim(selection->axis) == 1 ||
      !std::ranges::all_of(uses, [&](const Use& use) { return selection_by(use, type) == selection; })) {
    return;
  }
  const auto is_broadcast = [&](const Value* x) {
    return x->type().rank() < -selection->axis || x->type().dim(selection->axis) == 1;
  };
  Values operands = op.operands();
  const auto with_rows = std::span(operands).first(count);
  // Otherwise sizes that do not fit together would go unnoticed.
  const Value* sized = nullptr;
  for (const Value* x : with_rows) {
    if (is_broadcast(x)) continue;
    if (sized && sized != x && !provably_equal(sized->type().dim(selection->axis), x->type().dim(selection->axis))) {
      return;
    }
    sized = x;
  }
  Rewriter b(op);
  for (Value*& x : with_rows) x = is_broadcast(x) ? x : selection->of(b, x);
  b.replace(b(op.name(), operands, op.attrs()));
}

// From the end, so that all the users of an op have had their turn.
void hoist_in(Block& block) {
  for (const Operation* next = &block.terminator(); next->previous(); next = next->previous()) {
    for (const auto& region : next->previous()->regions()) hoist_in(*region);
    hoist_above(*next->previous());
  }
}

}  // namespace

void hoist_selections(Program& program) { hoist_in(program.body()); }

}  // namespace pirogue::tensor
