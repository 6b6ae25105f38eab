#include "dialects/paddle/export/legalize.h"

#include <algorithm>

#include "dialects/autodiff/expand_gradients.h"
#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/paddle/export/known_faults.h"
#include "dialects/paddle/export/raising.h"
#include "dialects/paddle/export/signature_choice.h"
#include "dialects/paddle/ops.h"
#include "dialects/tensor/ops.h"
#include "pir/cleanup.h"
#include "pir/inference.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::paddle {
namespace {

RaisingRules all_rules() {
  RaisingRules rules;
  for (const auto family :
       {detection_rules, elementwise_rules, indexing_rules, layer_rules, quantization_rules, shape_rules}) {
    rules.merge(family());
  }
  return rules;
}

bool is_state(const Operation& op) { return op.is(cf::kStateOp) || op.is(cf::kSetStateOp); }

bool is_structure(const Operation& op) {
  return op.has(Trait::Branch | Trait::Loop | Trait::Terminator) || op.is(cf::kListNewOp) || op.is(cf::kUnsetOp) ||
         is_state(op);
}

/// Paddle attaches to a tensor only the sequence offsets of an input, or those that its own ops give.
bool has_computed_offsets(const Operation& op) {
  const auto is_computed = [](const Value* offsets) { return offsets->producer() && !row_of(*offsets->producer()); };
  return std::ranges::any_of(row_of(op)->inputs, [&](std::string_view slot) {
    return is_lod_slot(slot) && std::ranges::any_of(operands_in(op, slot), is_computed);
  });
}

/// Folds the arithmetic on sizes that a lowering leaves behind.
bool fold(Rewriter& b, Operation& op) {
  if (op.results().size() == 1 && op.result()->facts().elements) {
    const auto& [type, elements] = op.result()->facts();
    if (const auto values = constant_values(*elements)) {
      return b.replace(tensor::constant(b, Tensor::of_ints(type.dtype(), *type.static_shape(), *values)));
    }
  }
  // A batch norm would become its parts, and could no longer be trained.
  return !op.is(tensor::kBatchNormOp) && op.def().simplify && op.def().simplify(b, op);
}

void raise_ops(Block& body, Era era, const RaisingRules& rules) {
  const auto is_to_raise = [](const Operation& op) {
    return !row_of(op) && !is_structure(op) && !op.has(Trait::Constant);
  };
  rewrite(body, [&](Rewriter& b, Operation& op) { return is_to_raise(op) && fold(b, op); });
  eliminate_dead_code(body);
  rewrite(body, [&](Rewriter& b, Operation& op) {
    if (!is_to_raise(op)) return false;
    if (fold(b, op)) return true;
    Raising raising(b, op, era);
    if (const auto rule = rules.find(op.name()); rule != rules.end()) {
      return b.replace(tensor::values_of(rule->second(raising)));
    }
    if (!op.def().expand) raising.refuse();
    return b.replace(op.def().expand(b, op));
  });
}

/// Inlines small constants that are not the model's weights, so that the set of weights does not change.
void raise_constants(Block& body, Era era, const RaisingRules& rules) {
  constexpr int64_t kMaxInline = 64;
  for (Operation* op : ops_with(Trait::Constant, body)) {
    const bool is_weight = op->origin().empty() && !op->result()->name().empty();
    if (is_weight || op->attr(kValueAttr).size() > kMaxInline) continue;
    Rewriter b(*op);
    Raising raising(b, *op, era);
    if (const Terms inlined = rules.at(op->name())(raising); !inlined.empty()) b.replace(inlined[0]);
  }
}

/// Paddle has no unset values, so substitute zeros or an empty list, typed like the value on the other paths.
void fill_unset(Operation& user, size_t first, const Values& joined) {
  for (size_t i = first; i < user.operands().size(); ++i) {
    const Type& type = joined[i - first]->type();
    if (!user.operand(i)->type().is_none() || type.is_none()) continue;
    Builder b(user);
    if (cf::is_list(type)) {
      user.set_operand(i, b(cf::kListNewOp, {}));
      continue;
    }
    Shape shape;
    for (const Dim& size : type.has_rank() ? type.dims() : Dims{}) {
      shape.push_back(size.is_constant() ? size.value() : 1);
    }
    user.set_operand(i, b(tensor::kBroadcastOp, {tensor::scalar(b, type.dtype(), 0), tensor::sizes(b, shape)}));
  }
}

void fill_unset_values(Block& body) {
  for (Operation* op : ops_with(Trait::Branch | Trait::Loop, body)) {
    const size_t first = op->has(Trait::Loop) ? 1 : 0;
    if (op->has(Trait::Loop)) fill_unset(*op, first, op->results());
    for (const auto& region : op->regions()) fill_unset(region->terminator(), first, op->results());
  }
}

bool is_read_after(const Use& use) {
  const Value* value = use.user->operand(use.index);
  for (const Operation* op = use.user;; op = op->parent()) {
    for (const Use& other : value->uses()) {
      const Operation* reader = op->block().ancestor_of(*other.user);
      const bool is_same_op = reader == use.user && (other.user != use.user || other.index != use.index);
      if (is_same_op || (reader && op->is_before(*reader))) return true;
    }
    if (&op->block() == value->block()) return false;
    if (op->parent()->has(Trait::Loop)) return true;
  }
}

void copy_changed_lists(Block& body) {
  std::vector<Use> changes;
  walk(body, [&](Operation& op) {
    for (size_t i = 0; i < op.operands().size(); ++i) {
      const bool is_changed = op.has(Trait::Loop) || op.is(kWriteToArrayOp) || op.is(kArrayPopOp);
      if (is_changed && cf::is_list(op.operand(i)->type()) && is_read_after({&op, i})) changes.push_back({&op, i});
    }
  });
  for (const auto& [op, index] : changes) op->set_operand(index, Builder(*op)(kAssignOp, {op->operand(index)}));
}

/// A file updates its variables in place, so an old value that is returned or moved to another variable needs a copy.
void copy_old_state(Block& body) {
  for (Operation* op : body.snapshot()) {
    if (!op->is(cf::kSetStateOp) && !op->has(Trait::Terminator)) continue;
    for (size_t i = op->is(cf::kSetStateOp) ? 1 : 0; i < op->operands().size(); ++i) {
      if (op->operand(i)->producer(cf::kStateOp)) op->set_operand(i, Builder(*op)(kAssignOp, {op->operand(i)}));
    }
  }
}

}  // namespace

