#include "tools/api/named_weights.h"

#include <algorithm>

#include "dialects/cf/defaults.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/paddle/ops.h"
#include "dialects/paddle/paddle.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/cleanup.h"
#include "pir/walk.h"
#include "support/text.h"

namespace pirogue {
namespace {

/// A weight that several regions read may have a constant in each.
using WeightOps = std::map<std::string, std::vector<Operation*>>;

WeightOps weight_ops(const Program& program) {
  WeightOps ops;
  walk(program.body(), [&](Operation& op) {
    const Value* value = op.is(cf::kDefaultOp) ? op.operand(0) : op.has(Trait::Constant) ? op.result() : nullptr;
    if (value && !value->name().empty() && !value->uses().empty() && is_float(op.attr(kValueAttr).dtype())) {
      ops[value->name()].push_back(&op);
    }
  });
  std::erase_if(ops, [](const auto& entry) {
    const auto identity = [](const Operation* op) { return op->attr(kValueAttr).identity(); };
    return std::ranges::count(entry.second, identity(entry.second[0]), identity) != std::ssize(entry.second);
  });
  return ops;
}

const std::vector<Operation*>& ops_named(const WeightOps& ops, const std::string& name) {
  if (!ops.contains(name)) fail("the model has no weight {}", quote(name));
  return ops.at(name);
}

Tensor rounded(const Tensor& floats, DType dtype) {
  return floats.dtype() == dtype ? Tensor::copy_of(dtype, floats.shape(), floats.data())
                                 : Tensor::of_floats(dtype, floats.shape(), floats.floats());
}

/// A batch norm of either dialect, with its operands under the names of Paddle's slots.
struct BatchNormOp {
  explicit BatchNormOp(Operation& norm) : op(&norm) {
    size_t position = 0;
    for (const char* slot : {"X", "Scale", "Bias", "Mean", "Variance"}) {
      const Values given = is_paddles() ? paddle::operands_in(norm, slot) : Values{norm.operand(position++)};
      slots.insert(slots.end(), given.size(), slot);
      operands.insert(operands.end(), given.begin(), given.end());
    }
  }

  bool is_paddles() const { return op->is(paddle::kBatchNormOp); }
  Values statistics() const { return {operands.end() - 2, operands.end()}; }

  Operation* op;
  Strings slots;
  Values operands;
};

std::vector<BatchNormOp> batch_norms(const Program& program) {
  std::vector<BatchNormOp> norms;
  walk(program.body(), [&](Operation& op) {
    if (op.is(paddle::kBatchNormOp) || op.is(tensor::kBatchNormOp)) norms.emplace_back(op);
  });
  return norms;
}

/// Its running statistics go on from `latest`, since a layer may be applied more than once.
void train_batch_norm(Operation& op, ValueMap& latest) {
  if (op.parent()) fail("{} stands in a branch or a loop, where it cannot be trained", op.describe());
  const BatchNormOp norm(op);
  Attributes attributes = {{"slots", norm.slots}, {kEpsilonAttr, op.attr(kEpsilonAttr)}};
  if (norm.is_paddles()) attributes.push_back({"data_layout", op.attr("data_layout")});
  const Operation& trained = Builder(op).create(paddle::kBatchNormTrainOp, latest(norm.operands), attributes);
  const auto is_variable = [](const Value* value) { return value->producer(cf::kStateOp) != nullptr; };
  if (!std::ranges::all_of(norm.statistics(), is_variable)) fail("the statistics of {} are not weights", op.describe());
  latest.set(norm.statistics(), {trained.result(1), trained.result(2)});
  op.result()->replace_uses_with(trained.result());
  op.erase();
}

}  // namespace

std::map<std::string, Weight> named_weights(const Program& program) {
  std::map<std::string, Weight> weights;
  for (const auto& [name, ops] : weight_ops(program)) weights.emplace(name, ops[0]->attr(kValueAttr));
  return weights;
}

std::set<std::string> norm_statistics(const Program& program) {
  const WeightOps ops = weight_ops(program);
  std::set<std::string> names;
  for (const BatchNormOp& norm : batch_norms(program)) {
    for (const Value* statistic : norm.statistics()) {
      if (ops.contains(statistic->name())) names.insert(statistic->name());
    }
  }
  return names;
}

void weights_to_state(Program& program, const std::set<std::string>& names, bool widens) {
  std::set<std::string> others;
  for (const Value* input : program.inputs()) {
    if (!names.contains(input->name())) others.insert(input->name());
  }
  if (others.size() < program.inputs().size()) {
    // The folded copy drops the defaults that it does not fold.
    Program folded = cf::fold_defaults(program, others);
    Builder b(folded.body().front());
    for (Value* input : folded.inputs()) {
      const Value* old = *std::ranges::find(program.inputs(), input->name(), &Value::name);
      if (const Operation* fallback = cf::default_of(old)) b.create(cf::kDefaultOp, {input}, fallback->attrs());
    }
    program = std::move(folded);
  }
  const WeightOps ops = weight_ops(program);
  for (const std::string& name : names) {
    const Weight weight = ops_named(ops, name)[0]->attr(kValueAttr);
    const bool is_widened = widens && is_half(weight.dtype());
    Builder b(program.body().front());
    b.set_origin({});
    Value* variable = b(cf::kStateOp, {},
                        {{kNameAttr, name}, {kValueAttr, is_widened ? rounded(weight.load(), DType::F32) : weight}});
    variable->set_name(name);
    Value* value = tensor::cast(b, variable, weight.dtype());
    for (Operation* constant : ops.at(name)) {
      constant->result()->replace_uses_with(value);
      constant->erase();
    }
  }
}

void train_batch_norms(Program& program) {
  weights_to_state(program, norm_statistics(program), false);
  ValueMap latest;
  for (const BatchNormOp& norm : batch_norms(program)) train_batch_norm(*norm.op, latest);
  Builder b(program.body().terminator());
  for (const auto& [name, op] : cf::state_variables(program)) {
    if (latest(op->result()) != op->result()) b.create(cf::kSetStateOp, {op->result(), latest(op->result())});
  }
}

void state_to_weights(Program& program) {
  for (const auto& [name, variable] : cf::state_variables(program)) {
    if (name == cf::kRandomState) continue;
    if (Operation* update = cf::update_of(variable->result())) update->erase();
    Builder b(*variable);
    Value* constant = tensor::constant(b, variable->attr(kValueAttr));
    constant->set_name(name);
    variable->result()->replace_uses_with(constant);
    variable->erase();
  }
  eliminate_dead_code(program.body());
}

void set_weights(Program& program, const NamedTensors& values) {
  const WeightOps ops = weight_ops(program);
  for (const auto& [name, value] : values) {
    const Type type = Type::of(ops_named(ops, name)[0]->attr(kValueAttr));
    const Weight weight = with_location(quote(name), [&] {
      return cf::restored_as(type, rounded(value, is_float(value.dtype()) ? type.dtype() : value.dtype()));
    });
    for (Operation* op : ops.at(name)) op->set_attr(kValueAttr, weight);
  }
}

}  // namespace pirogue
