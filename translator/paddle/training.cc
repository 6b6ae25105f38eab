#include "translator/paddle/training.h"

#include <algorithm>
#include <unordered_set>

#include "dialects/autodiff/autodiff.h"
#include "dialects/autodiff/ops.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/walk.h"

namespace pirogue {

Values request_gradients(Builder& b, const Values& outputs, const Values& seeds, const Values& inputs) {
  Values operands = outputs;
  operands.insert(operands.end(), seeds.begin(), seeds.end());
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  Operation& request =
      b.start(autodiff::kGradientOp, operands, {{kOutputsAttr, std::ssize(seeds)}, {kPartialAttr, true}});
  for (size_t i = 0; i < inputs.size(); ++i) request.add_result({});
  return request.results();
}

void keep_as_state(Block& body, const PersistentVariable& variable, const Weights& weights, bool takes_all) {
  const auto& [name, declared, first, last] = variable;
  const auto saved = weights.find(name);
  const bool has_value = saved != weights.end();
  if (takes_all ? !has_value && !(last && declared.static_shape()) : !first || last == first) return;
  Builder b = first ? Builder(*first->producer()) : Builder(body.front());
  b.set_origin({});
  Value* state =
      b(cf::kStateOp, {}, {{kNameAttr, name}, {kValueAttr, has_value ? saved->second : cf::zeros_of(declared)}});
  state->set_name(name);
  if (last && last != first) {
    // Paddle lets a variable change shape, and its scalars do.
    Builder at_end(body.terminator());
    at_end.set_origin({});
    Value* sizes = tensor::sizes(at_end, *state->type().static_shape());
    Value* next = at_end.start(tensor::kReshapeOp, {last, sizes}).add_result({});
    at_end.start(cf::kSetStateOp, {state, next});
  }
  if (!first) return;
  first->replace_uses_with(state);
  first->producer()->erase();
}

bool has_state(const Program& program) {
  return std::ranges::any_of(cf::state_variables(program),
                             [](const auto& entry) { return entry.first != cf::kRandomState; });
}

std::set<std::string> optimizer_variables(const Program& program) {
  Values worklist = program.outputs();
  for (const Operation& op : program.body()) {
    if (op.is(autodiff::kGradientOp)) std::ranges::copy(autodiff::Request(op).outputs, std::back_inserter(worklist));
  }
  std::unordered_set<const Operation*> forward;
  while (!worklist.empty()) {
    const Operation* op = worklist.back()->producer();
    worklist.pop_back();
    if (op && forward.insert(op).second) std::ranges::copy(values_read(*op), std::back_inserter(worklist));
  }
  std::set<std::string> names;
  for (const auto& [name, op] : cf::state_variables(program)) {
    if (!forward.contains(op)) names.insert(name);
  }
  return names;
}

}  // namespace pirogue