void legalize(Program& program, Era era) {
  Block& body = program.body();
  const RaisingRules rules = all_rules();
  seed_dropouts(body);
  autodiff::expand_gradients(program);
  rewrite(body, [&](Rewriter& b, Operation& op) {
    if (!row_of(op)) return false;
    const bool lacks_offsets = has_computed_offsets(op) && !count_boxes(op);
    return (lacks_offsets || is_mishandled(op, era) || !signature_for(op, era)) && b.replace(op.def().expand(b, op));
  });
  raise_random_ops(program, era);
  fill_unset_values(body);
  fold_quantization_parameters(body);
  raise_ops(body, era, rules);
  work_around_faults(body, era);
  raise_ops(body, era, rules);
  eliminate_dead_code(body);
  raise_constants(body, era, rules);
  eliminate_dead_code(body);
  copy_changed_lists(body);
  copy_old_state(body);
  walk(body, [&](const Operation& op) {
    if (is_state(op) && era == Era::Paddle2) fail("{}: state is written only to .json", op.describe());
    const bool is_written = row_of(op) ? signature_for(op, era).has_value()
                                       : op.has(Trait::Constant) || (is_structure(op) && !op.is(cf::kUnsetOp));
    if (!is_written) fail("{}: there is no such op in this form", op.describe());
  });
}

}  // namespace pirogue::paddle
