#include "tools/api/inline_call.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "dialects/cf/defaults.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/cf/transforms/refine_types.h"
#include "dialects/tensor/term.h"
#include "dialects/tensor/transforms/fold_shapes.h"
#include "pir/pass_manager.h"
#include "pir/rewriter.h"
#include "pir/walk.h"
#include "support/text.h"
#include "translator/paddle/input_types.h"

namespace pirogue {
namespace {

using tensor::Term;
using Arguments = std::map<std::string, Value*>;

/// `argument`, with the rank and the static sizes of `type`, on which the callee may rely. What is not known of it now
/// is checked when it runs.
Value* conformed(Term argument, const Type& type, const std::string& name) {
  const std::string message = fmt::format("input {} must be {}", quote(name), type);
  if (!compatible(argument.type(), type)) fail("{}, found {}", message, argument.type());
  if (!type.has_rank()) return argument;
  argument = argument.with_rank(type.rank());
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    if (!type.dim(axis).is_constant() || argument.type().dim(axis).is_constant()) continue;
    tensor::Terms sizes = argument.sizes();
    const Term actual = std::exchange(sizes[axis], argument.integer(type.dim(axis).value()));
    argument = argument.checked(actual == sizes[axis], message).reshape(sizes);
  }
  return argument;
}

class Inliner {
 public:
  Inliner(Block& target, const Program& callee, const Arguments& arguments)
      : b_(target), callee_(callee), arguments_(arguments), variables_(cf::state_variables(callee)) {}

  Inlined run() {
    bind_inputs();
    Values outputs = copy_body(callee_.body());
    return {std::move(outputs), std::move(next_values_)};
  }

 private:
  std::string input_names() const {
    return join(callee_.inputs(), [](const Value* input) { return quote(input->name()); });
  }

  void bind_inputs() {
    for (const auto& [name, argument] : arguments_) {
      if (!variables_.contains(name) && std::ranges::count(callee_.inputs(), name, &Value::name) == 0) {
        fail("there is no input {}; the model takes {}", quote(name), input_names());
      }
    }
    const Values of_any_rank = inputs_of_any_rank(callee_);
    for (const Value* input : callee_.inputs()) {
      const std::string& name = input->name();
      if (arguments_.contains(name)) {
        const Type type = std::ranges::count(of_any_rank, input) > 0 ? Type::unranked(input->dtype()) : input->type();
        map_.set(input, conformed({b_, arguments_.at(name)}, type, name));
      } else if (name.ends_with(kOffsetsSuffix)) {
        map_.set(input, tensor::sizes(b_, {}));
      } else if (const Operation* fallback = cf::default_of(input)) {
        map_.set(input, tensor::constant(b_, fallback->attr(kValueAttr)));
      } else {
        fail("input {} is missing; the model takes {}", quote(name), input_names());
      }
    }
  }

  void bind_variable(const Operation& variable) {
    const std::string& name = variable.attr(kNameAttr);
    const auto given = arguments_.find(name);
    if (given == arguments_.end()) return map_.set(variable.result(), tensor::constant(b_, variable.attr(kValueAttr)));
    next_values_[name] = conformed({b_, given->second}, variable.result()->type(), name);
    map_.set(variable.result(), next_values_[name]);
  }

  void update_variable(const Operation& update) {
    const std::string& name = update.operand(0)->producer()->attr(kNameAttr);
    if (!next_values_.contains(name)) {
      fail("the model updates its state variable {}, so give that as an input; its next value follows the outputs",
           quote(name));
    }
    next_values_[name] = map_(update.operand(1));
  }

  Values copy_body(const Block& block) {
    for (const Operation& op : block) {
      // Folded now, since the other branch would make the types of the results less precise.
      const Weight* condition = op.is(cf::kIfOp) ? map_(op.operand(0))->constant() : nullptr;
      if (condition && condition->size() == 1) {
        map_.set(op.results(), copy_body(op.region(condition->ints()[0] ? 0 : 1)));
      } else if (op.is(cf::kStateOp)) {
        bind_variable(op);
      } else if (op.is(cf::kSetStateOp)) {
        update_variable(op);
      } else if (!op.has(Trait::Terminator) && !op.is(cf::kDefaultOp)) {
        b_.clone(op, map_);
      }
    }
    return map_(block.terminator().operands());
  }

  Builder b_;
  const Program& callee_;
  const Arguments& arguments_;
  std::map<std::string, Operation*> variables_;
  ValueMap map_;
  Arguments next_values_;
};

/// An op's definition, attributes and operands, with a weight known by its elements and its type.
std::vector<const void*> expression_of(const Operation& op) {
  std::vector<const void*> expression = {&op.def()};
  for (const auto& [name, value] : op.attrs()) {
    expression.push_back(value.is_weight() ? value.as_weight().identity() : value.identity());
  }
  for (const Value* result : op.results()) expression.push_back(result->type().identity());
  expression.insert(expression.end(), op.operands().begin(), op.operands().end());
  return expression;
}

/// Moves an op on constants, with all that it reads, out of every region.
void hoist(Operation& op, const Block& body) {
  if (!op.parent()) return;
  for (const Value* operand : op.operands()) hoist(*operand->producer(), body);
  op.move_before(*body.ancestor_of(op));
}

}  // namespace

void prepare_callee(Program& callee) {
  PassManager(callee.context(), {"unwrap-kernels"}).run(callee);
  rewrite(callee.body(), [](Rewriter& b, const Operation& op) {
    return op.is(tensor::kSizesOp) && b.replace(tensor::unfolded_sizes(b, op));
  });
}

Inlined inline_call(Block& block, const Program& callee, const Arguments& arguments) {
  // The copies have the callee's types, whose symbols mean nothing to the caller, until they are inferred again.
  Block draft(block.context());
  Inlined results = Inliner(draft, callee, arguments).run();
  cf::refine_types(draft);
  if (std::ranges::any_of(results.outputs, &Type::is_none, &Value::type)) {
    fail("an output is never set for these inputs");
  }
  for (Operation* op : draft.snapshot()) op->move_to_end(block);
  return results;
}

void share_weights(Program& program) {
  std::map<std::vector<const void*>, Operation*> first_ops;
  std::unordered_set<const Value*> from_weights;
  const auto is_from_weights = [&](const Value* value) { return from_weights.contains(value); };
  const auto is_constant = [&](const Value* value) { return value->constant() || is_from_weights(value); };
  for (Operation* op : all_ops(program.body())) {
    const bool is_derived = std::ranges::any_of(op->operands(), is_from_weights) &&
                            std::ranges::all_of(op->operands(), is_constant) && op->regions().empty() &&
                            !op->has(Trait::Effect | Trait::Terminator);
    if (!is_derived && !(op->has(Trait::Constant) && op->result()->constant())) continue;
    const auto [first, is_new] = first_ops.emplace(expression_of(*op), op);
    if (!is_new) {
      hoist(*first->second, program.body());
      for (Value* result : op->results()) result->replace_uses_with(first->second->result(result->index()));
      op->erase();
    } else if (is_derived || op->attr(kValueAttr).size() > kLargestInlineTensor) {
      from_weights.insert(op->results().begin(), op->results().end());
    }
  }
}

}  // namespace pirogue
