#include "dialects/cf/state.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "pir/inference.h"
#include "support/saved_tensor.h"
#include "support/text.h"

namespace pirogue::cf {
namespace {

void check_top_level(const Inference& c) {
  if (c.op().parent()) fail("may not stand in a region");
}

bool is_update(const Use& use) { return use.index == 0 && use.user->is(kSetStateOp); }

void infer_state(Inference& c) {
  check_top_level(c);
  c.add_result(Type::of(c.attr(kValueAttr)));
}

void infer_set_state(Inference& c) {
  check_top_level(c);
  const Value* variable = c.op().operand(0);
  if (!variable->producer(kStateOp)) fail("operand 0 must be the result of a cf.state");
  const std::string name = quote(variable->producer()->attr(kNameAttr));
  if (std::ranges::count_if(variable->uses(), is_update) > 1) fail("the variable {} is set twice", name);
  if (!compatible(c.tensor(0), c.tensor(1))) {
    fail("the variable {} is {}, and cannot hold {}", name, c.tensor(0), c.tensor(1));
  }
}

}  // namespace

void add_state_ops(Dialect& dialect) {
  // `value` is what the first call finds. With `device`, the variable is kept there.
  dialect.ops.push_back({.name = kStateOp,
                         .attrs = {kNameAttr, kValueAttr, {kDeviceAttr, ""}},
                         .traits = Trait::Effect,
                         .infer = infer_state});
  // The variable, and its next value.
  dialect.ops.push_back({.name = kSetStateOp, .operands = 2, .traits = Trait::Effect, .infer = infer_set_state});
}

std::map<std::string, Operation*> state_variables(const Program& program) {
  std::map<std::string, Operation*> variables;
  for (Operation& op : program.body()) {
    if (op.is(kStateOp) && !variables.emplace(op.attr(kNameAttr), &op).second) {
      fail("two variables are named {}", quote(op.attr(kNameAttr)));
    }
  }
  return variables;
}

Operation* update_of(const Value* variable) {
  const auto found = std::ranges::find_if(variable->uses(), is_update);
  return found == variable->uses().end() ? nullptr : found->user;
}

void set_initial_state(Program& program, const NamedTensors& values) {
  for (const auto& [name, variable] : state_variables(program)) {
    const auto given = values.find(name);
    if (given == values.end()) continue;
    const Type& type = variable->result()->type();
    variable->set_attr(kValueAttr, with_location(quote(name), [&] { return restored_as(type, given->second); }));
  }
}

void forget_initial_state(Program& program) {
  for (const auto& [name, variable] : state_variables(program)) {
    const Weight& value = variable->attr(kValueAttr);
    if (value.size() > kLargestInlineTensor) {
      variable->set_attr(kValueAttr, Tensor(value.dtype(), value.shape(), nullptr));
    }
  }
}

Tensor zeros_of(const Type& type) {
  Tensor zeros(type.dtype(), type.static_shape().value());
  std::fill_n(zeros.data(), zeros.byte_size(), std::byte());
  return zeros;
}

Tensor restored_as(const Type& type, const Tensor& saved) {
  Tensor tensor = as_declared(type.dtype(), type.static_shape(), saved);
  if (!compatible(Type::of(tensor), type)) fail("the program declares {}, but is given {}", type, Type::of(saved));
  return tensor;
}

}  // namespace pirogue::cf
