#include "dialects/autodiff/programs.h"

#include <algorithm>

#include "dialects/autodiff/autodiff.h"
#include "dialects/autodiff/expand_gradients.h"
#include "dialects/autodiff/packed_lists.h"
#include "dialects/autodiff/recomputation.h"
#include "dialects/cf/defaults.h"
#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/cf/transforms/refine_types.h"
#include "pir/cleanup.h"
#include "pir/clone.h"
#include "pir/pass_manager.h"
#include "pir/walk.h"
#include "support/text.h"

namespace pirogue::autodiff {
namespace {

/// Of several, the first: a name that is written again stands for what it began as.
Value* value_named(const Program& program, const std::string& name) {
  if (const auto variables = cf::state_variables(program); variables.contains(name)) {
    return variables.at(name)->result();
  }
  Values values = program.inputs();
  for (const Operation& op : program.body()) values.insert(values.end(), op.results().begin(), op.results().end());
  const auto found = std::ranges::find(values, name, &Value::name);
  if (name.empty() || found == values.end()) fail("there is no variable {} to take a gradient for", quote(name));
  const Type& type = (*found)->type();
  if (!type.is_tensor() || !is_differentiable(type)) fail("{} is {}, which has no gradient", quote(name), type);
  return *found;
}

/// The same sizes, each in a form that an input can have.
Type as_input_type(const Type& type, std::map<std::string, Dim>& symbols) {
  if (!type.has_rank()) return type;
  Dims dims = type.dims();
  for (Dim& dim : dims) {
    if (dim.is_constant() || dim.is_unknown() || dim.symbol_name()) continue;
    dim = symbols.try_emplace(dim.str(), Dim::symbol(fmt::format("_saved{}", symbols.size()))).first->second;
  }
  return type.with_dims(std::move(dims));
}

/// Moves the ops of a program from `first` on into one of their own.
class Splitter {
 public:
  Splitter(Program whole, size_t seed_count)
      : forward_(std::move(whole)), backward_(forward_.context()), b_(backward_.body()) {
    for (const Value* seed : std::span(forward_.inputs()).last(seed_count)) {
      map_.set(seed, add_input(seed->name(), seed->type()));
    }
  }

  Halves split(Operation& first, size_t output_count) && {
    const Values& outputs = forward_.outputs();
    const Strings all_names = forward_.output_names();
    outputs_.assign(outputs.begin(), outputs.begin() + output_count);
    names_.assign(all_names.begin(), all_names.begin() + output_count);
    const Values gradients(outputs.begin() + output_count, outputs.begin() + all_names.size());
    const size_t seed_count = backward_.inputs().size();

    // Shape ops were moved up to their operands, which for a seed is the start of the program.
    for (const Value* seed : std::span(forward_.inputs()).last(seed_count)) {
      for (const Use& use : seed->uses()) {
        if (!use.user->parent() && use.user->is_before(first)) use.user->move_before(*first.next());
      }
    }
    std::vector<Operation*> ops;
    for (Operation* op = &first; !op->has(Trait::Terminator); op = op->next()) ops.push_back(op);
    provide_for(ops, gradients);
    for (const Operation* op : ops) b_.clone(*op, map_);
    b_.create(cf::kReturnOp, map_(gradients));
    backward_.set_output_names({all_names.begin() + output_count, all_names.end()});
    cf::refine_types(backward_.body());

    forward_.body().terminator().set_operands(outputs_);
    forward_.set_output_names(names_);
    // Those with an effect are not dead code.
    while (!ops.empty()) {
      ops.back()->erase();
      ops.pop_back();
    }
    eliminate_dead_code(forward_.body());
    for (size_t i = 0; i < seed_count; ++i) forward_.body().erase_argument(forward_.inputs().size() - 1);
    return {std::move(forward_), std::move(backward_)};
  }

 private:
  Value* add_input(const std::string& name, const Type& type) {
    return backward_.add_input(name, as_input_type(type, symbols_));
  }

  Value* saved(Value* tensor) {
    outputs_.push_back(tensor);
    return add_input(names_.emplace_back(fmt::format("@SAVED@{}", outputs_.size())), tensor->type());
  }

  void provide_for(const std::vector<Operation*>& ops, const Values& gradients) {
    std::unordered_set<const Value*> needed(gradients.begin(), gradients.end());
    for (const Operation* op : ops) {
      for (const Value* value : values_read(*op)) needed.insert(value);
    }
    std::erase_if(needed, [&](const Value* value) {
      return value->producer() ? !value->producer()->is_before(*ops.front())
                               : map_(forward_.inputs()[value->index()]) != value;
    });
    const Recomputation plan = plan_recomputation(forward_.body(), needed);
    Builder at_end(forward_.body().terminator());
    for (Value* value : plan.saved) {
      if (!cf::is_list(value->type())) {
        map_.set(value, value->type().is_none() ? b_(cf::kUnsetOp, {}) : saved(value));
        continue;
      }
      Values parts = pack_list(at_end, value);
      for (Value*& part : parts) part = saved(part);
      map_.set(value, unpack_list(b_, parts, value->type()));
    }
    for (const Operation* op : plan.repeated) b_.clone(*op, map_);
  }

  Program forward_, backward_;
  Builder b_;
  ValueMap map_;
  std::map<std::string, Dim> symbols_;
  Values outputs_;
  Strings names_;
};

}  // namespace

void add_gradients(Program& program, const Strings& names) {
  Values inputs;
  Strings output_names = program.output_names();
  for (const std::string& name : names) inputs.push_back(value_named(program, name));
  for (Value* input : names.empty() ? program.inputs() : Values{}) {
    if (is_differentiable(input->type()) && !cf::has_default(input)) inputs.push_back(input);
  }
  if (inputs.empty()) fail("no input holds floats; name the variables to take gradients for");
  for (size_t i = 0; i < inputs.size(); ++i) {
    output_names.push_back((names.empty() ? inputs[i]->name() : names[i]) + std::string(kGradientSuffix));
  }

  Operation& end = program.body().terminator();
  Builder b(end);
  b.set_origin({});
  Values results = end.operands(), outputs, seeds;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_differentiable(results[i]->type())) continue;
    outputs.push_back(results[i]);
    seeds.push_back(program.add_input(program.output_names()[i] + std::string(kGradientSuffix), results[i]->type()));
  }
  if (outputs.empty()) fail("no output holds floats, so there is no gradient");
  for (Value* each : gradient(b, outputs, seeds, inputs)) results.push_back(each);
  end.set_operands(results);
  program.set_output_names(output_names);
}

Halves split_gradients(const Program& program, const Strings& names, const Strings& lowerings) {
  Program whole = clone(program);
  add_gradients(whole, names);
  // What the request becomes will follow this op, which lives for as long as it is returned.
  Operation &end = whole.body().terminator(), &request = *end.previous();
  Value* border = Builder(request)(cf::kListNewOp, {});
  Values returned = end.operands();
  returned.push_back(border);
  end.set_operands(returned);
  answer_requests(whole);
  PassManager(whole.context(), lowerings).run(whole);
  eliminate_dead_code(whole.body());
  cf::refine_types(whole.body());
  const size_t seed_count = whole.inputs().size() - program.inputs().size();
  return Splitter(std::move(whole), seed_count).split(*border->producer(), program.outputs().size());
}

}  // namespace pirogue::autodiff
