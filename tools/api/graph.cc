#include "tools/api/graph.h"

#include <algorithm>

#include "dialects/autodiff/autodiff.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "pir/cleanup.h"
#include "pir/clone.h"
#include "pir/verifier.h"
#include "support/text.h"
#include "tools/api/inline_call.h"
#include "tools/api/jit_model.h"
#include "tools/api/named_weights.h"
#include "translator/load.h"

namespace pirogue {

struct Graph::State {
  struct Callee {
    Program source;
    /// The variables that `tune` has made of its weights.
    std::map<std::string, Value*> tuned = {};
    bool is_called = false;
  };

  explicit State(Options given)
      : options(std::move(given)),
        engine(without_backends(options)),
        program(engine.context()),
        builder(program.body()) {}

  Value* value_of(const Term& term) {
    if (term.is_number()) fail("a plain number has no dtype; make it a scalar");
    if (&term.builder() != &builder) fail("a term belongs to another graph");
    return term;
  }

  Values values_of(const Terms& terms) {
    Values values;
    for (const Term& term : terms) values.push_back(value_of(term));
    return values;
  }

  void require_top(std::string_view what) const {
    if (&builder.block() != &program.body()) fail("{} inside a branch or a loop", what);
  }

  /// It is read once, so that all calls have the same handles, also to weights that are read from files.
  Callee& callee_of(const std::shared_ptr<const Model::Compiled>& model) {
    if (const auto found = callees.find(model); found != callees.end()) return found->second;
    const NamedTensors variables = model->executables().state();
    const ForkGuard guard;
    Program source = JitModel::of(*model).read_source(engine.context());
    cf::set_initial_state(source, variables);
    prepare_callee(source);
    return callees.emplace(model, Callee{std::move(source)}).first->second;
  }

  Term add_variable(std::string name, const Weight& initial) {
    Value* variable = builder(cf::kStateOp, {}, {{kNameAttr, name}, {kValueAttr, initial}});
    variable_names.insert(name);
    variable->set_name(std::move(name));
    return {builder, variable};
  }

  Options options;
  Engine engine;
  Program program;
  Builder builder;
  std::set<std::string> variable_names;
  Value* steps = nullptr;
  std::map<std::weak_ptr<const Model::Compiled>, Callee, std::owner_less<>> callees;
};

Graph::Graph(Options options) : state_(std::make_unique<State>(std::move(options))) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

Term Graph::input(std::string name, DType dtype, Dims sizes) {
  state_->require_top("an input cannot be added");
  const Values& inputs = state_->program.inputs();
  if (name.empty()) fail("an input needs a name");
  if (std::ranges::count(inputs, name, &Value::name) > 0) fail("two inputs are named {}", quote(name));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Dim& size = sizes[axis];
    if (size == -1) size = Dim::symbol(fmt::format("_{}_{}", inputs.size(), axis));
    if (size.is_constant() && size.value() < 0) fail("input {} cannot have the size {}", quote(name), size);
    if (const auto symbol = size.symbol_name(); symbol && !is_identifier(*symbol)) {
      fail("the name of a size has letters, digits and _, found {}", quote(*symbol));
    }
  }
  return {state_->builder, state_->program.add_input(std::move(name), Type::tensor(dtype, std::move(sizes)))};
}

Term Graph::constant(const Tensor& value) { return {state_->builder, tensor::constant(state_->builder, value)}; }
Term Graph::scalar(DType dtype, double value) {
  return {state_->builder, tensor::scalar(state_->builder, dtype, value)};
}

Terms Graph::op(std::string_view name, const Terms& operands, const Attributes& attributes) {
  Builder& b = state_->builder;
  const OpDef& def = b.context().op(name);
  return with_location(name, [&] {
    if (!def.regions.empty() || def.has(Trait::Terminator)) fail("regions are built by cond and while_loop");
    return tensor::terms_of(b, b.create(name, state_->values_of(operands), attributes).results());
  });
}

Terms Graph::call(const Model& model, const std::map<std::string, Term>& inputs) {
  Builder& b = state_->builder;
  return with_location("call", [&] {
    State::Callee& callee = state_->callee_of(model.compiled_);
    callee.is_called = true;
    const auto variables = cf::state_variables(callee.source);
    const auto is_updated = [&](const std::string& name) { return cf::update_of(variables.at(name)->result()); };
    std::map<std::string, Value*> arguments;
    for (const auto& [name, term] : inputs) arguments[name] = state_->value_of(term);
    for (const auto& [name, variable] : callee.tuned) {
      // Running statistics go on from where an earlier call has left them.
      const Operation* update = is_updated(name) ? cf::update_of(variable) : nullptr;
      if (is_updated(name)) state_->require_top("a batch norm cannot be trained");
      arguments.try_emplace(name, update ? update->operand(1) : variable);
    }

    auto [results, next_values] = inline_call(b.block(), callee.source, arguments);
    for (const auto& [name, next] : next_values) {
      if (!callee.tuned.contains(name)) {
        results.push_back(next);
      } else if (is_updated(name)) {
        if (Operation* earlier = cf::update_of(callee.tuned.at(name))) earlier->erase();
        b.create(cf::kSetStateOp, {callee.tuned.at(name), next});
      }
    }
    return tensor::terms_of(b, results);
  });
}

