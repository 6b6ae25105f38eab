#include "tools/api/named_weights.h"

#include <algorithm>

#include "dialects/cf/defaults.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/paddle/ops.h"
#include "dialects/paddle/paddle.h"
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

std::vector<Operation*> batch_norms(const Program& program) {
  std::vector<Operation*> ops = all_ops(program.body());
  std::erase_if(ops, [](const Operation* op) { return !op->is(paddle::kBatchNormOp); });
  return ops;
}

constexpr std::array<std::string_view, 2> kStatistics = {"Mean", "Variance"};

Value* operand_in(const Operation& op, std::string_view slot) { return paddle::operands_in(op, slot).at(0); }

/// Its running statistics go on from `latest`, since a layer may be applied more than once.
void train_batch_norm(Operation& norm, std::map<Value*, Value*>& latest) {
  if (norm.parent()) fail("{} stands in a branch or a loop, where it cannot be trained", norm.describe());
  Strings slots;
  Values operands;
  for (const char* slot : {"X", "Scale", "Bias", "Mean", "Variance"}) {
    for (Value* operand : paddle::operands_in(norm, slot)) {
      slots.emplace_back(slot);
      operands.push_back(latest.contains(operand) ? latest.at(operand) : operand);
    }
  }
  const Operation& trained = Builder(norm).create(
      paddle::kBatchNormTrainOp, operands,
      {{"slots", slots}, {"epsilon", norm.attr("epsilon")}, {"data_layout", norm.attr("data_layout")}});
  for (size_t i = 0; i < kStatistics.size(); ++i) {
    Value* statistic = operand_in(norm, kStatistics[i]);
    if (!statistic->producer(cf::kStateOp)) fail("the statistics of {} are not weights", norm.describe());
    latest[statistic] = trained.result(1 + i);
  }
  norm.result()->replace_uses_with(trained.result());
  norm.erase();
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
  for (const Operation* norm : batch_norms(program)) {
    for (const std::string_view slot : kStatistics) {
      if (const std::string& name = operand_in(*norm, slot)->name(); ops.contains(name)) names.insert(name);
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
  std::map<Value*, Value*> latest;
  for (Operation* norm : batch_norms(program)) train_batch_norm(*norm, latest);
  Builder b(program.body().terminator());
  for (const auto& [name, variable] : cf::state_variables(program)) {
    if (latest.contains(variable->result())) {
      b.create(cf::kSetStateOp, {variable->result(), latest[variable->result()]});
    }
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
