#include "tools/variants.h"

#include <algorithm>

#include "dialects/cf/state.h"
#include "executor/runtime/runner.h"
#include "tools/shape_errors.h"

namespace pirogue {
namespace {

/// Each may hold packed weights of its own.
constexpr size_t kMaxVariants = 8;

/// A variant may have more variables or fewer: a default can rule out the only branch that draws random numbers.
NamedTensors variables_of(const Executable& executable, NamedTensors values) {
  std::erase_if(values, [&](const auto& entry) {
    return std::ranges::count(executable.plan().variables, entry.first, &runtime::Global::name) == 0;
  });
  return values;
}

}  // namespace

/// It has an engine to itself, since no context allows IR to be built beside a run on another thread.
struct Variants::Variant {
  Variant(const Variants& all, Specialisation given, const NamedTensors& state)
      : specialisation(std::move(given)),
        engine(all.engine_),
        executable(
            [&] {
              Program program = specialised(all.read_(engine.context()), specialisation);
              cf::set_initial_state(program, state);
              return program;
            }(),
            engine.registry(), all.compile_) {}

  Specialisation specialisation;
  Engine engine;
  Executable executable;
};

Variants::Variants(Executable usual, InputRules rules, Reader read, EngineOptions engine, CompileOptions compile)
    : Executables(std::move(usual)),
      rules_(std::move(rules)),
      read_(std::move(read)),
      engine_(std::move(engine)),
      compile_(std::move(compile)),
      budget_(BudgetScope::current()),
      shares_state_(!rules_.needs_no_specialisation() && !cf::state_variables(this->usual().program()).empty()) {}

std::vector<Tensor> Variants::run(const NamedTensors& inputs, const Observer& observer, const Limits& limits,
                                  runtime::SessionCall* session, const DeviceCall* device_call) const {
  const Specialisation specialisation = rules_.specialisation_for(inputs);
  const auto turn = session ? std::unique_lock<Turn>() : take_turn();
  const auto run_on = [&](const Executable& executable, runtime::SessionCall* call) {
    try {
      return executable.run(inputs, observer, limits, call, device_call);
    } catch (const runtime::ShapeError& error) {
      // Inference would read the elements of a small input.
      if (device_call) throw;
      const ForkGuard guard;
      Engine own({.backends = Strings{}, .plugins = engine_.plugins, .data_parallel = engine_.data_parallel});
      throw Error(explain(error, executable.program(), specialised(read_(own.context()), specialisation), inputs));
    }
  };
  if (specialisation == Specialisation()) return run_on(usual(), session);
  std::vector<Tensor> outputs;
  rules_.about(specialisation, [&] {
    const NamedTensors state = session ? session->state->read() : usual().state();
    const auto variant = variant_for(specialisation, state);
    const Executable& executable = variant->executable;
    if (!session) {
      executable.set_state(variables_of(executable, state));
      outputs = run_on(executable, nullptr);
      return usual().set_state(variables_of(usual(), executable.state()));
    }
    runtime::State own = executable.copy_state();
    own.write(variables_of(executable, state));
    runtime::SessionCall call = {&own, session->input_rooms, session->output_rooms};
    outputs = run_on(executable, &call);
    const NamedTensors next = variables_of(usual(), own.read());
    const ForkGuard guard;
    session->state->write(next);
    session->output_rooms = std::move(call.output_rooms);
  });
  return outputs;
}

NamedTensors Variants::state() const {
  const auto turn = take_turn();
  return usual().state();
}

void Variants::set_state(const NamedTensors& values) const {
  const auto turn = take_turn();
  usual().set_state(values);
}

runtime::State Variants::copy_state() const {
  const auto turn = take_turn();
  return usual().copy_state();
}

void Variants::trim() const {
  usual().trim();
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  for (const auto& variant : others_) variant->executable.trim();
}

std::unique_lock<Turn> Variants::take_turn() const {
  return shares_state_ ? std::unique_lock(turn_) : std::unique_lock<Turn>();
}

std::shared_ptr<const Variants::Variant> Variants::variant_for(const Specialisation& specialisation,
                                                               const NamedTensors& state) const {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  if (const auto found = std::ranges::find(others_, specialisation, &Variant::specialisation); found != others_.end()) {
    others_.splice(others_.begin(), others_, found);
    return others_.front();
  }
  const BudgetScope counted(budget_, [this] {
    others_.clear();
    usual().trim();
  });
  others_.push_front(std::make_shared<Variant>(*this, specialisation, state));
  if (others_.size() > kMaxVariants) others_.pop_back();
  return others_.front();
}

}  // namespace pirogue
