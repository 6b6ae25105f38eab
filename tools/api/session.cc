#include "tools/api/session.h"

#include <algorithm>
#include <utility>

#include "dialects/tensor/tensor.h"
#include "executor/offsets.h"
#include "executor/runtime/runner.h"
#include "support/text.h"
#include "support/threads.h"
#include "tools/api/compiled.h"
#include "tools/api/session_ports.h"

namespace pirogue {
namespace {

/// The value of an input between calls. Its elements never change, so sessions may share them.
struct Held {
  /// With gaps, if it has room.
  Tensor tensor;
  runtime::Room room;
};

using HeldInputs = std::map<std::string, Held>;

/// Moves `held` to new memory with room, in which row `i` on the axis `batch` is its row `rows[i]`.
Held gather_rows(const Held& held, size_t batch, const Ints& rows) {
  const DType dtype = held.tensor.dtype();
  const size_t element_size = size_of(dtype);
  Shape shape = held.tensor.shape();
  const int64_t old_rows = std::exchange(shape[batch], std::ssize(rows));
  const bool keeps_room = held.room && held.room->axis() > batch;
  const Tensor from = held.room && !keeps_room ? dense_copy(held.tensor, held.room) : held.tensor;
  checked_byte_size(dtype, shape);
  Held moved = {.room = keeps_room ? std::make_shared<runtime::AppendBuffer>(shape, held.room->axis(), element_size)
                                   : nullptr};
  moved.tensor = keeps_room ? Tensor(dtype, shape, moved.room->memory()) : Tensor(dtype, shape);

  // One row, with the batch axis kept, so that a dense one has an axis to be copied along.
  Shape row(shape.begin() + static_cast<ptrdiff_t>(batch), shape.end());
  row[0] = 1;
  const size_t axis = keeps_room ? held.room->axis() - batch : 0;
  const auto row_at = [&](const Tensor& tensor, const runtime::Room& room, int64_t index) {
    Shape stored = row;
    if (keeps_room) stored[axis] = room->capacity();
    return runtime::Strided{tensor.data() + index * element_count(stored) * element_size, stored[axis]};
  };
  for (int64_t outer = 0; outer < element_count(std::span(shape).first(batch)); ++outer) {
    for (int64_t i = 0; i < shape[batch]; ++i) {
      copy_along(row, axis, element_size, row_at(from, held.room, outer * old_rows + rows[i]),
                 row_at(moved.tensor, moved.room, outer * shape[batch] + i));
    }
  }
  return moved;
}

/// Moves a cache that is full. A call would move them all, and hold the old ones too until it ends.
void make_room(Held& held) {
  if (!held.room) return;
  const Tensor& tensor = held.tensor;
  const size_t axis = held.room->axis(), element_size = size_of(tensor.dtype());
  if (tensor.shape()[axis] < held.room->capacity()) return;
  const auto room = std::make_shared<runtime::AppendBuffer>(tensor.shape(), axis, element_size);
  runtime::copy_along(tensor.shape(), axis, element_size, {tensor.data(), held.room->capacity()},
                      {room->memory().get(), room->capacity()});
  Held moved = {Tensor(tensor.dtype(), tensor.shape(), room->memory()), room};
  const ForkGuard guard;
  held = std::move(moved);
}

}  // namespace

struct Session::Shared {
  Shared(std::shared_ptr<const SessionPorts> ports, runtime::State variables, HeldInputs held = {})
      : ports(std::move(ports)), variables(std::move(variables)), held(std::move(held)) {}

  const Model::Compiled& compiled() const { return ports->model.compiled(); }

  /// Adds to `inputs` what the session holds.
  void lend(NamedTensors& inputs, runtime::SessionCall& call) {
    for (auto& [name, value] : held) {
      if (inputs.contains(name)) continue;
      make_room(value);
      inputs.emplace(name, value.tensor);
      if (value.room) call.input_rooms.emplace(name, value.room);
    }
    for (const Carry& carry : ports->carries) call.output_rooms[ports->index_of(carry.output)] = nullptr;
  }

  /// What is held after a call. `given` are the caller's own inputs, which are only borrowed.
  HeldInputs held_after(const NamedTensors& given, const std::vector<Tensor>& results,
                        const runtime::SessionCall& call) const {
    HeldInputs next = held;
    for (const Carry& carry : ports->carries) {
      const size_t i = ports->index_of(carry.output);
      if (!SessionPorts::is_placeholder(carry, results[i])) {
        next[carry.input] = {results[i], call.output_rooms.at(i)};
      } else if (given.contains(carry.input)) {
        next[carry.input] = {runtime::dense_copy(given.at(carry.input), nullptr)};
      }
    }
    return next;
  }

  /// One operation on the session. It has the turn, and works under the model's limits on memory and threads.
  class Scope {
   public:
    explicit Scope(Shared& session)
        : turn_(session.turn),
          counted_(session.compiled().budget, [&session] { session.compiled().executables().trim(); }),
          threads_(session.compiled().executables().usual().threads()) {}