std::map<std::string, Term> Graph::tune(const Model& model, const std::optional<Strings>& names, BatchNorm norms) {
  state_->require_top("a model cannot be tuned");
  State::Callee& callee = state_->callee_of(model.compiled_);
  if (callee.is_called || !callee.tuned.empty()) fail("a model is tuned once, and before it is called");
  const std::set<std::string> statistics = norm_statistics(callee.source);
  std::set<std::string> chosen;
  for (const auto& [name, weight] : named_weights(callee.source)) {
    if (!names && weight.size() > 1 && !statistics.contains(name)) chosen.insert(name);
  }
  for (const std::string& name : names.value_or(Strings())) {
    if (statistics.contains(name)) fail("{} is a statistic of a batch norm, which no gradient trains", quote(name));
    chosen.insert(name);
  }

  // On a copy, so that an error changes nothing.
  Program source = clone(callee.source);
  weights_to_state(source, chosen, true);
  if (norms == BatchNorm::Trained) train_batch_norms(source);
  const auto own = cf::state_variables(callee.source);
  auto added = cf::state_variables(source);
  std::erase_if(added, [&](const auto& entry) { return own.contains(entry.first); });
  for (const auto& [name, variable] : added) {
    if (state_->variable_names.contains(name)) fail("two variables are named {}", quote(name));
  }
  std::map<std::string, Term> weights;
  for (const auto& [name, variable] : added) {
    const Term term = state_->add_variable(name, variable->attr(kValueAttr));
    callee.tuned[name] = term;
    if (chosen.contains(name)) weights.emplace(name, term);
  }
  callee.source = std::move(source);
  return weights;
}

Term Graph::steps() {
  if (!state_->steps) {
    const Term count = state("@STEPS@", Tensor::of_ints(DType::I64, {}, {0}));
    update(count, count + 1);
    state_->steps = count;
  }
  return {state_->builder, state_->steps};
}

Term Graph::state(std::string name, const Tensor& initial) {
  state_->require_top("a variable cannot be added");
  if (name.empty()) fail("a variable needs a name");
  if (state_->variable_names.contains(name)) fail("two variables are named {}", quote(name));
  return state_->add_variable(std::move(name), initial);
}

void Graph::update(const Term& state, const Term& next) {
  state_->require_top("a variable cannot be updated");
  if (!state_->value_of(state)->producer(cf::kStateOp)) fail("only what `state` gave can be updated");
  state_->builder.create(cf::kSetStateOp, {state, state_->value_of(next)});
}

Terms Graph::gradient(const Terms& outputs, const Terms& inputs, const Terms& seeds) {
  Builder& b = state_->builder;
  const Values ends = state_->values_of(outputs), starts = state_->values_of(inputs);
  for (const Values& values : {ends, starts}) {
    for (const Value* value : values) {
      if (!autodiff::is_differentiable(value->type())) {
        fail("a gradient is of floats and for floats, found {}", value->type());
      }
    }
  }
  Values weights = state_->values_of(seeds);
  for (const Term& output : seeds.empty() ? outputs : Terms{}) weights.push_back(output.filled({output.shape()}, 1));
  Values gradients = autodiff::gradient(b, ends, weights, starts);
  for (size_t i = 0; i < starts.size(); ++i) {
    const bool is_of_parameter = starts[i]->producer(cf::kStateOp) && !b.block().parent();
    if (is_of_parameter) gradients[i] = autodiff::of_parameter(b, gradients[i]);
  }
  return tensor::terms_of(b, gradients);
}

Term Graph::stop_gradient(const Term& x) {
  return x.with(autodiff::stop_gradient(state_->builder, state_->value_of(x)));
}

Model Graph::compile(const std::vector<std::pair<std::string, Term>>& outputs) {
  state_->require_top("a graph cannot be compiled");
  Program& program = state_->program;
  Strings names;
  Values values;
  for (const auto& [name, term] : outputs) {
    names.push_back(name);
    values.push_back(state_->value_of(term));
  }
  program.set_output_names(names);
  const std::unique_ptr<Operation, void (*)(Operation*)> end(&state_->builder.create(cf::kReturnOp, values),
                                                             [](Operation* op) { op->erase(); });
  verify(program);
  const auto read = [&](Context& context) {
    Program copy = clone_into(context, program);
    // The model keeps its source, and the graph may hold much that these outputs do not need.
    if (state_->options.optimize) eliminate_dead_code(copy.body());
    if (!state_->callees.empty()) share_weights(copy);
    return model_of(std::move(copy));
  };
  return Model(JitModel::make(read, "the graph", state_->options));
}

}  // namespace pirogue