   private:
    std::scoped_lock<Turn> turn_;
    BudgetScope counted_;
    ThreadLimit threads_;
  };

  std::shared_ptr<const SessionPorts> ports;
  runtime::State variables;
  HeldInputs held;
  Turn turn;
};

Session::Session(const Model& model, const std::vector<Carry>& carries)
    : shared_(std::make_shared<Shared>(std::make_shared<SessionPorts>(model, carries),
                                       model.compiled().executables().copy_state())) {}

const Model& Session::model() const { return shared_->ports->model; }
const std::vector<Carry>& Session::carries() const { return shared_->ports->carries; }
const std::vector<Port>& Session::inputs() const { return shared_->ports->inputs; }
const std::vector<Port>& Session::outputs() const { return shared_->ports->outputs; }

std::vector<Tensor> Session::run(const NamedTensors& inputs, const Limits& limits) const {
  Shared& s = *shared_;
  const Shared::Scope scope(s);
  s.variables.check_not_corrupt();
  // An input that names a variable sets it before the call, which may then fail.
  const bool sets_variables =
      std::ranges::any_of(inputs, [&](const auto& entry) { return s.variables.has(entry.first); });
  std::optional<runtime::State> trial = sets_variables ? std::optional(s.variables.copy()) : std::nullopt;
  runtime::SessionCall call = {trial ? &*trial : &s.variables};
  NamedTensors all = inputs;
  s.lend(all, call);
  s.ports->add_missing(all);
  const std::vector<Tensor> results = s.compiled().executables().run(all, {}, limits, &call, nullptr);

  std::vector<Tensor> outputs;
  for (const Port& port : s.ports->outputs) {
    const size_t i = s.ports->index_of(port.name);
    outputs.push_back(are_stale_offsets(s.compiled().program(), results, i) ? Tensor(port.dtype, {0}) : results[i]);
  }
  HeldInputs next = s.held_after(inputs, results, call);
  const ForkGuard guard;
  s.held = std::move(next);
  if (trial) s.variables = std::move(*trial);
  return outputs;
}

NamedTensors Session::state(const Strings& names) const {
  Shared& s = *shared_;
  const Shared::Scope scope(s);
  // The copies are the caller's, as those of `Model::state` are.
  const BudgetScope uncounted(nullptr);
  s.variables.check_not_corrupt();
  const auto is_wanted = [&](const std::string& name) { return names.empty() || std::ranges::count(names, name) > 0; };
  NamedTensors values;
  if (names.empty() || std::ranges::any_of(names, [&](const std::string& name) { return s.variables.has(name); })) {
    values = s.variables.read();
    std::erase_if(values, [&](const auto& entry) { return !is_wanted(entry.first); });
  }
  for (const auto& [name, value] : s.held) {
    if (is_wanted(name)) values[name] = dense_copy(value.tensor, value.room);
  }
  for (const std::string& name : names) {
    if (!values.contains(name)) fail("the session holds no {}", quote(name));
  }
  return values;
}

void Session::set_state(const NamedTensors& values) const {
  Shared& s = *shared_;
  const Shared::Scope scope(s);
  HeldInputs next = s.held;
  NamedTensors variables;
  for (const auto& [name, value] : values) {
    if (!value.has_data()) fail("{} has no elements", quote(name));
    if (s.ports->has_input(name)) {
      s.ports->check(name, value);
      next[name] = {runtime::dense_copy(value, nullptr)};
    } else if (s.variables.has(name)) {
      variables.emplace(name, value);
    } else {
      fail("there is no input or state variable {}", quote(name));
    }
  }
  const ForkGuard guard;
  s.variables.write(variables);
  s.held = std::move(next);
}

void Session::reset() const {
  const Shared::Scope scope(*shared_);
  runtime::State fresh = shared_->compiled().executables().copy_state();
  const ForkGuard guard;
  shared_->variables = std::move(fresh);
  shared_->held.clear();
}

Session Session::fork() const {
  const Shared::Scope scope(*shared_);
  return Session(std::make_shared<Shared>(shared_->ports, shared_->variables.copy(), shared_->held));
}

void Session::reorder(const Ints& rows) const {
  if (rows.empty()) fail("a batch cannot be reordered to no rows");
  Shared& s = *shared_;
  const Shared::Scope scope(s);
  HeldInputs next = s.held;
  for (auto& [name, value] : next) {
    const std::optional<size_t> batch = s.ports->batch_axis(name);
    if (!batch || *batch >= value.tensor.shape().size()) continue;
    const int64_t count = value.tensor.shape()[*batch];
    for (const int64_t row : rows) {
      if (row < 0 || row >= count) fail("there is no row {} in {}, whose batch has {}", row, quote(name), count);
    }
    if (rows != tensor::iota(0, count)) value = gather_rows(value, *batch, rows);
    s.ports->check(name, value.tensor);
  }
  const ForkGuard guard;
  s.held = std::move(next);
}

}  // namespace pirogue
